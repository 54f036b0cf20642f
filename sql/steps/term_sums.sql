-- The sums of each of the model's terms in each arm: of 1, of the term and of its square, plain and tilted.
{% from "parts.sql" import same_cell %}
SELECT weighting_id, estimand, focal, totals.cell_group, totals.cell_segment, totals.arm, terms.*,
    totals.n_used, totals.n_clusters, keep, tilt, plain_sum, plain_spread, weight_sum, weight_spread,
    plain_sum - coalesce(totals.plain_1[missing_term + 1], 0) AS plain_0,
    totals.tilted_1[1] - coalesce(totals.tilted_1[missing_term + 1], 0) AS tilted_0,
    {% for side in ["plain", "tilted"] %}
    coalesce(totals.{{ side }}_1[term + 1], {{ "levels.level_" ~ side ~ ", " if categories else "" }}0) AS {{ side }}_1,
    coalesce(totals.{{ side }}_2[term + 1], 0) AS {{ side }}_2,
    {% endfor %}
    coalesce(totals.tilted_4[term + 1], 0) AS tilted_4
FROM totals
CROSS JOIN (SELECT * FROM {{ stored.terms }} WHERE shown = 1) AS terms
{% if categories %}
LEFT JOIN arm_sums AS levels ON levels.tilt_id = totals.tilt_id AND levels.arm = totals.arm
    AND levels.level_term = term AND {{ same_cell("levels", "totals") }}
{% endif %}
WHERE totals.arm >= 0
