-- ipw_diagnostics for a dose. Reads samples. Gives checks.
{% macro check(metric, value, threshold="NULL", fails="false", status="ok") -%}
{metric: '{{ metric }}', value: CAST({{ value }} AS DOUBLE), threshold: CAST({{ threshold }} AS DOUBLE),
            status: coalesce(failure_status, CASE WHEN {{ fails }} THEN '{{ status }}' ELSE 'ok' END)}
{%- endmacro %}
{% filter step("checks") %}
SELECT * EXCLUDE (listed), generate_subscripts(listed, 1) AS place, unnest(listed, max_depth := 2)
FROM (
    SELECT cell_group, segment, outcome_id, outcome, 'ATE' AS estimand, NULL::VARCHAR AS treated, NULL::VARCHAR AS control, [
        {{ check("n", "n", MIN_DOSE_ROWS, "n < " ~ MIN_DOSE_ROWS, status_of("few_dosed_rows")) }},
        {{ check("ess", "ess", MIN_EFFECTIVE_ROWS, "ess < " ~ MIN_EFFECTIVE_ROWS, status_of("few_near_dose")) }},
        {{ check("max_weight_share", "largest_share", MAX_WEIGHT_SHARE, "largest_share > " ~ MAX_WEIGHT_SHARE, status_of("few_near_dose")) }},
        {{ check("max_abs_correlation", "max_abs_correlation", "correlation_limit", "most_correlated IS NOT NULL", status_of("correlated")) }},
        {{ check("n_no_treatment", "n_no_dose") }},
        {{ check("n_no_outcome", "n_no_outcome") }}
    ] AS listed
    FROM samples JOIN (SELECT outcome_id, outcome FROM outcome_names) ON outcome_id = sample_id
)
{% endfilter %}
