-- What the decisions share.

-- Among a step's aggregates: what is_priced reads.
{% macro prices() -%}
count_if(target > 0 AND (cost BETWEEN 0 AND 1e100) IS NOT TRUE) AS n_unpriced,
    max(CASE WHEN arm <= 0 AND target > 0 THEN cost END) AS dearest_untreated, max(cost) AS dearest
{%- endmacro %}

-- True, or an error. A column of what was spent says nothing of what the controls would have cost, or the rows outside a trial.
{% macro is_priced(sums) -%}
CASE
    WHEN n_unpriced > 0 THEN error({{ sentence("unusable_cost") }})
    WHEN (SELECT max(dearest_untreated) = 0 AND max(dearest) > 0 FROM {{ sums }}) THEN error({{ sentence("controls_without_cost") }})
    ELSE true
END
{%- endmacro %}

{% macro severity(status) %}list_position(['{{ statuses | join("', '") }}'], {{ status }}){% endmacro %}

-- The normal deviate of the p-value that agrees with an interval from estimate - below to estimate + above.
{% macro deviate(estimate, below, above) -%}
least(normal_z * abs({{ estimate }}) / greatest(CASE WHEN {{ estimate }} > 0 THEN {{ below }} ELSE {{ above }} END, 1e-300), 40)
{%- endmacro %}
