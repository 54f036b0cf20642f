-- Each contrast in each replicate, on the scale asked for; NULL where the replicate empties an arm.
{% from "parts.sql" import of_arm, on_scale %}
SELECT *, {{ on_scale("drawn_treated", "drawn_control", "drawn_difference") }} * if_estimated AS drawn
FROM (
    SELECT *, centre_treated + {{ of_arm("shift") }} AS drawn_treated, centre_control + shift_0 AS drawn_control,
        centre_treated - centre_control + ({{ of_arm("shift") }} - shift_0) AS drawn_difference
    FROM (SELECT *, contrast AS arm FROM results)
    CROSS JOIN (SELECT CAST(unnest(range(1, $replicates + 1)) AS INTEGER) AS replicate)
    LEFT JOIN replicates USING (cell_id, replicate)
)
