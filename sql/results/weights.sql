-- ipw_weights. The weight includes the sampling weight, and is NULL for a row that has no score.
-- Reads weighted. Gives row_weights.
{% filter rows("row_weights") %}
SELECT record, CASE WHEN scored THEN w END AS ipw_weight FROM weighted
{% endfilter %}
