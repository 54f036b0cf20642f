-- The verdict on each row of a roll-out's result: that of its worst cell, and the test of earlier periods.
-- Small cohorts often look uneven by chance, so they decide only where together they are much of the row.
-- Reads cells and pretests. Gives aggregate_verdicts, as diagnostics/verdicts.sql describes verdicts.
{% from "parts.sql" import same %}
{% macro cohorts(test) %}list_aggregate(list_sort(list(DISTINCT cohort) FILTER ({{ test }}), 'ASC')[:5], 'string_agg', ', '){% endmacro %}

-- A unit counts once, however many of its periods a row has.
{% filter step("row_figures") %}
SELECT cell_id, bool_or(is_usable) AS has_estimate, sum(target_size) FILTER (is_usable) AS row_size,
    max(max_abs_smd) FILTER (is_usable) AS row_smd,
    {% for name in ["n_treated", "ess_treated", "n_excluded"] %}
    sum({{ name }}) FILTER (in_cohort = 1 AND is_counted) AS row_{{ name }},
    {% endfor %}
    {% for name in ["n_control", "ess_control", "n_from_start", "n_uncompared"] %}
    sum({{ name }}) FILTER (in_group = 1{{ " AND is_counted" if "control" in name }}) AS row_{{ name }},
    {% endfor %}
    coalesce(sum(n_treated) FILTER (NOT is_usable) / CAST(sum(n_treated) AS DOUBLE), 0) AS share_left_out,
    {{ cohorts("NOT is_usable AND n_treated > 0") }} AS cohorts_left_out, {{ cohorts("is_doubtful") }} AS doubtful_cohorts,
    sum(target_size) FILTER (is_usable AND least(n_clusters_treated, n_clusters_control) < {{ MIN_ARM_ROWS }}) / row_size AS share_in_few_clusters,
    CASE WHEN sum(target_size) FILTER (is_usable AND missed IS NOT NULL) >= {{ MIN_MISFIT_SHARE }} * row_size
        THEN max_by(missed, (target_size, missed)) FILTER (is_usable) END AS row_missed,
    coalesce(sum(target_size) FILTER (is_doubtful) >= {{ MIN_DECIDING_SHARE }} * row_size
        OR max(n_treated) FILTER (is_doubtful) >= {{ MIN_DECIDING_UNITS }}, false) AS doubts_decide
FROM (
    SELECT *, is_usable AND prior_status NOT IN ('ok', 'unadjusted') AS is_doubtful,
        is_usable OR NOT bool_or(is_usable) OVER (PARTITION BY cell_id) AS is_counted,
        row_number() OVER (PARTITION BY cell_id, own_whole, cohort ORDER BY is_usable DESC, n_treated DESC, period ASC) AS in_cohort,
        row_number() OVER (PARTITION BY cell_id, own_whole ORDER BY is_usable DESC, n_control DESC, group_id ASC, period ASC) AS in_group
    FROM cells WHERE is_shown
)
GROUP BY cell_id
{% endfilter %}

{% filter step("rollout_reasons") %}
SELECT cells.* EXCLUDE (prior_reasons, prior_status, prior_message) REPLACE (row_id AS cell_group, row_size AS target_size,
        CAST(row_n_treated AS BIGINT) AS n_treated, CAST(row_n_control AS BIGINT) AS n_control,
        CAST(row_n_excluded + row_n_from_start AS BIGINT) AS n_excluded, row_smd AS max_abs_smd,
        row_ess_treated AS ess_treated, row_ess_control AS ess_control,
        CASE WHEN doubts_decide THEN remedy END AS remedy),
    prior_reasons AS cell_reasons, prior_status AS cell_status, pretrend_p_value,
    CASE WHEN prior_message <> '' THEN concat(CASE WHEN cohort IS NOT NULL AND prior_reasons <> ['unadjusted'] THEN {{ sentence("in_cell", time='"time"') }} END, prior_message) END AS cell_message,
    share_left_out, cohorts_left_out, doubtful_cohorts, row_n_from_start, row_n_uncompared, row_missed,
    pretrend_p_value < {{ PRETREND_P_VALUE }} AS diverging_trends, row_missed IS NOT NULL AS misfit_in_cohorts,
    {{ clustered | lower }} AND share_in_few_clusters >= {{ MIN_DECIDING_SHARE }} AS cohort_in_few_clusters,
    share_left_out > {{ MAX_SHARE_WITHOUT_COUNTERPART }} AS many_cells_left_out,
    share_left_out > 0 AND NOT many_cells_left_out AS cells_left_out,
    doubtful_cohorts IS NOT NULL AND NOT doubts_decide AS small_cohorts_in_doubt,
    row_n_from_start > 0 AS treated_from_start, row_n_uncompared > 0 AS without_comparison,
    pretrend_p_value IS NULL AS trends_untested, {{ panel.is_uneven | lower }} AS uneven_periods
FROM cells JOIN row_figures USING (cell_id) LEFT JOIN pretests ON {{ same("pretests", "cells", ["outcome_id", "whole"]) }}
QUALIFY row_number() OVER (
    PARTITION BY cell_id
    ORDER BY is_usable DESC, list_position({{ statuses }}, prior_status) * CASE WHEN doubts_decide THEN -1 ELSE 1 END ASC,
        cells.n_treated DESC, group_id ASC, period ASC
) = 1
{% endfilter %}

{% filter sums("aggregate_verdicts") %}
SELECT *, {{ judgement("rollout", ["cell_reasons", "cell_status", "cell_message"], "prior_") }}
FROM rollout_reasons
{% endfilter %}
