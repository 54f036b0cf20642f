-- ipw_regimes: each regime's mean, and its contrast with never. Reads cells, regimes, estimates, levers, variances
-- and selections. Gives regime_effects.
{% from "inference/scales.sql" import error_on, from_scale, on_scale %}
{% from "inference/student.sql" import multiplier %}
{% from "results/parts.sql" import judged %}
{% from "sequence/parts.sql" import worth %}

-- Kish's effective size, of the weights with which the units enter a regime's mean; and n_even, had all the same w.
{% filter sums("sized") %}
SELECT cell_id, contrast, mean, misfit, ess, n_behind, n_even
FROM estimates JOIN (
    SELECT cell_id, contrast, sum(n) AS n_behind, pow(sum(n * abs(lever)), 2) / nullif(sum(n * lever * lever), 0) AS n_even,
        pow(sum(total * abs(lever)), 2) / nullif(sum(squares * lever * lever), 0) AS ess
    FROM levers JOIN histories USING (cell_id, history) GROUP BY ALL
) USING (cell_id, contrast)
{% endfilter %}

{% filter sums("paired") %}
SELECT cells.*, regimes.*, model, segmented, se_method, replicates, normal_z, one.mean AS mean_treated, other.mean AS mean_control, one.ess, other.ess AS ess_never,
    least(coalesce(one.n_behind, 0), coalesce(other.n_behind, 0)) AS n_behind, one.misfit, one.n_even, other.n_even AS n_even_never,
    CAST(CASE WHEN share = 1 THEN coalesce(histories.n, 0) END AS BIGINT) AS n_followers, uneven_drops, variances.* EXCLUDE (cell_id, contrast)
FROM cells CROSS JOIN regimes CROSS JOIN critical CROSS JOIN chosen
LEFT JOIN sized AS one ON one.cell_id = cells.cell_id AND one.contrast = regimes.contrast
LEFT JOIN sized AS other ON other.cell_id = cells.cell_id AND other.contrast = 0
LEFT JOIN histories ON histories.cell_id = cells.cell_id AND histories.history = regimes.history
LEFT JOIN selections ON selections.cell_id = cells.cell_id
LEFT JOIN variances ON variances.cell_id = cells.cell_id AND variances.contrast = regimes.contrast
{% endfilter %}

{% filter step("regime_reasons") %}
SELECT *,
    {{ on_scale("mean_treated", "mean_control", "mean_treated - mean_control") }} AS effect,
    CASE contrast WHEN 0 THEN 0 * effect ELSE {{ error_on(scale) }} END AS effect_error,
    abs(effect) / greatest(effect_error, 1e-300) AS distance,
    inflation_0 * pow(inflation_1 / inflation_0, bit_count(history) / {{ horizon }}e0) AS inflation,
    least(ess, ess_never, {{ worth("n_even", "inflation") }}, {{ worth("n_even_never", "inflation_0") }}) AS effective_units,
    -- A 0/1 outcome has no large values to miss.
    lowest >= 0 AND highest <> 1 AND variance_treated * ess > pow({{ SPARSE_VARIATION }} * mean_treated, 2) AS sparse,

    model = 'cumulative_logit' AND (lowest < 0 OR highest > 1) AS not_a_rate,
    model = 'saturated' AND n_behind < {{ MIN_ARM_ROWS }} AS no_followers,
    coalesce(n_units, 0) < {{ MIN_ARM_ROWS }} OR n_clusters < {{ MIN_ARM_ROWS }} AS few_finishers,
    mean_treated + mean_control IS NULL AS undetermined_model, effect IS NULL AS no_regime_ratio,
    NOT coalesce(isfinite(effect + effect_error), false) AS regime_overflow,
    effective_units < {{ MIN_EFFECTIVE_FOLLOWERS }} AS few_effective_units,
    misfit > {{ misfit_bar }} AND highest > lowest AS structural_misfit,
    NOT few_effective_units AND contrast > 0 AND carrying_units < CASE WHEN sparse THEN {{ WIDEN_BELOW_CARRYING_UNITS }} ELSE {{ MIN_CARRYING_UNITS }} END
        AS few_carry_regime,
    least(variance_treated, variance_control) <= 1e-24 * greatest(lowest * lowest, highest * highest) AS constant_regime,
    n_clusters < {{ MIN_CLUSTERS }} AS few_regime_clusters,
    failed_replicates > {{ MAX_FAILED_REPLICATE_SHARE }} * replicates AS regime_replicates_failed,
    model <> 'saturated' AS assumes_model, n_missing > 0 AS units_without_outcome, n_failed > 0 AS groups_without_fit,

    CASE WHEN advised_horizon IS NULL OR segmented THEN {{ sentence("add_units") }} ELSE {{ sentence("shorten") }} END AS remedy,
    CASE WHEN model = 'saturated' AND {{ worth("n_units", "greatest(inflation_0, inflation_1)") }} >= {{ 2 * MIN_EFFECTIVE_FOLLOWERS }}
        THEN {{ sentence("borrow") }} END AS or_model
FROM paired
{% endfilter %}

{% filter step("regime_verdicts") %}
SELECT *, {{ multiplier() }},
    prior_reasons AS curve_reasons, prior_status AS curve_status, prior_message AS curve_message, regime_replicates_failed AS curve_replicates_failed
FROM regime_reasons
{% endfilter %}

{{ judged("judged_regimes", "regime_verdicts", "regime") }}

{% filter step("regime_effects") %}
SELECT * REPLACE (CASE WHEN contrast > 0 THEN p_value END AS p_value, CASE WHEN share = 1 THEN spelt END AS history),
    'ATE' AS estimand, CAST(round(bit_count(history) * share) AS INTEGER) AS treated_periods, {{ labels[1] }} AS treated, {{ labels[0] }} AS control,
    {{ from_scale("effect") }} * if_estimated AS estimate, effect_error * if_bounded AS std_error,
    {{ from_scale("effect - z * std_error") }} AS ci_low, {{ from_scale("effect + z * std_error") }} AS ci_high,
    mean_treated * if_estimated AS mean, sqrt(variance_treated) * if_bounded AS mean_std_error,
    mean - z * mean_std_error AS mean_ci_low, mean + z * mean_std_error AS mean_ci_high
FROM judged_regimes
{% endfilter %}
