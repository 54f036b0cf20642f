-- What would make the cohort wrong. Reads the steps of sources.sql. Gives one row; duckipw/cohorts/faults.py has the
-- sentence for each column.
{% from "cohort/clock.sql" import local %}
{% filter step("") %}
SELECT
    (SELECT count(*) = 0 FROM histories WHERE unit IS NOT NULL) AS no_events,
    (SELECT count(*) = 0 FROM first_sends) AS no_sends,
    (SELECT count(*) = 0 FROM customers) AS no_units,
    (SELECT sum(n_events - n_whole) FROM histories WHERE unit IS NOT NULL) AS broken_events,
    (SELECT sum(CASE WHEN unit IS NULL OR campaign IS NULL THEN n_sends ELSE {{ "n_sends - n_dated" if sent else 0 }} END)
        FROM first_sends) AS broken_sends,
{% if units %}
    (SELECT count(*) - count(DISTINCT unit) FROM customers) AS repeated_units,
{% endif %}
{% if since %}
    (SELECT count(*) FROM customers SEMI JOIN histories USING (unit) WHERE isfinite(since) IS NOT TRUE) AS undated_units,
{% endif %}
    (SELECT min(quoted) FROM (
        SELECT coalesce(CAST(campaign AS VARCHAR), 'NULL') AS quoted
        FROM (SELECT DISTINCT campaign FROM first_sends) FULL JOIN starts USING (campaign)
        GROUP BY campaign
        HAVING count(*) > 1 OR campaign IS NULL OR bool_and(isfinite(start)) IS NOT TRUE
    )) AS undated_campaign,
{% if only %}
    (SELECT min(name) FROM unnest({{ only }}) AS chosen(name)
        WHERE name NOT IN (SELECT CAST(campaign AS VARCHAR) FROM starts)) AS unknown_campaign,
{% endif %}
    (SELECT count(*) FROM starts WHERE is_chosen HAVING count(*) > {{ most_campaigns }}) AS many_campaigns,
{% if sent %}
{% set local_sent = local("sent", kinds.sent) %}
{% set local_start = "date_trunc('day', local_start)" if kinds.sent == "date" else "local_start" %}
    (SELECT min(CAST(campaign AS VARCHAR)) FROM first_sends JOIN starts USING (campaign)
        WHERE is_chosen AND {{ local_sent }} < {{ local_start }}) AS early_sends,
    (SELECT max(days) FROM (
        SELECT date_sub('day', local_start, {{ local_sent }}) + 1 AS days
        FROM first_sends JOIN starts USING (campaign) WHERE is_chosen
    ) WHERE days > {{ send_days }}) AS late_sends,
{% endif %}
{% set first, last = local("first_event", kinds.time), local("last_event", kinds.time) %}
    {{ "false" if kinds.time == "date" else "true" }}
        AND EXISTS (FROM starts WHERE is_chosen AND local_start <> date_trunc('day', local_start))
        AND NOT EXISTS (
            FROM histories
            WHERE {{ first }} <> date_trunc('day', {{ first }}) OR {{ last }} <> date_trunc('day', {{ last }})
        ) AS dates_as_times
{% endfilter %}
