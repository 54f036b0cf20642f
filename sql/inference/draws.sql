-- Each contrast in each replicate. Reads judged and replicates. Gives draws: judged, with replicate and drawn, the
-- effect on the scale asked for, which is NULL where the replicate empties an arm.
{% from "inference/scales.sql" import on_scale %}
{% filter step("draws") %}
SELECT *, centre_treated + shift_treated AS drawn_treated, centre_control + shift_control AS drawn_control,
    {{ on_scale("drawn_treated", "drawn_control", "centre_treated - centre_control + (shift_treated - shift_control)") }} * if_estimated AS drawn
FROM (SELECT * FROM judged CROSS JOIN streams) LEFT JOIN replicates USING (cell_id, contrast, replicate)
{% endfilter %}
