-- The user's tables under the names used below. Gives event_rows, histories, customers, first_sends and starts.
{% from "cohort/clock.sql" import local %}
{% for name, query in given %}
{% filter rows("given_" ~ name) %}{{ query }}{% endfilter %}
{% endfor %}

{% filter rows("event_rows") %}
SELECT {{ unit }} AS unit, {{ time }} AS time{{ ", " ~ basket ~ " AS basket" if basket }}
{%- for value in values %}, CAST({{ value }} AS DOUBLE) AS value_{{ loop.index }}{% endfor +%}
FROM given_events
{% endfilter %}

{% filter sums("histories") %}
SELECT unit, min(time) AS first_event,
    -- An event in the future is a mistake, and must not pass for the end of the data.
    max(time) FILTER (time < {{ tomorrow }}) AS last_event,
    count(*) AS n_events,
    count(*) FILTER (isfinite(time){{ " AND basket IS NOT NULL" if basket }}
        {%- for _ in values %} AND isfinite(value_{{ loop.index }}){% endfor %}) AS n_whole
FROM event_rows
GROUP BY unit
{% endfilter %}

-- A unit that was sent a campaign twice counts once, from its first send.
{% filter sums("first_sends") %}
SELECT {{ unit }} AS unit, {{ campaign or 1 }} AS campaign, count(*) AS n_sends
{%- if sent %}, min({{ sent }}) AS sent, count(*) FILTER (isfinite({{ sent }})) AS n_dated{% endif +%}
FROM given_exposures
GROUP BY ALL
{% endfilter %}

{% filter sums("starts") %}
SELECT campaign, start, {{ local("start", kinds.start) }} AS local_start,
    {{ "CAST(campaign AS VARCHAR) IN " ~ only if only else "true" }} AS is_chosen
{% if campaigns %}
FROM (SELECT DISTINCT {{ campaign }} AS campaign, {{ start }} AS start FROM given_campaigns)
{% else %}
FROM (SELECT campaign, min(sent) AS start FROM first_sends GROUP BY campaign)
{% endif %}
{% endfilter %}

{% filter step("customers") %}
{% if units %}
SELECT listed.*{{ ", first_event AS since" if not since }}
FROM (
    SELECT {{ unit }} AS unit{{ ", " ~ since ~ " AS since" if since }}
    {%- for attribute in attributes %}, {{ attribute }} AS attribute_{{ loop.index }}{% endfor +%}
    FROM given_units
) AS listed
LEFT JOIN histories USING (unit)
{% else %}
SELECT unit, first_event AS since
FROM histories FULL JOIN (SELECT DISTINCT unit FROM first_sends) USING (unit)
WHERE unit IS NOT NULL
{% endif %}
{% endfilter %}
