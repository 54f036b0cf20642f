-- A cap is an order statistic of the weights that can vary: R's quantile of type 3, as in WeightIt's trim().
-- Reads weighted. Gives caps: group_id, population, cap.
{% filter step("caps") %}
SELECT group_id, population, weight AS cap
FROM (
    SELECT group_id, population, h / p_own AS weight, {{ "frequency" if counted else 1 }} AS copies,
        sum(copies) OVER (PARTITION BY group_id, population ORDER BY h / p_own ASC ROWS UNBOUNDED PRECEDING) AS place,
        sum(copies) OVER (PARTITION BY group_id, population) * {{ cap }} AS wanted
    FROM weighted
    WHERE scored AND arm <> focal
)
WHERE greatest(1, round_even(round(wanted, 6), 0)) BETWEEN place - copies + 1 AND place
{% endfilter %}
