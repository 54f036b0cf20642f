-- The gaps that go with a call's cells. Each holds only if the outcome is still as the fit saw it, which is told by
-- the difference between the arms' plain means.
-- Reads gaps, stored or not. Gives `name`, with the keys named apart, and fitted_difference.
{% from "parts.sql" import in_contrasts, same %}
{% set keys = "population AS bias_population, contrast AS bias_contrast, outcome AS bias_outcome" %}
{% set gaps = stored("gaps") if is_stored else "gaps" %}
{% set figures = "bias_treated, bias_control, cause, unmatched_rule, residual_error" %}

{% if cells == "segments" %}
-- The segments' plain means must add up to those of their group. Reads estimates, arm_sums and outcome_names too.
{% filter step("plain_means") %}
SELECT estimates.population, estimates.cell_group, estimates.segment, lower(outcome) AS outcome, arms.sample_id, estimate_arm, naive,
    sum(naive * plain_1[1]) OVER whole / nullif(sum(plain_1[1]) OVER whole, 0) AS group_mean
FROM estimates JOIN outcome_names USING (outcome_id)
JOIN arm_sums AS arms ON arms.sample_id = outcome_names.sample_id AND arm = estimate_arm AND {{ same("arms", "estimates", ["population", "cell_group"]) }}
WINDOW whole AS (PARTITION BY outcome_id, estimates.population, estimates.cell_group, estimate_arm)
{% endfilter %}
{% endif %}

{% filter step(name) %}
{% if cells == "groups" %}
SELECT {{ keys }}, cell_group AS bias_group, 0 AS bias_segment, {{ figures }},
    sum_treated / weight_treated - sum_control / weight_control AS fitted_difference
FROM {{ gaps }}
{% elif cells == "segments" %}
SELECT {{ keys }}, cell_group AS bias_group, segment AS bias_segment, {{ figures }},
    sum_treated / weight_treated - sum_control / weight_control + from_group AS fitted_difference
FROM gaps JOIN (
    SELECT sample_id, population, cell_group, segment AS its_segment, contrast, outcome,
        avg(CASE WHEN estimate_arm > 0 THEN naive - group_mean END) - avg(CASE estimate_arm WHEN 0 THEN naive - group_mean END) AS from_group
    FROM (SELECT *{{ ", 1 AS contrast" if arms | length == 2 }} FROM plain_means{{ in_contrasts() }}) GROUP BY ALL
) USING (sample_id, population, cell_group, contrast, outcome)
WHERE segment IS NOT DISTINCT FROM its_segment
{% else %}
-- Each group's bias counts by the size of its population.
SELECT {{ keys }}, 0 AS bias_group, 0 AS bias_segment,
    sum(size * bias_treated) / sum(size) AS bias_treated, sum(size * bias_control) / sum(size) AS bias_control,
    max_by(cause, size * abs(gaps.bias_treated - gaps.bias_control)) AS cause, max_by(unmatched_rule, size) AS unmatched_rule,
    sqrt(sum(pow(size * residual_error, 2))) / sum(size) AS residual_error,
    fsum(sum_treated) / sum(weight_treated) - fsum(sum_control) / sum(weight_control) AS fitted_difference
FROM {{ gaps }} AS gaps WHERE {{ applies | lower }} GROUP BY ALL
{% endif %}
{% endfilter %}

{% if name != "biases" %}
-- The doubly robust estimate has already moved from the weighted mean by its shift. Reads estimates too.
{% filter step("biases") %}
SELECT {{ name }}.* REPLACE (bias_treated + one.shift AS bias_treated, bias_control + other.shift AS bias_control)
FROM estimates AS one JOIN estimates AS other ON other.cell_id = one.cell_id AND other.estimate_arm = 0
JOIN outcome_names ON outcome_names.outcome_id = one.outcome_id
JOIN {{ name }} ON bias_outcome = lower(outcome) AND bias_contrast = one.estimate_arm AND bias_population = one.population
    AND bias_group = one.cell_group AND bias_segment IS NOT DISTINCT FROM one.segment
{% endfilter %}
{% endif %}
