-- ipw_model. Coefficients are on the covariates' own scale. A category's reference level has no row. For
-- method='auto' the rows are its terms, each with how it is held.
-- Gives model_terms.
{% filter step("model_terms") %}
SELECT group_id AS cell_group, model_id, block, position, term_id, concat(covariate, ' = ' || level) AS term, covariate, level,
    nullif(coefficient, CAST('nan' AS DOUBLE)) AS coefficient, nullif(std_error, CAST('nan' AS DOUBLE)) AS std_error, note, model, arm
FROM {{ stored("coefficients") }}
JOIN (SELECT term AS term_id, position, covariate, level FROM {{ stored("terms") }}) USING (term_id)
CROSS JOIN guard WHERE _ipw_is_fresh
{% if auto %}
UNION ALL BY NAME
SELECT group_id AS cell_group, position, term, note, 'auto' AS model FROM {{ stored("additions") }} CROSS JOIN guard WHERE _ipw_is_fresh
{% endif %}
{% endfilter %}
