-- ipw_means. With three arms or more, the ATT has one population for each treated arm.
-- Reads judged. Gives arm_means.
{% filter step("arm_means") %}
SELECT * EXCLUDE (population), population AS population_id,
    {% for name in ["mean", "variance", "n", "ess"] %}
    CASE WHEN is_treated THEN {{ name }}_treated ELSE {{ name }}_control END AS arm_{{ name }},
    {% endfor %}
    CASE WHEN is_treated THEN treated ELSE control END AS arm,
    arm_mean * if_estimated AS mean, sqrt(arm_variance) * if_bounded AS std_error,
    arm_mean - z * std_error AS ci_low, arm_mean + z * std_error AS ci_high, arm_n AS n, arm_ess AS ess,
    CASE estimand WHEN 'ATT' THEN treated WHEN 'ATU' THEN control END AS population
FROM judged CROSS JOIN (VALUES (false), (true)) AS sides (is_treated)
WHERE is_treated OR contrast IN (1, focal)
{% endfilter %}
