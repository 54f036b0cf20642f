-- ipw_dose_response, and whether each of its rows can be trusted. duckipw/status/dose.toml has each reason's sentence.
-- Reads loadings, dose_bins, variances and samples. Gives dose_response.
{% from "parts.sql" import same %}
{% from "inference/student.sql" import multiplier, p_value %}
{% from "diagnostics/parts.sql" import of_the_fit, of_the_flaws %}

-- The rows around each dose, and what the rows in each bin add to the estimate. A row adds w e times its lever a'b,
-- which is taken as equal within a bin. is_alike keeps doses of 0 that stand apart from vouching for any other.
{% filter step("surroundings") %}
SELECT cell_id, curve_id, estimate_arm,
    dose BETWEEN min(lowest) FILTER (is_alike) AND max(highest) FILTER (is_alike)
        AND coalesce(sum(n) FILTER (is_alike AND distance <= 2 * {{ NEAR_DOSE }}) >= {{ MIN_ARM_ROWS }}, false) AS is_supported,
    coalesce(sum(n) FILTER (is_near), 0) AS n_near, sum(total) FILTER (is_near) AS near_total, sum(w_2) FILTER (is_near) AS near_squares,
    sum(list_inner_product(a, w_e_b)) AS rounding, sum(lever_2 * w_2) AS weight_squares, sum(lever_2 * w_e_2) AS squares,
    sum(lever_2 * lever_2 * w_e_4) AS fourths, sum(lever_2 * w_r_2) AS unexplained_squares
FROM (
    SELECT *, is_zero = (bin IS NULL) AS is_alike, greatest(u_low - u, u - u_high) AS distance,
        is_alike AND distance <= {{ NEAR_DOSE }} AS is_near, pow(list_inner_product(a, w_b) / total, 2) AS lever_2
    FROM loadings JOIN dose_bins USING (curve_id)
)
GROUP BY cell_id, curve_id, estimate_arm, dose
{% endfilter %}

-- Lack of fit: around a curve of the right shape, the residuals in each range of doses sum to about 0.
{% filter step("shapes") %}
SELECT curve_id, sum(misfit) AS chi_square, count(misfit) AS ranges
FROM (
    SELECT curve_id, CASE WHEN pow(sum(total), 2) >= {{ MIN_EFFECTIVE_ROWS }} * sum(w_2)
        THEN pow(sum(w_r), 2) / (sum(w_r_2) + sum(w_2) * pow(1e-7 * magnitude, 2) + 1e-300) END AS misfit
    FROM dose_bins JOIN curves USING (curve_id) GROUP BY curve_id, magnitude, floor(least(greatest(bin, -20), 24) / 4), bin IS NULL
)
GROUP BY ALL
{% endfilter %}

-- A smooth departure shows sooner in a score test of two powers, less what the curve has of them: a polynomial's
-- next two, or the square and the cube, which a natural spline follows only roughly.
{% filter step("next_powers") %}
SELECT *, pow(least(greatest(w_b[2] / total, -4), 4), power) AS q
FROM dose_bins JOIN (
    SELECT curve_id, inverse, magnitude, unnest([0, 1]) + CASE WHEN (SELECT bool_or(is_spline) FROM loadings) THEN 2 ELSE rank END AS power FROM curves
) USING (curve_id)
{% endfilter %}

{% filter step("power_tests") %}
SELECT curve_id, max(z_2) AS power_z_2
FROM (
    SELECT curve_id, pow(sum(w_r * rest), 2) / sum((w_r_2 + w_2 * pow(1e-7 * magnitude, 2)) * rest * rest + 1e-9 * w_r_2 * q * q + 1e-300) AS z_2
    FROM (
        SELECT *, q - list_inner_product(w_b, list_transform(inverse, lambda line: list_inner_product(line, w_b_q))) / total AS rest
        FROM next_powers JOIN (
            SELECT curve_id, power, list(summed ORDER BY k ASC) AS w_b_q
            FROM (SELECT curve_id, power, k, sum(w_b[k] * q) AS summed FROM (SELECT *, generate_subscripts(w_b, 1) AS k FROM next_powers) GROUP BY ALL)
            GROUP BY ALL
        ) USING (curve_id, power)
    )
    GROUP BY curve_id, power
)
GROUP BY ALL
{% endfilter %}

