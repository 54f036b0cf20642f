-- The reasons that depend on the outcome, on top of the verdict on the weights.
-- Reads contrasts. Gives judged: reasons, status and message; and if_estimated and if_bounded, which are 1 where the
-- estimate and its interval may be shown, and else NULL.
{% filter step("effect_reasons") %}
SELECT *, mean_treated + mean_control IS NULL AS no_mean, effect IS NULL AS no_ratio,
    NOT coalesce(isfinite(effect + effect_error), false) AS overflow,
    lowest >= 0 AND least(mean_treated, mean_control) > 0 AND {{ SPARSE_VARIATION }} < sqrt(greatest(
        variance_treated * ess_treated / pow(mean_treated, 2), variance_control * ess_control / pow(mean_control, 2))) AS sparse,
    carrying_units < CASE WHEN sparse THEN {{ MIN_CARRYING_UNITS_SPARSE }} ELSE {{ MIN_CARRYING_UNITS }} END AS few_carry_result,
    -- An arm whose outcome never varies seems to have no error. It borrows the other arm's spread.
    CASE WHEN variance_treated <= 1e-24 * pow(mean_treated, 2) THEN variance_control * ess_control / ess_treated
        WHEN variance_control <= 1e-24 * pow(mean_control, 2) THEN variance_treated * ess_treated / ess_control END AS borrowed,
    pow(difference, 2) <= {{ MIN_EXPECTED_EVENTS }} * borrowed + 1e-24 * pow(mean_control, 2) AS constant_outcome,
    -- A 0/1 outcome has no large values to miss.
    sparse AND highest <> 1 AND carrying_units < {{ WIDEN_BELOW_CARRYING_UNITS }}{{ " AND false" if scale != "difference" }} AS sparse_outcome,
    failed_replicates > {{ MAX_FAILED_REPLICATE_SHARE }} * replicates AS many_failed_replicates,
    failed_replicates > 0 AND NOT many_failed_replicates AS some_failed_replicates
FROM contrasts
{% endfilter %}

{% filter step("judged") %}
SELECT *, {{ judgement("effect", ["prior_reasons", "prior_status", "prior_message"], "", units="'clusters'" if clustered else "'rows'") }},
    CASE WHEN prior_status NOT IN {{ NO_ESTIMATE }} AND NOT (no_mean OR no_ratio OR overflow) THEN 1 END AS if_estimated,
    CASE WHEN NOT many_failed_replicates THEN if_estimated END AS if_bounded
FROM effect_reasons
{% endfilter %}
