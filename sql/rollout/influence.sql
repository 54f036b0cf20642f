-- A unit's influence on the two means of each row of the result, through each cell that it is in (Callaway and
-- Sant'Anna 2021, theorem 2 and corollary 2). d_s_j is the direction H^-1 g, for the block in slot s and term j.
-- Reads predicted, shares and directions. Gives cell_influence, with the columns of inference/unit_influence.sql.
{% set slots = range(blocks | length) | list %}

-- As columns, because a join would copy a list for every row.
{% filter step("cell_figures") %}
SELECT CAST(shares.cell_id AS INTEGER) AS cell_id, change_id, shares.group_id, segment_id AS its_segment,
    1 / row_size AS of_cohort, share / control_weight AS of_controls, control_residual, effect, untreated
    {%- for slot in slots %},
    slot_{{ slot }}.direction AS direction_{{ slot }}{% for j in range(dense_terms | length + 1) %}, direction_{{ slot }}[{{ j + 1 }}] AS d_{{ slot }}_{{ j }}{% endfor %}
    {%- endfor %}

FROM shares
{% for slot in slots %}
LEFT JOIN directions AS slot_{{ slot }} ON slot_{{ slot }}.slot = {{ slot }} AND slot_{{ slot }}.cell_id = shares.cell_id
    AND slot_{{ slot }}.outcome_id = change_id AND slot_{{ slot }}.group_id = shares.group_id
{% endfor %}
{% endfilter %}

{% if large_categories and blocks %}
{% filter step("level_directions") %}
SELECT cell_id, change_id, group_id, unnest(range({{ n_terms }})) AS term{% for slot in slots %}, unnest(direction_{{ slot }}) AS d_{{ slot }}{% endfor %}

FROM cell_figures
{% endfilter %}
{% endif %}

-- A treated unit is part of both means. Its distance from the row's, not the cell's, allows for the cohorts' sizes
-- being estimates too. A unit outside the segment helped to fit the models, and so has the last term.
{% filter rows("cell_influence") %}
SELECT cell_id, {{ unit }} AS unit, CASE WHEN segment_id = its_segment THEN w ELSE 0 END AS own_w,
    arm * own_w * of_cohort AS mass_treated, (1 - arm) * own_w * of_controls AS mass_control,
    mass_treated * (unexplained - control_residual - effect) AS own_treated,
    mass_control * (unexplained - control_residual) AS own_control,
    CASE WHEN own_w > 0 THEN mass_treated * (baseline + y_hat + control_residual - untreated) ELSE 0 END AS rest_treated,
    rest_treated
    {% for block in blocks %}
    {% set slot = loop.index0 %}
        + sampling_weight * ({{ block.residual }}) * (d_{{ slot }}_0
        {%- for part in dense_terms | batch(30) %}{% set first = loop.index0 * 30 %}

            + ({% for term in part %}d_{{ slot }}_{{ first + loop.index }} * {{ term }}{{ " + " if not loop.last }}{% endfor %})
        {%- endfor %}
        {%- for level in large_categories %} + of_{{ level }}.d_{{ slot }}{% endfor %})
    {% endfor %}
    AS rest_control
FROM (SELECT * EXCLUDE (outcome_id), outcome_id AS change_id FROM predicted) JOIN cell_figures USING (change_id, group_id)
{% for level in large_categories if blocks %}
JOIN (SELECT *, term AS {{ level }} FROM level_directions) AS of_{{ level }} USING (cell_id, change_id, group_id, {{ level }})
{% endfor %}
{% endfilter %}
