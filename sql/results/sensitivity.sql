-- ipw_sensitivity. Under the marginal sensitivity model (Tan 2006; Zhao, Small and Bhattacharya 2019), a hidden
-- confounder multiplies each row's odds of its own arm by up to gamma either way. A mean is then highest when every
-- outcome above some cut gets the largest weight and the others the smallest, so trying each cut gives the bounds.
-- Reads influence and judged. Gives sensitivity.
{% macro bounds(gammas) %}
SELECT cell_id, contrast, gamma,
    min(effect) + sum(CASE arm WHEN 0 THEN -highest ELSE lowest END) AS bound_low,
    min(effect) + sum(CASE arm WHEN 0 THEN -lowest ELSE highest END) AS bound_high
FROM (
    SELECT cell_id, contrast, arm, gamma, min(effect) AS effect,
        greatest(0, max((fixed_sum + below_sum / gamma + above_sum * gamma) / (fixed + below / gamma + above * gamma))) AS highest,
        least(0, min((fixed_sum + below_sum * gamma + above_sum / gamma) / (fixed + below * gamma + above / gamma))) AS lowest
    FROM cuts JOIN {{ gammas }} USING (cell_id)
    WHERE arm IN (0, contrast)
    GROUP BY ALL
)
GROUP BY ALL
{% endmacro %}
{% macro e_value(ratio) %}{{ ratio }} + sqrt({{ ratio }} * ({{ ratio }} - 1)){% endmacro %}

-- Cuts 0.3% apart in distance from the mean spare a sort of the rows, and move a bound by about a millionth.
{% filter sums("binned") %}
SELECT cell_id, arm, sign(residual) * floor(256 * (1100 + log2(greatest(abs(residual), 1e-300)))) AS place,
    sum(w - free) AS fixed, sum((w - free) * residual) AS fixed_sum, sum(free) AS free, sum(free * residual) AS free_sum,
    max(estimate) AS centre, sum(base_weight) AS size, sum(base_weight * (y - estimate)) AS y_1,
    sum(base_weight * (y - estimate) * (y - estimate)) AS y_2, bool_and(y IN (0, 1)) AS is_binary
FROM (
    -- The part of a weight that stands for the row itself cannot be wrong.
    SELECT *, greatest(w - target{% for factor in factors %} * ({{ factor }}){% endfor %}, 0) AS free, phi_weight / mass AS residual
    FROM influence
    WHERE mass > 0
)
GROUP BY ALL
{% endfilter %}

{% filter sums("cuts") %}
SELECT cell_id, arm, sum(fixed) OVER whole AS fixed, sum(fixed_sum) OVER whole AS fixed_sum,
    sum(free) OVER so_far AS below, sum(free_sum) OVER so_far AS below_sum,
    greatest(sum(free) OVER whole - sum(free) OVER so_far, 0) AS above,
    sum(free_sum) OVER whole - sum(free_sum) OVER so_far AS above_sum
FROM binned
WINDOW whole AS (PARTITION BY cell_id, arm), so_far AS (PARTITION BY cell_id, arm ORDER BY place ASC)
{% endfilter %}

{% filter sums("searched") %}
SELECT cell_id, contrast, effect FROM judged WHERE if_estimated = 1
{% endfilter %}

-- Where a bound reaches zero: first to within a factor of 1.25, up to 108, then to within 1.4%, then along a line.
{% filter step("coarse") %}
SELECT cell_id, contrast, min(gamma) AS reached
FROM ({{ bounds("(SELECT *, pow(1.25e0, k) AS gamma FROM searched CROSS JOIN range(1, 22) AS steps (k))") }})
WHERE bound_low <= 0 AND bound_high >= 0
GROUP BY ALL
{% endfilter %}

{% filter step("vanishing") %}
SELECT cell_id, contrast,
    min(CASE WHEN margin <= 0 THEN gamma - coalesce(margin * (gamma - last_gamma) / nullif(margin - last_margin, 0), 0) END) AS gamma_to_vanish
FROM (
    SELECT *, lag(gamma) OVER in_order AS last_gamma, lag(margin) OVER in_order AS last_margin
    FROM (
        SELECT *, greatest(bound_low, -bound_high) AS margin
        FROM ({{ bounds("(SELECT *, reached / pow(1.25e0, k / 16e0) AS gamma FROM searched JOIN coarse USING (cell_id, contrast) CROSS JOIN range(17) AS steps (k))") }})
    )
    WINDOW in_order AS (PARTITION BY cell_id, contrast ORDER BY gamma ASC)
)
WHERE last_margin IS NULL OR last_margin > 0
GROUP BY ALL
{% endfilter %}

{% filter step("gammas") %}
SELECT DISTINCT unnest(gammas) AS gamma FROM arguments
{% endfilter %}

{% filter step("outcome_spreads") %}
SELECT cell_id, bool_and(is_binary) AS is_binary,
    nullif(sqrt(greatest(0, sum(y_2 + 2 * shift * y_1 + shift * shift * size) / sum(size) - pow(sum(y_1 + shift * size) / sum(size), 2))), 0) AS sd
FROM (SELECT *, centre - min(centre) OVER (PARTITION BY cell_id) AS shift FROM binned)
GROUP BY ALL
{% endfilter %}

-- The E-value (VanderWeele and Ding 2017) needs a risk ratio. For an outcome that is not 0 or 1, that is about
-- exp(0.91 x the effect in standard deviations).
{% filter step("sensitivity") %}
SELECT *, effect * if_estimated AS estimate,
    CASE WHEN NOT is_binary THEN 0.91 * abs(effect) / sd WHEN log_ratio_error IS NOT NULL THEN abs(ln(mean_treated / mean_control)) END * if_estimated AS log_ratio,
    CASE WHEN is_binary THEN log_ratio_error ELSE 0.91 * effect_error / sd END * z * if_bounded AS log_margin,
    {{ e_value("exp(log_ratio)") }} AS e_value,
    ({{ e_value("exp(greatest(log_ratio - log_margin, 0))") }}) * (1 + 0 * log_margin) AS e_value_ci
FROM (SELECT * FROM judged CROSS JOIN gammas)
LEFT JOIN outcome_spreads USING (cell_id)
LEFT JOIN ({{ bounds("(SELECT * FROM searched CROSS JOIN gammas)") }}) USING (cell_id, contrast, gamma)
LEFT JOIN vanishing USING (cell_id, contrast)
{% endfilter %}