{% filter step("points") %}
SELECT cell_id, outcome_id, sample_id, outcome, cell_group, segment, dose, has_no_slope, is_spline
    {%- for name, arm in [["mean", 1], ["slope", 0]] %}{% set only = "FILTER (estimate_arm = " ~ arm ~ ")" %},
    sum(estimate + coalesce(rounding, 0)) {{ only }} AS fitted_{{ name }}, sum(bias) {{ only }} AS {{ name }}_bias, sum(squares) {{ only }} AS {{ name }}_squares,
    sum(unexplained_squares) {{ only }} AS {{ name }}_unexplained
    {%- endfor %},
    pow(mean_squares, 2) / nullif(sum(fourths * estimate_arm), 0) AS carrying_rows, CAST(sum(n_near * estimate_arm) AS BIGINT) AS n_near,
    coalesce(pow(sum(near_total * estimate_arm), 2) / sum(near_squares * estimate_arm), 0) AS effective_near,
    bool_and(is_supported IS TRUE) FILTER (size > 0) AS is_supported, bool_and(is_checked) FILTER (size > 0) AS is_checked,
    sum(chi_square * estimate_arm) AS chi_square, sum(greatest(ranges - rank, 1) * estimate_arm) AS shape_freedom,
    sum(share_of_group * estimate_arm) AS n_models, sum(weight_squares * estimate_arm) AS weight_squares,
    avg(power_z_2) AS power_z_2, max(magnitude) AS magnitude, max_by(cause, abs(bias) * estimate_arm) AS cause,
    -- Among many groups, a few fail a test by chance.
    CASE WHEN count(missed) > {{ 3 * MISFIT_P_VALUE }} * count(*) THEN min(missed) END AS missed
FROM loadings LEFT JOIN surroundings USING (cell_id, curve_id, estimate_arm) LEFT JOIN shapes USING (curve_id) LEFT JOIN power_tests USING (curve_id)
GROUP BY cell_id, outcome_id, sample_id, outcome, cell_group, segment, dose, has_no_slope, is_spline
{% endfilter %}

-- The default weights have many parameters, which shrink the residuals. As in HC3, the errors are divided by one less
-- the leverage: the parameters for each effective row, in the whole cell or else around this dose.
{% filter step("dose_figures") %}
SELECT points.*, samples.* EXCLUDE (sample_id, cell_group, segment), se_method, segmented, normal_z,
    {% if is_default %}
    CASE se_method WHEN 'fixed' THEN 0 ELSE least(0.5, n_models * {{ parameters.slopes | length - 1 - n_dose_terms }} * greatest(1 / ess, weight_squares / {{ n_dose_terms + 1 }})) END AS leverage,
    {% else %}
    0 AS leverage,
    {% endif %}
    sqrt(variance_treated) / (1 - leverage) AS mean_error,
    sqrt(variance_control) / (1 - leverage) AS slope_error,
    {{ "variances.carrying_units" if clustered else "carrying_rows" }} AS carrying_units,
    {{ "greatest(variance_treated / nullif(mean_squares, 0), 1)" if clustered else "1" }} AS design_effect
FROM points JOIN {{ "flawed AS " if has_flaws }}samples ON {{ same("points", "samples", ["sample_id", "cell_group"]) }}
CROSS JOIN critical LEFT JOIN variances USING (cell_id)
{% endfilter %}

