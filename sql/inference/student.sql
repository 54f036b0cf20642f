-- Student's t by Wallace's (1959) formula, on Satterthwaite's degrees of freedom: clusters are often few or uneven,
-- and so are the rows that carry the result of method='auto'.

-- The column z, an interval's multiplier, and in those cases the column freedom.
{% macro multiplier() -%}
{% if clustered or auto -%}
least(greatest(2 * carrying_units, 2), 1e6) AS freedom,
    sqrt(freedom * (exp(pow(normal_z * (8 * freedom + 3) / (8 * freedom + 1), 2) / freedom) - 1)) AS z
{%- else -%}
normal_z AS z
{%- endif %}
{%- endmacro %}

-- The normal deviate with the same tail as t; and that, or t itself where the intervals are normal.
{% macro wallace(t) %}sqrt(freedom * ln(1 + {{ t }} * {{ t }} / freedom)) * (8 * freedom + 1) / (8 * freedom + 3){% endmacro %}
{% macro as_normal(t) %}{{ wallace(t) if clustered or auto else t }}{% endmacro %}

-- The columns t, x and `name`: the two-sided p-value of an estimate that is `distance` standard errors from zero.
{% macro p_value(distance, if_shown, name="p_value") -%}
least({{ distance }}, 40) * {{ if_shown }} AS t, {{ as_normal("t") }} AS x, 2 * {{ normal_tail("x") }} AS {{ name }}
{%- endmacro %}
