-- The reasons that depend on the outcome, on top of the verdict on the weights.
-- Reads contrasts and biases. Gives judged: reasons, status and message; and if_estimated and if_bounded, which are 1 where the
-- estimate and its interval may be shown, and else NULL.
{% from "inference/scales.sql" import error_on %}
{% from "parts.sql" import served_by_auto %}

-- The score test misses a learner's shrinkage. So its plain weighted mean, whose se_method is fixed, needs the bias check.
{% filter step("effect_reasons") %}
SELECT *, mean_treated + mean_control IS NULL AS no_mean, effect IS NULL AS no_ratio,
    NOT coalesce(isfinite(effect + effect_error), false) AS overflow,
    lowest >= 0 AND least(mean_treated, mean_control) > 0 AND {{ SPARSE_VARIATION }} < sqrt(greatest(
        variance_treated * ess_treated / pow(mean_treated, 2), variance_control * ess_control / pow(mean_control, 2))) AS skewed,
    carrying_units < CASE WHEN skewed THEN {{ MIN_CARRYING_UNITS_SPARSE }} ELSE {{ MIN_CARRYING_UNITS }} END AS few_carry,
    few_carry AND least(ess_treated / n_treated, ess_control / n_control) < {{ MIN_EFFECTIVE_SHARE }} AS few_carry_weight, few_carry AND NOT few_carry_weight AS few_carry_result,
    -- An arm whose outcome never varies seems to have no error. It borrows the other arm's spread.
    CASE WHEN variance_treated <= 1e-24 * pow(mean_treated, 2) AND ess_treated > 2 THEN variance_control * ess_control / ess_treated
        WHEN variance_control <= 1e-24 * pow(mean_control, 2) AND ess_control > 2 THEN variance_treated * ess_treated / ess_control END AS borrowed,
    pow(difference, 2) <= {{ MIN_EXPECTED_EVENTS }} * borrowed + 1e-24 * pow(mean_control, 2) AS constant_outcome,
    -- A 0/1 outcome has no large values to miss.
    skewed AND highest <> 1 AND carrying_units < {{ WIDEN_BELOW_CARRYING_UNITS }}{{ " AND false" if scale != "difference" }} AS long_tail,
    failed_replicates > {{ MAX_FAILED_REPLICATE_SHARE }} * replicates AS many_failed_replicates,
    failed_replicates > 0 AND NOT many_failed_replicates AS some_failed_replicates,
    (abs(naive_difference - fitted_difference) <= 1e-12 * (abs(lowest) + abs(highest))) IS NOT TRUE AS unchecked,
    -- The interval's chance of holding the truth is about Phi((1.96 error - |gap|) / s), if the estimate less the gap
    -- is unbiased and has the standard error s.
    bias_treated - bias_control AS gap, {{ "effect_error" if scale == "difference" else error_on("difference") | trim }} AS gap_error,
    NOT unchecked AND abs(gap) > 1e-9 * (highest - lowest) + 1.96 * gap_error - least(gap_error, residual_error)
        * CASE WHEN missed IS NULL THEN {{ COVERING_QUANTILE }}e0 ELSE {{ COVERING_QUANTILE_IF_MISFIT }}e0 END AS biased,
    unmatched_rule IS NOT NULL AS unmatched, unchecked AND {{ "(missed IS NOT NULL OR se_method LIKE '%fixed')" if learned else "missed IS NOT NULL" }} AS misfit,
    (biased OR misfit OR prior_status = 'imbalanced'{% if offers_auto and not auto %} OR (few_carry OR prior_status = 'weak_overlap') AND {{ served_by_auto() }}{% endif %}) AND remedy IS NOT NULL AS advice
FROM contrasts LEFT JOIN biases ON bias_outcome = lower(outcome) AND bias_population = population AND bias_contrast = contrast
    AND bias_group = cell_group AND bias_segment IS NOT DISTINCT FROM segment
{% endfilter %}

{% filter step("judged") %}
SELECT *, {{ judgement("effect", ["prior_reasons", "prior_status", "prior_message"], "",
    missed="coalesce(missed, 'the covariates')" if learned else "missed", shape="CASE WHEN zero_share > 0.5 THEN 'sparse' WHEN zero_share <= 0.5 THEN 'heavy-tailed' ELSE 'skewed' END",
    or_narrow="CASE WHEN NOT advice AND prior_status <> 'weak_overlap' THEN " ~ sentence("add_or_narrow") ~ " END", units="'clusters'" if clustered else "'rows'") }},
    CASE WHEN prior_status NOT IN {{ NO_ESTIMATE }} AND NOT (no_mean OR no_ratio OR overflow) THEN 1 END AS if_estimated,
    CASE WHEN NOT many_failed_replicates THEN if_estimated END AS if_bounded
FROM effect_reasons
{% endfilter %}
