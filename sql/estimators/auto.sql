-- method='auto' is the doubly robust estimator on weights that balance curves only within a tolerance. What the
-- outcome model then corrects is taken as uncertain: the variance gains the square of the estimate's shift from the
-- weighted mean, and the fit's allowance for that model's error at the imbalance that remains.
-- Reads estimates and variances. Gives widened: variances again.
{% if shifted %}
{% filter step("doubts") %}
SELECT cell_id, estimate_arm, shift, shift * shift + coalesce(allowance / pow(per_mean, 2), 0) AS doubt
FROM estimates JOIN outcome_names USING (outcome_id) CROSS JOIN arguments
LEFT JOIN {{ stored("allowances") }} AS allowed
    ON group_id = cell_group AND NOT pooled AND allowed.outcome_model = outcome_names.outcome_model AND model_arm = estimate_arm
{% endfilter %}

{% filter step("widened") %}
SELECT variances.* REPLACE (variance_treated + one.doubt AS variance_treated, variance_control + other.doubt AS variance_control,
    covariance + one.shift * other.shift AS covariance)
FROM variances
JOIN doubts AS one ON one.cell_id = variances.cell_id AND one.estimate_arm = contrast
JOIN doubts AS other ON other.cell_id = variances.cell_id AND other.estimate_arm = 0
{% endfilter %}
{% else %}
{% filter step("widened") %}
SELECT * FROM variances
{% endfilter %}
{% endif %}
