-- ipw_att, ipw_ate, ipw_atu, ipw_ato, ipw_atm and ipw_effects: intervals, p-values, lifts and totals.
-- Reads judged. Gives effects.
{% from "inference/scales.sql" import from_scale, on_scale %}
{% from "inference/student.sql" import as_normal %}

-- An arm that missed its rare large values has both its mean and its variance too low. So for a long tail each
-- end of the interval uses the variance that would hold there, which grows as the mean squared.
{% filter step("intervals") %}
SELECT *, pow(effect_error, 2){{ " + CASE WHEN constant_outcome THEN borrowed ELSE 0 END" if scale == "difference" }} AS variance,
    CASE WHEN long_tail THEN least(variance_treated / mean_treated, sqrt(variance_treated)) ELSE 0 END AS growth_up,
    CASE WHEN long_tail THEN least(variance_control / mean_control, sqrt(variance_control)) ELSE 0 END AS growth_down,
    (effect - z * (z * growth_down + sqrt(pow(z * growth_down, 2) + variance))) * if_bounded AS low,
    (effect + z * (z * growth_up + sqrt(pow(z * growth_up, 2) + variance))) * if_bounded AS high,
    least(abs(effect) / greatest(sqrt(variance + 2 * greatest(effect * growth_down, -effect * growth_up)), 1e-300), 40) * if_bounded AS t,
    {{ as_normal("t") }} AS x,
    CASE WHEN mean_control > 0 THEN mean_treated / mean_control * if_estimated END AS ratio,
    CASE WHEN {{ (scale == 'difference') | lower }} AND estimand NOT IN ('ATO', 'ATM') AND per_name IS NULL THEN target_size END AS size
FROM judged
{% endfilter %}

-- Holm's (1979) step-down adjustment, over all rows of the call.
{% filter step("tested") %}
SELECT *, p_value * count(p_value) OVER (ORDER BY p_value DESC NULLS LAST) AS p_stepped
FROM (SELECT *, 2 * {{ normal_tail("x") }} AS p_value FROM intervals)
{% endfilter %}

{% filter step("effects") %}
SELECT * REPLACE (mean_treated * if_estimated AS mean_treated, mean_control * if_estimated AS mean_control),
    {{ from_scale("effect") }} * if_estimated AS estimate, effect_error * if_bounded AS std_error,
    {{ from_scale("low") }} AS ci_low, {{ from_scale("high") }} AS ci_high,
    CASE WHEN NOT unchecked THEN ({% if scale == "difference" %}gap{% else %}exp(effect) - exp({{ on_scale("(mean_treated - bias_treated)", "(mean_control - bias_control)", none) }}){% endif %}) * if_estimated END AS bias,
    ratio - 1 AS lift, ratio * exp(-z * log_ratio_error * if_bounded) - 1 AS lift_ci_low,
    ratio * exp(z * log_ratio_error * if_bounded) - 1 AS lift_ci_high,
    effect * if_estimated * size AS total, low * size AS total_ci_low, high * size AS total_ci_high,
    least(1, max(p_stepped) OVER (ORDER BY p_value ASC NULLS LAST)) * if_bounded AS p_adjusted
FROM tested
{% endfilter %}
