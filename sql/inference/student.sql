-- Student's t by Wallace's (1959) formula, on Satterthwaite's degrees of freedom: clusters are often few or uneven.

-- The column z, an interval's multiplier, and with clusters the column freedom.
{% macro multiplier() -%}
{% if clustered -%}
least(greatest(2 * carrying_units, 2), 1e6) AS freedom,
    sqrt(freedom * (exp(pow(normal_z * (8 * freedom + 3) / (8 * freedom + 1), 2) / freedom) - 1)) AS z
{%- else -%}
normal_z AS z
{%- endif %}
{%- endmacro %}

-- The normal deviate with the same tail as t.
{% macro as_normal(t) -%}
{{ "sqrt(freedom * ln(1 + " ~ t ~ " * " ~ t ~ " / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)" if clustered else t }}
{%- endmacro %}
