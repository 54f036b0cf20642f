-- Each arm's estimate beside the control's, on the scale asked for, with a standard error by the delta method.
-- A cell without estimates, such as a group that failed, still has its row.
-- Reads estimates, variances and verdicts. Gives contrasts: the verdict's columns, the call's arguments, and
--   mean_treated, mean_control, effect, effect_error, log_ratio_error, and z, the interval's multiplier
{% from "parts.sql" import constant, in_contrasts, same %}
{% from "inference/scales.sql" import on_scale, error_on %}
{% from "inference/student.sql" import multiplier %}

{% filter step("paired") %}
SELECT cell_id, {{ constant("contrast", arms[1:]) or "contrast, " }}outcome_id, population, cell_group, segment,
    max(CASE WHEN estimate_arm > 0 THEN estimate END) AS centre_treated, max(CASE estimate_arm WHEN 0 THEN estimate END) AS centre_control,
    sum(CASE estimate_arm WHEN 0 THEN -naive ELSE naive END) + CASE count(naive) WHEN 2 THEN 0 END AS naive_difference,
    min(lowest) AS lowest, max(highest) AS highest, {{ "max(zero_share)" if counts_zeros else "CAST(NULL AS DOUBLE)" }} AS zero_share, sum(n_missing) AS n_missing, bool_and(is_finite) AS is_finite
FROM estimates{{ in_contrasts() }} GROUP BY ALL
{% endfilter %}

{% filter step("contrasts") %}
SELECT verdicts.population, verdicts.cell_group, verdicts.segment, verdicts.contrast, outcome_names.outcome_id, cell_id,
    estimand, focal, outcome, treated, control, n_treated, n_control, n_excluded, ess_treated, ess_control, max_abs_smd,
    target_size, prior_reasons, prior_status, prior_message, missed, remedy, level, se_method, per_name, replicates, lowest, highest, zero_share,
    naive_difference, centre_treated, centre_control, variance_treated, variance_control, covariance, carrying_units,
    failed_replicates, centre_treated + rounding_treated AS mean_treated, centre_control + rounding_control AS mean_control,
    centre_treated - centre_control + (rounding_treated - rounding_control) AS difference,
    {{ on_scale("mean_treated", "mean_control", "difference") }} AS effect, {{ error_on(scale) }} AS effect_error,
    CASE WHEN least(mean_treated, mean_control) > 0 THEN {{ error_on("lift") | trim }} END AS log_ratio_error,
    {{ multiplier() }}
FROM {{ judged_outcomes | default("verdicts JOIN outcome_names USING (sample_id)") }} CROSS JOIN critical
LEFT JOIN (paired JOIN {{ "widened" if auto else "variances" }} USING (cell_id, contrast)) ON paired.outcome_id = outcome_names.outcome_id
    AND {{ same("paired", "verdicts", ["contrast", "population", "cell_group"]) }}
WHERE CASE WHEN n_missing > 0 OR NOT is_finite THEN error({{ sentence("unusable_outcome_censored" if censored else "unusable_outcome",
    what="outcome, ' or its denominator ' || per_name",
    fault="coalesce('NULL in ' || nullif(n_missing, 0) || ' rows', 'NaN or infinite in some rows')") }}) ELSE true END
{% endfilter %}
