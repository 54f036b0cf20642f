-- ipw_model. Coefficients are on the covariates' own scale. A category's reference level has no row.
{% from "parts.sql" import join_groups %}
SELECT {% for name in by %}by_{{ loop.index0 }} AS {{ name }}, {% endfor %}

    concat(covariate, ' = ' || level) AS term, covariate, level, nullif(coefficient, CAST('nan' AS DOUBLE)) AS coefficient,
    nullif(std_error, CAST('nan' AS DOUBLE)) AS std_error, note, model, arm
FROM (SELECT *, group_id AS cell_group FROM {{ stored.coefficients }}) AS coefficients
JOIN (SELECT term AS term_id, position, covariate, level FROM {{ stored.terms }}) USING (term_id)
{{ join_groups() }}
WHERE (SELECT ok FROM guard)
ORDER BY cell_group, model_id, block, position, term_id
