-- ipw_quantiles. An arm's true quantile is the value at which F reaches the share asked for, plus u of F's standard
-- errors (Woodruff 1952). The two arms' u are normal, with correlation rho. The interval holds every difference that
-- some pair of u within distance z gives (Su and Wei 1993). No density enters, so ties and zeros need no special care.
-- Reads compared and distributions. Gives quantile_effects.
{% from "results/parts.sql" import judged %}

-- An arm whose outcome never varies shows no variance, and gets that of a weighted share.
{% filter sums("share_errors") %}
SELECT *,
    {% for side in ["treated", "control"] %}
    sqrt(CASE WHEN variance_{{ side }} > 0 THEN variance_{{ side }} ELSE quantile * (1 - quantile) / ess_{{ side }} END) AS error_{{ side }},
    {% endfor %}
    greatest(-0.999, least(covariance / (error_treated * error_control), 0.999)) AS rho, greatest(z, 8) AS reach
FROM compared
{% endfilter %}

-- The values near each quantile, each with the range of u that gives it. With direction -1 all is mirrored, so that
-- the search for the lowest difference finds the highest.
{% for side, arm in [["treated", "one"], ["control", "other"]] %}
{% filter sums("near_" ~ side) %}
SELECT cell_id, contrast, direction, z, rho, direction * distributions.value AS value, -direction * distributions.value AS mirrored,
    least(direction * (below - quantile), direction * (reached - quantile)) / error_{{ side }} AS u_low,
    greatest(direction * (below - quantile), direction * (reached - quantile)) / error_{{ side }} AS u_high
FROM distributions
JOIN share_errors ON {{ arm }}.curve_id = distributions.curve_id
    AND reached >= quantile - reach * error_{{ side }} AND below <= quantile + reach * error_{{ side }}
CROSS JOIN (VALUES (1), (-1)) AS directions (direction)
{% endfilter %}
{% endfor %}

-- The pairs of u are searched along rays, on which the treated arm's falls and the control's rises. Where the values
-- are close together, more than a few rays would only find their noise, and widen the interval for nothing.
{% filter sums("rays") %}
SELECT cell_id, contrast, ray, cos(acos(-rho) * ray / steps) AS fall, cos(acos(-rho) * (1 - ray / steps)) AS rise
FROM (
    SELECT cell_id, contrast, rho, CASE WHEN max(u_high - u_low) > {{ WIDE_JUMP }} THEN 32e0 ELSE 4e0 END AS steps,
        unnest(range(CAST(steps AS BIGINT) + 1)) AS ray
    FROM (SELECT * FROM near_treated UNION ALL SELECT * FROM near_control)
    WHERE u_low <= z AND u_high >= -z
    GROUP BY cell_id, contrast, rho
)
{% endfilter %}

{% filter step("lowest_differences") %}
SELECT cell_id, contrast, direction, min(lowest_treated - highest_control) AS lowest
FROM (
    SELECT cell_id, contrast, direction, ray, min(value) AS lowest_treated
    FROM near_treated JOIN rays USING (cell_id, contrast) WHERE u_high >= -z * fall GROUP BY ALL
)
JOIN (
    SELECT cell_id, contrast, direction, ray, max(value) AS highest_control
    FROM near_control JOIN rays USING (cell_id, contrast) WHERE u_low <= z * rise GROUP BY ALL
) USING (cell_id, contrast, direction, ray)
GROUP BY ALL
{% endfilter %}

-- For the p-value: how far along a ray the treated quantile first is not above the control's.
{% filter step("null_distances") %}
SELECT cell_id, contrast, direction, min(radius) AS nearest
FROM (
    SELECT cell_id, contrast, direction, fall, rise, -one.u_high AS to_fall, other.u_low AS to_rise,
        greatest(CASE WHEN fall > 0 THEN to_fall / fall END, CASE WHEN rise > 0 THEN to_rise / rise END, 0) AS radius
    FROM near_treated AS one
    ASOF JOIN near_control AS other USING (cell_id, contrast, direction, mirrored)
    JOIN rays USING (cell_id, contrast)
)
WHERE (fall > 0 OR radius * fall >= to_fall) AND (rise > 0 OR radius * rise >= to_rise)
GROUP BY ALL
{% endfilter %}

{% filter step("quantile_reasons") %}
SELECT *, least(quantile, 1 - quantile) AS tail, tail * least(ess_treated, ess_control) AS effective_tail,
    tail < z * greatest(error_treated, error_control) AS unbounded_quantile,
    NOT unbounded_quantile AND effective_tail < {{ MIN_EFFECTIVE_ROWS }} AS thin_quantile,
    NOT unbounded_quantile AND low = high AS tied_quantile, least(nearest, reach) AS distance
FROM share_errors LEFT JOIN (
    SELECT cell_id, contrast, max(lowest) FILTER (direction = 1) AS low, 0 - max(lowest) FILTER (direction = -1) AS high,
        max(coalesce(nearest, 40)) AS nearest
    FROM lowest_differences LEFT JOIN null_distances USING (cell_id, contrast, direction)
    GROUP BY ALL
) USING (cell_id, contrast)
{% endfilter %}

{{ judged("judged_quantiles", "quantile_reasons", "quantile", "unbounded_quantile") }}

{% filter step("quantile_effects") %}
SELECT *, effect * if_estimated AS estimate, low * if_bounded AS ci_low, high * if_bounded AS ci_high, (ci_high - ci_low) / (2 * z) AS std_error,
    one.estimate * if_estimated AS quantile_treated, other.estimate * if_estimated AS quantile_control
FROM judged_quantiles
{% endfilter %}
