-- ipw_bootstrap. A replicate that empties an arm has a NULL estimate.
{% from "parts.sql" import cell_columns, join_groups, of_arm, on_scale, from_scale %}
, shifted AS (
    SELECT *, centre_treated + {{ of_arm("shift") }} AS drawn_treated, centre_control + shift_0 AS drawn_control,
        centre_treated - centre_control + ({{ of_arm("shift") }} - shift_0) AS drawn_difference
    FROM (SELECT *, contrast AS arm FROM results)
    CROSS JOIN (SELECT CAST(unnest(range(1, $replicates + 1)) AS INTEGER) AS replicate)
    LEFT JOIN replicates USING (cell_id, replicate)
),
scaled AS (
    SELECT *, {{ on_scale("drawn_treated", "drawn_control", "drawn_difference") }} * if_estimated AS drawn FROM shifted
)
SELECT {{ cell_columns() }}
    replicate, {{ from_scale("drawn") }} AS estimate, estimand, outcome, treated, control
FROM scaled
{{ join_groups() }}
ORDER BY cell_group, cell_segment, question_id, contrast, replicate
