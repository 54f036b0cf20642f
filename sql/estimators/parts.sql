-- What the estimators share.
{% from "parts.sql" import same %}

{% macro cell_id() %}dense_rank() OVER (ORDER BY outcome_id ASC NULLS LAST, population ASC NULLS LAST, cell_group ASC NULLS LAST, segment ASC NULLS LAST){% endmacro %}

{% macro in_cell(rows) %}{{ same(rows, "estimates", ["outcome_id", "population", "cell_group"]) }}{% endmacro %}

-- The ATT of one treated arm needs no estimate for the others, unless their clusters are to be counted.
{% macro in_population(arm) %}scored{% if arms | length > 2 and not clustered %} AND (focal <= 0 OR {{ arm }} IN (0, focal)){% endif %}{% endmacro %}

-- The mean without propensity weights, and what the checks on an outcome need.
{% macro outcome_summary(weight) -%}
fsum({{ weight }} * y) / nullif(sum({{ weight }} * per), 0) AS naive,
    min(y) AS lowest, max(y) AS highest, 1e0 * count_if(y = 0) / count(*) AS zero_share, count(*) - count(y + per) AS n_missing, isfinite(sum(y + per)) AS is_finite
{%- endmacro %}
