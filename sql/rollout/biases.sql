-- A roll-out has no prognostic score: the earlier periods and each model's score test stand in for the bias check.
-- Reads estimates. Gives biases, as diagnostics/biases.sql does, with no figures.
{% filter step("biases") %}
SELECT population AS bias_population, 1 AS bias_contrast, lower(outcome) AS bias_outcome, cell_group AS bias_group,
    segment AS bias_segment, sum(CASE estimate_arm WHEN 0 THEN -naive ELSE naive END) AS fitted_difference,
    {% for name in ["bias_treated", "bias_control", "residual_error"] %}CAST(NULL AS DOUBLE) AS {{ name }}, {% endfor %}

    CAST(NULL AS VARCHAR) AS cause, CAST(NULL AS VARCHAR) AS unmatched_rule
FROM estimates JOIN outcome_names USING (outcome_id)
GROUP BY population, outcome, cell_group, segment
{% endfilter %}
