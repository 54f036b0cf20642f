-- ipw_weights. The weight includes the sampling weight, and is NULL for a row that has no score.
{% from "parts.sql" import weighted, weight %}
SELECT record.*, CASE WHEN scored THEN {{ weight() }} END AS ipw_weight
FROM ({{ weighted("weightings", everyone=true) }})
