-- The sums of each of the model's terms in each arm: of 1, of the term and of its square, plain and tilted.
{% from "parts.sql" import same_cell %}
SELECT weighting_id, estimand, focal, totals.cell_group, totals.cell_segment, totals.arm, terms.*,
    totals.n_used, totals.n_clusters, keep, tilt, plain_sum, plain_spread, weight_sum, weight_spread,
    plain_sum - coalesce(totals.plain_1[missing_term + 1], 0) AS plain_0,
    totals.tilted_1[1] - coalesce(totals.tilted_1[missing_term + 1], 0) AS tilted_0,
    {% for side in ["plain", "tilted"] %}
    coalesce(totals.{{ side }}_1[term + 1], {{ "levels.level_" ~ side ~ ", " if categories or by else "" }}0) AS {{ side }}_1,
    coalesce(totals.{{ side }}_2[term + 1], 0) AS {{ side }}_2,
    {% endfor %}
    coalesce(totals.tilted_4[term + 1], 0) AS tilted_4
FROM totals
CROSS JOIN (
    SELECT * FROM {{ stored.terms }} WHERE shown = 1
    {% if by %}
--if across
    UNION ALL BY NAME
    SELECT {{ n_terms }} + group_id AS term, {{ by_label }} AS covariate, 'level' AS kind, -1e0 AS position,
        concat_ws(', '{% for name in by %}, coalesce(CAST(by_{{ loop.index0 }} AS VARCHAR), 'NULL'){% endfor %}) AS level,
        0e0 AS centre, 1e0 AS factor, 1e0 AS high
    FROM {{ stored.groups }}
--end
    {% endif %}
) AS terms
{% if categories or by %}
LEFT JOIN arm_sums AS levels ON levels.tilt_id = totals.tilt_id AND levels.arm = totals.arm
    AND levels.level_term = term AND {{ same_cell("levels", "totals") }}
{% endif %}
WHERE totals.arm >= 0
