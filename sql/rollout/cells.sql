-- Which cells make up each row of the result. A cell is one cohort in one period. Those before the treatment are
-- estimated even where they are not shown, for the test of earlier periods.
-- Reads aggregation and verdicts. Gives cells: each cell's verdict, for each outcome and segment, with
--   change_id   the outcome_id of its rows in `compared`
--   row_id      its row of the result, which takes the place of cell_group; cell_id is that row's estimate
--   whole       the user's group
{% filter step("graded") %}
SELECT * REPLACE (CASE WHEN pooled THEN 0 ELSE whole END AS whole), whole AS own_whole,
    is_after OR grain IN ('event_time', 'cell') AS is_shown,
    CASE WHEN grain IN ('event_time', 'cell') OR NOT is_after THEN event_time END AS row_event_time,
    CASE WHEN grain IN ('cohort', 'cell') THEN cohort END AS row_cohort,
    CASE WHEN grain = 'cell' OR grain = 'time' AND is_after THEN "time" END AS row_time
FROM {{ stored("cells") }} CROSS JOIN aggregation CROSS JOIN (SELECT pooled FROM arguments)
WHERE is_shown OR is_before
{% endfilter %}

{% filter sums("cells") %}
SELECT verdicts.*, listed.*, outcome_id, outcome_model, (outcome_id - 1) * {{ panel.periods }} + place AS change_id,
    dense_rank() OVER (ORDER BY outcome_id ASC NULLS LAST, row_id ASC NULLS LAST, segment ASC NULLS LAST) AS cell_id, prior_status NOT IN {{ NO_ESTIMATE }} AS is_usable
FROM (
    SELECT * EXCLUDE (pooled), CASE WHEN grain = 'all' AND is_after THEN whole
        ELSE {{ MAX_GROUPS }} + dense_rank() OVER (ORDER BY whole ASC NULLS LAST, row_cohort ASC NULLS LAST, row_event_time ASC NULLS LAST, row_time ASC NULLS LAST) END AS row_id
    FROM graded
) AS listed
CROSS JOIN (SELECT outcome_id, outcome_model FROM outcome_names)
JOIN verdicts ON verdicts.cell_group = listed.group_id
    AND sample_id = CASE WHEN drops THEN (outcome_id - 1) * {{ panel.periods }} + place ELSE 1 END
{% endfilter %}
