-- The influence psi = phi + g' H^-1 s, summed within each unit: a cluster, a bootstrap's bucket, or a single row.
-- A row outside a cell has no phi, but it helped to fit the model, and so has the second term.
-- Reads influence and, if corrected, directions and equations. Gives unit_influence: for each cell_id, contrast and
-- unit, and each of the two sides, own (phi_weight), rest (all else) and mass.
{% from "parts.sql" import by_contrast, each %}

{% if corrected %}
-- As columns, because a join would copy a list for every row.
{% filter step("dense_directions") %}
SELECT cell_id, estimate_arm, outcome_id, group_id, slot{% for j in range(dense_terms | length + 1) %}, direction[{{ j + 1 }}] AS d_{{ j }}{% endfor %}

FROM directions
{% endfilter %}

{% if large_categories %}
{% filter step("level_directions") %}
SELECT cell_id, estimate_arm, group_id, slot, CAST(generate_subscripts(direction, 1) - 1 AS INTEGER) AS term, unnest(direction) AS d
FROM directions
{% endfilter %}
{% endif %}

{% filter rows("corrections") %}
SELECT cell_id, estimate_arm, {{ unit }} AS unit, residual * (d_0
    {%- for part in dense_terms | batch(30) %}{% set first = loop.index0 * 30 %}

    + ({% for term in part %}d_{{ first + loop.index }} * {{ term }}{{ " + " if not loop.last }}{% endfor %})
    {%- endfor %}
    {%- for level in large_categories %} + of_{{ level }}{% endfor %}) AS correction
FROM equations
JOIN dense_directions USING (outcome_id, group_id, slot)
{% for level in large_categories %}
LEFT JOIN (SELECT cell_id, estimate_arm, group_id, slot, term AS {{ level }}, d AS of_{{ level }} FROM level_directions)
    USING (cell_id, estimate_arm, group_id, slot, {{ level }})
{% endfor %}
{% endfilter %}
{% endif %}

{% filter rows("row_influence") %}
SELECT cell_id, estimate_arm, {{ unit }} AS unit, phi_weight AS own, phi - phi_weight AS rest, mass FROM {{ source | default("influence") }}
{% if corrected %}
UNION ALL
SELECT cell_id, estimate_arm, unit, 0e0, correction, 0e0 FROM corrections
{% endif %}
{% endfilter %}

-- Every arm's clusters count in G.
{% filter rows("unit_influence") %}
SELECT cell_id, contrast, unit
    {%- for side, test in [["treated", "= contrast"], ["control", "= 0"]] %}{% for part in ["own", "rest", "mass"] %},
    sum(CASE WHEN estimate_arm {{ test }} THEN {{ part }} ELSE 0 END) AS {{ part }}_{{ side }}
    {%- endfor %}{% endfor %}

FROM {{ each("row_influence", "contrast", arms[1:]) if clustered else by_contrast("row_influence") }}
GROUP BY ALL
{% endfilter %}
