-- The scales on which two means are compared. Ratios are compared as logarithms.
{% macro on_scale(treated, control, difference) -%}
{% if scale == "difference" %}{{ difference }}
{%- elif scale == "ratio" %}CASE WHEN least({{ treated }}, {{ control }}) > 0 THEN ln({{ treated }} / {{ control }}) END
{%- else %}CASE WHEN least({{ treated }}, {{ control }}) > 0 AND greatest({{ treated }}, {{ control }}) < 1
        THEN ln({{ treated }} / (1 - {{ treated }}) / {{ control }} * (1 - {{ control }})) END
{%- endif %}
{%- endmacro %}

{% macro from_scale(value) %}{{ value if scale == "difference" else "exp(" ~ value ~ ")" }}{% endmacro %}

-- The delta method's standard error.
{% macro error_on(scale) -%}
{% if scale == "difference" %}sqrt(greatest(0, variance_treated + variance_control - 2 * covariance))
{%- else %}
{% set a = "nullif(mean_treated * (1 - mean_treated), 0)" if scale == "odds_ratio" else "nullif(mean_treated, 0)" if scale == "ratio" else "mean_treated" %}
{% set b = a | replace("treated", "control") %}
sqrt(greatest(0, variance_treated / pow({{ a }}, 2)
        + variance_control / pow({{ b }}, 2) - 2 * covariance / ({{ a }} * {{ b }})))
{%- endif %}
{%- endmacro %}
