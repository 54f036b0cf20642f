-- Recency, frequency and value before the cutoff, and the outcomes on both sides of the start.
-- Reads event_rows, windows and members. Gives the cohort.
{% from "cohort/clock.sql" import day_number, days_between %}
{% macro totals(name, opens, closes) %}
    count({{ "DISTINCT basket" if basket else "*" }}) FILTER (time >= {{ opens }} AND time < {{ closes }}) AS events_{{ name }},
{% for _ in values %}
    sum(value_{{ loop.index }}) FILTER (time >= {{ opens }} AND time < {{ closes }}) AS value_{{ loop.index }}_{{ name }},
{% endfor %}
{% endmacro %}

-- Joined by the day, an event meets only the campaigns that it matters to.
{% filter step("window_days") %}
SELECT *, unnest(generate_series({{ day_number("earliest") }}, {{ day_number("horizon_end") }})) AS day
FROM windows
WHERE left_out IS NULL
{% endfilter %}

{% filter step("activity") %}
SELECT unit, campaign,
{% for days in lookback %}
{{ totals(days ~ "d", "back_" ~ days, "cutoff") -}}
{% endfor %}
{{ totals("before", "before_from", "time_zero") -}}
{{ totals("after", "time_zero", "horizon_end") -}}
{{ "    " }}max(time) FILTER (time >= back_{{ lookback | max }} AND time < cutoff) AS latest
FROM event_rows JOIN window_days ON {{ day_number("time") }} = day
GROUP BY unit, campaign
{% endfilter %}

-- Every member was a customer, and was observed throughout, so a window without events is a true zero.
{% filter step("") %}
SELECT unit AS {{ unit }},{{ " campaign AS " ~ campaign ~ "," if campaign }} start, treated,
{% for attribute in attributes %}
    attribute_{{ loop.index }} AS {{ attribute }},
{% endfor %}
    {{ days_between("since", "joined_by") }} AS tenure,
    {{ days_between("latest", "cutoff") }} AS recency,
{% for column in totalled %}
    coalesce(activity.{{ column.total }}, 0) AS {{ column.name }},
{% endfor %}
    CAST(coalesce(activity.events_before, 0) > 0 AS INTEGER) AS any_before,
    CAST(coalesce(activity.events_after, 0) > 0 AS INTEGER) AS any_after,
    running_campaigns, past_campaigns, later_campaigns
FROM members LEFT JOIN activity USING (unit, campaign)
WHERE left_out IS NULL
ORDER BY members.campaign ASC, members.unit ASC
{% endfilter %}
