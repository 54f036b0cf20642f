-- The sums that inference/sandwich.sql needs: sum(phi), and sum(phi^2) = a' sum(w^2 e^2 b b') a.
-- response.sql counts the units that carry an estimate, so no fourths are given.
-- Reads loadings, dose_bins and, if corrected, gradients. Gives influence_sums.
{% filter sums("influence_sums") %}
SELECT *, 0 AS slot, 0 AS block, 0e0 AS products, 0e0 AS fourths
FROM (
    SELECT cell_id, estimate_arm, curve_id, group_id, sum(list_inner_product(a, w_e_b)) AS rounding,
        sum(list_inner_product(a, list_transform(meat, lambda line: list_inner_product(line, a)))) AS squares
    FROM loadings JOIN dose_bins USING (curve_id) GROUP BY ALL
){{ " JOIN gradients USING (cell_id, estimate_arm, curve_id, group_id)" if corrected }}
{% endfilter %}
