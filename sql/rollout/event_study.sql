-- ipw_event_study. The band holds every row's true value at once, as often as one interval holds its own.
-- Reads effects, aggregate_verdicts and bands. Gives event_study.
{% from "parts.sql" import same %}

{% filter sums("banded") %}
SELECT effects.* REPLACE (listed.whole AS cell_group), row_event_time AS event_time, row_cohort AS cohort, row_time AS "time",
    grain, base_time, pretrend_p_value, greatest(band_z / single_z, 1) AS widening,
    estimate - (estimate - ci_low) * widening AS band_low, estimate + (ci_high - estimate) * widening AS band_high
FROM effects CROSS JOIN (SELECT normal_z AS single_z FROM critical)
JOIN aggregate_verdicts AS listed ON {{ same("listed", "effects", ["outcome_id", "cell_group"]) }}
LEFT JOIN bands ON {{ same("bands", "listed", ["outcome_id", "whole"]) }}
{% endfilter %}

{% filter step("event_study") %}
SELECT * FROM banded
{% if panel.base_event_time %}
UNION ALL BY NAME
SELECT cell_group, segment, outcome_id, estimand, outcome, treated, control, se_method, pretrend_p_value, cohort,
    {{ panel.base_event_time }} AS event_time, max(CASE grain WHEN 'cell' THEN base_time END) AS "time", 0e0 AS estimate,
    max(n_treated) AS n_treated, max(n_control) AS n_control,
    min_by(status, list_position({{ statuses }}, status)) AS status,
    ['base_period'] AS reasons, {{ sentence("base_period") }} AS message
FROM banded WHERE grain IN ('event_time', 'cell') AND banded.estimate IS NOT NULL
GROUP BY ALL
{% endif %}
{% endfilter %}
