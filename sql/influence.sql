-- ipw_influence. ipw_influence is about how much higher the difference in means is with the row than without it.
{% from "parts.sql" import of_arm %}
SELECT record.*, row_weight AS ipw_weight, moved AS ipw_influence, place AS ipw_rank,
    estimand AS ipw_estimand, outcome AS ipw_outcome, treated AS ipw_treated
FROM (
    SELECT record, row_weight, cell_id, arm, moved, row_number() OVER (PARTITION BY cell_id, arm ORDER BY abs(moved) DESC) AS place
    FROM (
        SELECT *, {{ of_arm("own") }} + {{ of_arm("rest") }} - own_0 - rest_0 AS moved
        FROM influence CROSS JOIN (SELECT contrast AS arm FROM contrasts)
    )
)
JOIN cells USING (cell_id)
JOIN contrasts ON contrast = arm
WHERE place <= $top AND focal IN (0, contrast)
ORDER BY cell_group, question_id, contrast, place