-- The bias is judged as in diagnostics/judged.sql, and the lack of fit by Wilson and Hilferty's cube root.
{% macro is_biased(name) -%}
abs({{ name }}_bias) > 1e-9 * magnitude{{ " * " ~ dose_factor if name == "slope" }} + 1.96 * {{ name }}_error
        - least({{ name }}_error, sqrt({{ name }}_unexplained * design_effect))
        * CASE WHEN missed IS NULL THEN {{ COVERING_QUANTILE }}e0 ELSE {{ COVERING_QUANTILE_IF_MISFIT }}e0 END
{%- endmacro %}
{% filter step("dose_reasons") %}
SELECT *, {{ multiplier() }}, n < {{ MIN_DOSE_ROWS }} AS few_dosed_rows, NOT is_supported AS outside_doses,
    NOT coalesce(isfinite(fitted_mean + mean_error + fitted_slope + slope_error), false) AS curve_overflow,
    most_correlated IS NOT NULL AS correlated,
    is_checked AND ({{ is_biased("mean") }}
        OR {{ is_biased("slope") }}) AS biased_curve,
    NOT is_checked AND missed IS NOT NULL AS dose_misfit, NOT is_checked AS curve_unchecked,
    cbrt(chi_square / design_effect / shape_freedom) > 1 - 2 / (9 * shape_freedom) + {{ MISSHAPEN_QUANTILE }} * sqrt(2 / (9 * shape_freedom))
        OR power_z_2 / design_effect > pow({{ MISSHAPEN_QUANTILE }}, 2) AS misshapen,
    misshapen AND NOT is_spline AS polynomial_misfit, misshapen AND is_spline AS spline_misfit,
    effective_near < {{ MIN_EFFECTIVE_NEAR }} OR largest_share > {{ MAX_WEIGHT_SHARE }} AS few_near_dose,
    coalesce(carrying_units, 0) < {{ MIN_CARRYING_UNITS_AT_DOSE }} AS few_carry_dose,
    {{ (0 < n_clusters and n_clusters < MIN_CLUSTERS) | lower }} AS few_dosed_clusters, {{ (n_terms == 1) | lower }} AS unadjusted_dose,
    (correlated OR biased_curve OR dose_misfit){{ " AND flaw_status <> 'imbalanced'" if has_flaws }} AS dose_advice, n_unfitted > 0 AS dose_groups_left_out,
    n_no_dose > 0 AS missing_dose, n_no_outcome > 0 AS missing_response
FROM dose_figures
{% endfilter %}

{% filter step("judged_doses") %}
SELECT *, CASE WHEN status NOT IN {{ NO_ESTIMATE }} THEN 1 END AS if_estimated, CASE WHEN NOT has_no_slope THEN if_estimated END AS if_sloped
FROM (
    SELECT *, {{ judgement("dose", of_the_flaws if has_flaws else of_the_fit, "", "_of_dose",
        units="'clusters'" if clustered else "'rows'", n_clusters=n_clusters,
        remedy="CASE WHEN segmented THEN " ~ sentence("use_by") ~ " WHEN " ~ (not is_default) | lower ~ " THEN " ~ sentence("use_default_weights")
            ~ " WHEN coalesce(cause, missed) IS NOT NULL THEN " ~ sentence("add_dose_term", term="coalesce(cause, missed)") ~ " ELSE " ~ sentence("narrow_doses") ~ " END") }}
    FROM dose_reasons
)
{% endfilter %}

{% filter step("dose_response") %}
SELECT *, 'ATE' AS estimand, fitted_mean * if_estimated AS mean, mean_error * if_estimated AS std_error,
    mean - z * std_error AS ci_low, mean + z * std_error AS ci_high,
    fitted_slope * if_sloped AS slope, slope_error * if_sloped AS slope_std_error,
    slope - z * slope_std_error AS slope_ci_low, slope + z * slope_std_error AS slope_ci_high,
    {{ p_value("abs(fitted_slope) / greatest(slope_error, 1e-300)", "if_sloped", "slope_p_value") }},
    CASE WHEN is_checked THEN mean_bias * if_estimated END AS bias
FROM judged_doses
{% endfilter %}
