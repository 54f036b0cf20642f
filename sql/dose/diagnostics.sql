-- ipw_diagnostics for a dose. Reads samples. Gives checks.
{% from "diagnostics/parts.sql" import at_least, at_most, check, flaw_checks %}
{% filter step("checks") %}
SELECT * EXCLUDE (listed), generate_subscripts(listed, 1) AS place, unnest(listed, max_depth := 2)
FROM (
    SELECT cell_group, segment, outcome_id, outcome, 'ATE' AS estimand, NULL::VARCHAR AS treated, NULL::VARCHAR AS control, [
        {{ at_least("n", "n", MIN_DOSE_ROWS, "few_dosed_rows") }},
        {{ at_least("ess", "ess", MIN_EFFECTIVE_ROWS, "few_near_dose") }},
        {{ at_most("max_weight_share", "largest_share", MAX_WEIGHT_SHARE, "few_near_dose") }},
        {{ check("max_abs_correlation", "max_abs_correlation", "correlation_limit", "most_correlated IS NOT NULL", "correlated") }},
        {{ flaw_checks() }}
        {{ check("n_no_treatment", "n_no_dose") }},
        {{ check("n_no_outcome", "n_no_outcome") }}
    ] AS listed
    FROM {{ "flawed" if has_flaws else "samples" }} JOIN (SELECT outcome_id, outcome FROM outcome_names) ON outcome_id = sample_id
)
{% endfilter %}
