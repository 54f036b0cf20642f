-- The influence of pieces.sql, summed within each cluster, or each bucket of the bootstrap. The rows are summed first,
-- so the work grows with the rows, plus the units times the estimates.
-- Reads influence, cuts and piece_sums and, if corrected, directions and equations. Gives cut_influence, for unit_influence.sql.
{% from "inference/cumulative.sql" import at_cuts, of_phi %}
{% from "inference/term_sums.sql" import term_sums %}

{% filter step("unit_pieces") %}
SELECT curve_id, piece, {{ unit }} AS unit, sum(w) AS w{% for base in bases %}, sum(w * {{ base }}) AS {{ base }}{% endfor %}

FROM influence GROUP BY 1, 2, 3
{% endfilter %}

{% if corrected %}
{{ term_sums("cluster_equations", "equations", "outcome_id, group_id, slot, cluster", {"s": "residual"}) }}
{% endif %}

{% filter rows("cut_influence") %}
SELECT cell_id, estimate_arm, unit AS cluster, {{ of_phi("", bases) }} AS phi, phi AS phi_weight, (w_within + w_beyond) / whole_weight AS mass
FROM {{ at_cuts("unit_pieces", ["unit"], ["w"] + bases) }}
JOIN (SELECT curve_id, sum(w) AS whole_weight FROM piece_sums WHERE slot = 0 GROUP BY ALL) USING (curve_id)
{% if corrected %}
UNION ALL
SELECT cell_id, estimate_arm, cluster, list_inner_product(direction, s), 0e0, 0e0
FROM cluster_equations JOIN directions USING (outcome_id, group_id, slot)
{% endif %}
{% endfilter %}
