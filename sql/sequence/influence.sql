-- A unit's influence on each regime's mean: psi = phi + g' H^-1 s, as in inference/unit_influence.sql. Here s sums the
-- unit's periods, and for a logistic model the gradient of ln w is that same sum: plus for q, minus for p.
-- Reads finishers, levers, estimates and paths. Gives member_influence, in which the control is the regime never.
{% set ns = namespace(sums=[]) %}
{% for equation in fitted %}{% for j in equation.used %}{% set ns.sums = ns.sums + [equation.block ~ "_" ~ j] %}{% endfor %}{% endfor %}
{% macro correction(side) -%}
sampling_weight * (0{% for part in ns.sums | batch(30) %}

        + ({% for name in part %}{{ side }}.d_{{ name }} * s_{{ name }}{{ " + " if not loop.last }}{% endfor %}){% endfor %})
{%- endmacro %}

{% filter step("cell_groups") %}
SELECT DISTINCT cell_id, group_id FROM finishers
{% endfilter %}

{% if fitted %}
{% filter sums("gradients") %}
SELECT cell_id, contrast, group_id{% for equation in fitted %},
    [{% for j in range(n_terms) %}{{ "sum(" ~ ("-" if equation.sign < 0) ~ "phi * s_" ~ equation.block ~ "_" ~ j ~ ")" if j in equation.used else "0e0" }}{{ ", " if not loop.last }}{% endfor %}] AS g_{{ equation.block }}
    {%- endfor %}

FROM (SELECT cell_id, contrast, unit_id, w * lever * (y - fitted) AS phi FROM finishers JOIN levers USING (cell_id, history))
JOIN paths USING (unit_id)
GROUP BY ALL
{% endfilter %}

-- As columns, because a join would copy a list for every unit.
{% filter sums("directions") %}
SELECT cell_id, contrast, group_id{% for equation in fitted %}{% for j in equation.used %},
    coalesce(d[{{ equation.block * n_terms + j + 1 }}], 0) AS d_{{ equation.block }}_{{ j }}
    {%- endfor %}{% endfor %}

FROM estimates JOIN cell_groups USING (cell_id) LEFT JOIN (
    SELECT cell_id, contrast, group_id,
        list(list_inner_product(inverse_hessian, CASE block{% for equation in fitted %} WHEN {{ equation.block }} THEN g_{{ equation.block }}{% endfor %} ELSE list_transform(inverse_hessian, lambda entry: 0e0) END)
            ORDER BY block ASC, row_term ASC) AS d
    FROM gradients JOIN {{ stored("covariance") }} USING (group_id) WHERE same_model = 1 GROUP BY ALL
) USING (cell_id, contrast, group_id)
{% endfilter %}
{% else %}
{% filter sums("directions") %}
SELECT cell_id, contrast, group_id FROM estimates JOIN cell_groups USING (cell_id)
{% endfilter %}
{% endif %}

-- A unit outside a cell, or one that left, has no phi. It helped to fit the models, and so has the second term.
{% filter rows("members") %}
SELECT paths.*, never.cell_id, y, coalesce(w, 0) AS w,
    coalesce(w * lever * (y - fitted), 0) AS own_control, coalesce(w * mass_lever, 0) AS mass_control, {{ correction("never") }} AS rest_control
FROM paths JOIN directions AS never ON never.group_id = paths.group_id AND never.contrast = 0
LEFT JOIN (SELECT cell_id, unit_id, y, w FROM finishers) AS finishers USING (cell_id, unit_id)
LEFT JOIN (SELECT * FROM levers WHERE contrast = 0) AS levers USING (cell_id, history)
{% endfilter %}

{% filter rows("member_influence") %}
SELECT cell_id, contrast, unit_key,{{ " cluster," if clustered }} own_control, mass_control, rest_control,
    coalesce(w * lever * (y - fitted), 0) AS own_treated, coalesce(w * mass_lever, 0) AS mass_treated, rest_treated
FROM (SELECT members.*, contrast, {{ correction("regime") }} AS rest_treated FROM members JOIN directions AS regime USING (cell_id, group_id))
LEFT JOIN levers USING (cell_id, contrast, history)
{% endfilter %}
