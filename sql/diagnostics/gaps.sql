-- The bias that the remaining imbalance causes. A prognostic score m(x) is one arm's regression of the outcome on the
-- terms and on curves, products and rules in them (Hansen 2008). That arm's mean is off by its weighted mean of m less
-- the population's mean of m (Stuart, Lee and Leacy 2013), which is a sum over terms of slope x imbalance.
-- Reads arm_sums, long_sums and contrast_names. Gives gaps, for each of the fit's outcomes, cell and contrast:
--   bias_treated, bias_control, and cause, which names what adds most to their difference
--   residual_error      the standard error that would be left if m were subtracted from the outcome
--   unmatched_rule      a targeting rule whose rows are in the population, and all but absent from an arm
--   the outcome's sums in each arm when the fit saw it, and the population's size
{% from "parts.sql" import by_contrast, swapped %}
{% set cell = "sample_id, population, cell_group, segment" %}
{% set prognoses = "FROM " ~ stored("prognoses") ~ ("" if is_stored else " WHERE outcome IN (SELECT lower(outcome) FROM outcome_names)") %}
{% if other_control is defined %}
{% set prognoses = "SELECT * REPLACE (" ~ swapped("model_arm") ~ " AS model_arm) FROM (" ~ prognoses ~ ") CROSS JOIN other_control" %}
{% endif %}

-- The ATO and ATM are for whoever the weights pick, so there the population is the weighted arms together.
{% filter step("arm_shares") %}
SELECT *, estimand IN ('ATO', 'ATM') AS is_tilted, 1 / nullif(weighted_1[1], 0) AS of_arm,
    CASE WHEN is_tilted THEN of_arm / {{ arms | length }}e0 ELSE 0 END AS weighted_part,
    CASE WHEN NOT is_tilted AND target_sum > 0 THEN 1 / sum(target_sum) OVER (PARTITION BY {{ cell }}) ELSE 0 END AS plain_part{{ ",\n    sum(target_sum) OVER (PARTITION BY " ~ cell ~ ") AS outside_size" if transported }}
FROM arm_sums JOIN (SELECT DISTINCT population, estimand, focal FROM contrast_names) USING (population)
WHERE {{ "population >= 0" if transported else "arm >= 0" }}
{% endfilter %}

{% filter step("term_means") %}
SELECT {{ cell }}, arm, term, weighted * of_arm AS arm_mean, weighted * weighted_part + plain * plain_part AS population_part
FROM (
    SELECT {{ cell }}, arm, of_arm, weighted_part, plain_part,
        {% if curves %}
        unnest(range({{ dense_terms | length + 1 }}) || range({{ first_curve }}, {{ first_curve + curves | length }})) AS term,
        unnest(plain_1 || plain_curves) AS plain, unnest(weighted_1 || weighted_curves) AS weighted
        {% else %}
        unnest(range({{ dense_terms | length + 1 }})) AS term, unnest(plain_1) AS plain, unnest(weighted_1) AS weighted
        {% endif %}
    FROM arm_shares
    {% if large_categories %}
    UNION ALL
    SELECT {{ cell }}, arm, of_arm, weighted_part, plain_part, term, long.plain_1, long.weighted_1
    FROM long_sums AS long
    JOIN (SELECT * EXCLUDE (segment, plain_1, weighted_1), segment AS its_segment FROM arm_shares) USING (sample_id, population, cell_group, arm)
    WHERE term < {{ first_curve }} AND segment IS NOT DISTINCT FROM its_segment
    {% endif %}
)
{% endfilter %}

{% filter step("term_gaps") %}
SELECT {{ cell }}, outcome, model_arm, role, cause,
    sum(slopes[term + 1] * (CASE arm WHEN model_arm THEN arm_mean ELSE 0 END - population_part)) AS gap,
    role = 'rule' AND sum(CASE arm WHEN model_arm THEN arm_mean ELSE 0 END) < {{ MIN_MATCHED_SHARE }} * sum(population_part) AS is_unmatched
FROM (SELECT *, cell_group AS group_id FROM term_means) JOIN {{ stored("causes") }} USING (group_id, term) JOIN ({{ prognoses }}) USING (group_id)
GROUP BY {{ cell }}, outcome, model_arm, role, cause
{% endfilter %}

{% filter step("gaps") %}
SELECT {{ cell }}, contrast, outcome,
    sum(gap_treated) AS bias_treated, sum(gap_control) AS bias_control, any_value(unmatched_rule ORDER BY cause ASC) AS unmatched_rule,
    CASE WHEN sum(gap_treated - gap_control) > 0 THEN max_by(cause, gap_treated - gap_control) ELSE min_by(cause, gap_treated - gap_control) END AS cause,
    sqrt(sum(variance)) AS residual_error, max(size) AS size
    {%- for name in ["sum_treated", "sum_control", "weight_treated", "weight_control"] %}, max({{ name }}) AS {{ name }}{% endfor %}

FROM (
    SELECT {{ cell }}, contrast, outcome, cause, max(CASE WHEN is_unmatched THEN cause END) AS unmatched_rule,
        sum(CASE model_arm WHEN 0 THEN 0 ELSE gap END) AS gap_treated, sum(CASE model_arm WHEN 0 THEN gap ELSE 0 END) AS gap_control
    FROM {{ by_contrast("term_gaps", "model_arm") }}
    GROUP BY ALL
    UNION ALL BY NAME
    SELECT {{ cell }}, contrast, outcome, 0e0 AS gap_treated, 0e0 AS gap_control, {{ "max(outside_size)" if transported else "sum(target_sum)" }} AS size,
        {% for side, test in [["treated", "arm > 0"], ["control", "arm = 0"]] %}
        max(CASE WHEN {{ test }} THEN outcome_sum END) AS sum_{{ side }}, max(CASE WHEN {{ test }} THEN outcome_weight END) AS weight_{{ side }},
        {% endfor %}
        sum(pow(CASE WHEN is_tilted OR arm = focal THEN plain_noise ELSE weighted_noise END * of_arm, 2) * weighted_squares) AS variance
    FROM {{ by_contrast("arm_shares", "arm") }} JOIN ({{ prognoses }}) ON group_id = cell_group AND model_arm = arm
    GROUP BY ALL
)
GROUP BY ALL
{% endfilter %}
