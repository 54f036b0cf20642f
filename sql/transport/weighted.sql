-- Inverse odds weights carry a trial's effect to the rows outside it (Westreich and others 2017; Dahabreh and others
-- 2020). With s the chance of being in the trial, the trial model's factor is (1 - s) / s, so a row of the trial weighs
--
--     (1 - s) / s  x  1 / p_own
--
-- The rows outside are arm -1. They weigh nothing, and are the population.
-- Reads in_arms, which is weighted.sql's step. Gives weighted.
{% filter rows("weighted") %}
SELECT * REPLACE (
    {% if censored %}
    CASE WHEN arm < 0 THEN 1 ELSE observed END AS observed, CASE WHEN arm < 0 THEN 1 ELSE p_observed END AS p_observed,
    {% endif %}
    (1 - p_trial) / p_trial AS h, CASE WHEN arm < 0 THEN 0 ELSE w END AS w, base_weight * (1 - in_trial) AS target
)
FROM in_arms
{% endfilter %}

-- The two populations compare as the arms of an ATT do: the rows outside stand for the treated, and the whole trial,
-- weighted by its odds, for the controls. So the usual steps judge their overlap and balance.
{% filter rows("populations") %}
SELECT * REPLACE (
    {{ TRIAL_POPULATION }} AS population, 1 AS focal, CAST(arm < 0 AS INTEGER) AS arm, p_trial IS NOT NULL AS scored,
    1 - p_trial AS score, p_trial AS fitted_0{% for a in arms[1:] %}, 1 - p_trial AS fitted_{{ a }}{% endfor %},
    {% if censored %}
    1 AS observed, 1e0 AS p_observed,
    {% endif %}
    1 - p_trial AS h, CASE WHEN arm < 0 THEN base_weight ELSE base_weight * h END AS w
)
FROM weighted
{% endfilter %}

{% filter rows("arms_and_populations") %}
SELECT * FROM weighted UNION ALL SELECT * FROM populations
{% endfilter %}
