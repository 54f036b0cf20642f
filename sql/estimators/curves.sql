-- The rows whose values make up each arm's distribution, for the estimators that read more than its mean.
-- Reads weighted. Gives:
--   curves     one row for each arm of each cell. A cell's arms share their stratum_id
--   on_curves  the rows that have weight, with curve_id and value
{% from "parts.sql" import same %}
{% from "estimators/parts.sql" import cell_id, in_population %}
{% set has_weight = in_population("arm") ~ " AND w > 0" %}

{% filter sums("curves") %}
SELECT *, CAST(row_number() OVER (ORDER BY stratum_id ASC, estimate_arm ASC) AS INTEGER) AS curve_id
FROM (
    SELECT outcome_id, population, cell_group, segment, arm AS estimate_arm, {{ cell_id() }} AS stratum_id,
        sum(w) AS weight_sum, max({{ value }}) AS highest, count(*) - count_if(coalesce(isfinite({{ value }}), false)) AS n_missing
        {%- if value == "duration" %},
        count_if(duration < 0) AS n_negative, count_if(event IS NULL OR event NOT IN (0, 1)) AS n_unclear
        {%- endif %}

    FROM weighted WHERE {{ has_weight }} GROUP BY outcome_id, population, cell_group, segment, arm
)
{% if value == "duration" %}
CROSS JOIN columns_named
QUALIFY CASE
    {% for count, code in [["n_missing", "missing_duration"], ["n_negative", "negative_duration"], ["n_unclear", "unclear_event"]] %}
    WHEN {{ count }} > 0 THEN error({{ sentence(code, rows="sum(" ~ count ~ ") OVER ()") }})
    {% endfor %}
    {% if censored %}
    {% set lost = "(SELECT count(*) FROM units WHERE base_weight > 0 AND observed = 0 AND arm >= 0 AND isfinite(duration + event))" %}
    WHEN {{ lost }} > 0 THEN error({{ sentence("known_duration", rows=lost) }})
    {% endif %}
    ELSE true
END
{% else %}
JOIN outcome_names USING (outcome_id)
QUALIFY CASE WHEN n_missing > 0 THEN error({{ sentence("unusable_outcome_censored" if censored else "unusable_outcome", what="outcome",
    fault="'NULL, NaN or infinite in ' || sum(n_missing) OVER (PARTITION BY outcome_id, population) || ' rows'") }}) ELSE true END
{% endif %}
{% endfilter %}

-- 0 x weight_sum fixes the order of the joins. Without it, the planner may match a row to its time on every curve.
{% filter rows("on_curves") %}
SELECT weighted.*, curve_id, stratum_id, estimate_arm, {{ value }} + 0 * weight_sum AS value
FROM weighted JOIN curves ON arm = estimate_arm AND {{ same("weighted", "curves", ["outcome_id", "population", "cell_group"]) }}
WHERE scored AND w > 0
{% endfilter %}
