-- Sums within each unit: a cluster, or a bootstrap's bucket.
-- Reads residuals and weighted. Gives unit_residuals, with the list sum(b w e), and unit_equations, with sum(s).
{% from "dose/derivatives.sql" import by_parameter, with_derivatives %}

{% filter rows("unit_residuals") %}
SELECT curve_id, {{ unit }} AS unit, [{% for term in basis %}sum(w_e * b_{{ loop.index0 }}){{ ", " if not loop.last }}{% endfor %}] AS w_e_b
FROM residuals WHERE scored GROUP BY ALL
{% endfilter %}

{% filter rows("unit_equations") %}
SELECT group_id, {{ unit }} AS unit, {{ by_parameter("sampling_weight", "s") }} AS s
FROM {{ with_derivatives("(SELECT * FROM weighted WHERE outcome_id = 1)") }} GROUP BY ALL
{% endfilter %}

-- Each unit's whole part in a curve's sums, b w e + g' H^-1 s. A unit outside a segment still helped to fit the weights.
{% filter rows("unit_corrections") %}
SELECT curve_id, unit, [{% for term in basis %}list_inner_product(direction_{{ loop.index0 }}, s){{ ", " if not loop.last }}{% endfor %}] AS w_e_b
FROM unit_equations JOIN (
    SELECT curve_id, group_id{% for term in basis %},
        list(list_inner_product(inverse_hessian, g_{{ loop.index0 }}) ORDER BY row_term ASC) AS direction_{{ loop.index0 }}{% endfor %}

    FROM term_gradients JOIN (SELECT curve_id, group_id FROM curves) USING (curve_id) JOIN {{ stored("covariance") }} USING (group_id)
    GROUP BY ALL
) USING (group_id)
{% endfilter %}
