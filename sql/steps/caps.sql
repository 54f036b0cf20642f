-- The cap is an order statistic of the weights that can vary: R's quantile of type 3, as in WeightIt.
{% from "parts.sql" import weighted %}
SELECT group_id AS cap_group, estimand AS cap_estimand, focal AS cap_focal, weight AS cap
FROM (
    SELECT group_id, estimand, focal, weight,
        row_number() OVER (PARTITION BY group_id, weighting_id ORDER BY weight) AS place,
        count(*) OVER (PARTITION BY group_id, weighting_id) * {{ capped }} AS wanted
    FROM (SELECT *, {{ uncapped_weight }} AS weight FROM ({{ weighted("weightings") }}) WHERE {{ may_cap }} > 0)
)
WHERE place = greatest(1, round_even(round(wanted, 6), 0))
