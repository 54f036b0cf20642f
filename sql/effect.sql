-- ipw_att, ipw_ate, ipw_atu, ipw_ato, ipw_atm, ipw_effects and ipw_placebo.
{% from "parts.sql" import cell_columns, join_groups, from_scale %}
{% macro reach(growth) %}z * (z * {{ growth }} + sqrt(pow(z * {{ growth }}, 2) + error_squared)){% endmacro %}
, intervals AS (
    SELECT *, {{ normal_tail("normal_distance" if clustered else "distance") }} * 2 AS p_value
    {% if clustered %}
    FROM (SELECT *, sqrt(freedom * ln(1 + distance * distance / freedom)) * (8 * freedom + 1) / (8 * freedom + 3) AS normal_distance
    {% endif %}
    FROM (
        SELECT *,
            effect * if_estimated AS point,
            (effect - {{ reach("growth_down") }}) * if_bounded AS low,
            (effect + {{ reach("growth_up") }}) * if_bounded AS high,
            least(abs(effect) / greatest(sqrt(error_squared
                + 2 * abs(effect) * CASE WHEN effect > 0 THEN growth_down ELSE growth_up END), 1e-300), 40) * if_bounded AS distance,
            -- A lift is a share of the control mean, and says nothing unless that is positive.
            CASE WHEN mean_control > 0 THEN mean_treated / mean_control * if_estimated END AS ratio,
            CASE WHEN '$scale' = 'difference' AND estimand NOT IN ('ATO', 'ATM')
--if has_per
                AND false
--end
            THEN target_size END AS population
        FROM (
            -- An arm that missed its rare large values has both its mean and its variance too low. So for a sparse
            -- outcome each end of the interval uses the variance that would hold there, growing as the mean squared.
            SELECT *,
                CASE WHEN widened THEN least(variance_treated / mean_treated, sqrt(variance_treated)) ELSE 0 END AS growth_up,
                CASE WHEN widened THEN least(variance_control / mean_control, sqrt(variance_control)) ELSE 0 END AS growth_down,
                effect_error * effect_error + CASE WHEN eventless AND '$scale' = 'difference' THEN borrowed_variance ELSE 0 END AS error_squared
            FROM results
        )
    ){{ ")" if clustered else "" }}
),
ranked AS (
    -- Holm's step-down adjustment, over all rows of this call.
    SELECT *, least(1, max(stepped) OVER (ORDER BY p_value NULLS LAST)) * if_bounded AS p_adjusted
    FROM (
        SELECT *, p_value * (count(p_value) OVER () + 1 - row_number() OVER (ORDER BY p_value NULLS LAST)) AS stepped
        FROM intervals
    )
)
SELECT {{ cell_columns() }}
    estimand,
    outcome,
    {{ from_scale("point") }} AS estimate,
    effect_error * if_bounded AS std_error,
    {{ from_scale("low") }} AS ci_low,
    {{ from_scale("high") }} AS ci_high,
    p_value,
--if is_placebo
    CASE WHEN p_adjusted < 1 - $level THEN 'imbalanced' ELSE status END AS
--end
    status,
    mean_treated * if_estimated AS mean_treated,
    mean_control * if_estimated AS mean_control,
    naive_difference,
    ratio - 1 AS lift,
    ratio * exp(-z * log_ratio_error * if_bounded) - 1 AS lift_ci_low,
    ratio * exp(z * log_ratio_error * if_bounded) - 1 AS lift_ci_high,
    point * population AS total,
    low * population AS total_ci_low,
    high * population AS total_ci_high,
    n_treated,
    n_control,
    n_excluded,
    ess_treated,
    ess_control,
    max_abs_smd,
    '$se_method' AS se_method,
--if is_placebo
    CASE WHEN p_adjusted < 1 - $level THEN concat('The weighted arms differ in ', outcome,
        ', which the treatment cannot have changed, so a confounder is missing. Add it to the covariates and refit.')
    ELSE message END AS
--end
    message,
    treated,
    control,
    p_adjusted
--if is_placebo
    , p_adjusted >= 1 - $level AS passed
--end
FROM ranked
{{ join_groups() }}
ORDER BY cell_group, cell_segment, question_id % 1000, question_id, contrast
