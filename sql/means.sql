-- ipw_means. With three arms or more, the ATT has one population for each treated arm.
{% from "parts.sql" import cell_columns, join_groups %}
, sides AS (
    SELECT *
        {% for name in ["mean", "variance", "n", "ess"] %}
        , CASE WHEN is_treated THEN {{ name }}_treated ELSE {{ name }}_control END AS arm_{{ name }}
        {% endfor %}
    FROM results CROSS JOIN (VALUES (false), (true)) AS listed (is_treated)
    WHERE is_treated OR contrast IN (1, focal)
)
SELECT {{ cell_columns() }}
    estimand,
    outcome,
    CASE WHEN is_treated THEN treated ELSE control END AS arm,
    is_treated,
    arm_mean * if_estimated AS mean,
    sqrt(arm_variance) * if_bounded AS std_error,
    (arm_mean - z * sqrt(arm_variance)) * if_bounded AS ci_low,
    (arm_mean + z * sqrt(arm_variance)) * if_bounded AS ci_high,
    arm_n AS n,
    arm_ess AS ess,
    CASE estimand WHEN 'ATT' THEN treated WHEN 'ATU' THEN control END AS population,
    status,
    '$se_method' AS se_method,
    message
FROM sides
{{ join_groups() }}
ORDER BY cell_group, cell_segment, question_id % 1000, question_id, is_treated, contrast
