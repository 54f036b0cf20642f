-- Who is in each campaign's cohort. Treated and controls share one time zero, the campaign's start, and are eligible
-- by what was known then (Hernán and Robins 2016). Reads the steps of sources.sql. Gives windows and members.
{% from "cohort/clock.sql" import edge, local %}
{% filter step("observed") %}
SELECT {{ local(observed_from, kinds.observed_from) if observed_from
        else "date_trunc('day', " ~ local("min(first_event)", kinds.time) ~ ")" }} AS observed_from,
    {{ local(observed_until, kinds.observed_until) if observed_until
        else local("max(last_event)", kinds.time) }} AS observed_until,
    count(*) AS n_units
FROM histories
{% endfilter %}

-- Each window holds its first instant and not its last.
{% filter sums("windows") %}
SELECT campaign, start, local_start,
    {{ edge(-reach, kinds.time) }} AS earliest,
{% for days in lookback %}
    {{ edge(-gap - days, kinds.time) }} AS back_{{ days }},
{% endfor %}
    {{ edge(-gap, kinds.time) }} AS cutoff,
    {{ edge(-gap, kinds.since) }} AS joined_by,
    {{ edge(-horizon, kinds.time) }} AS before_from,
    {{ edge(0, kinds.time) }} AS time_zero,
    {{ edge(horizon, kinds.time) }} AS horizon_end,
    CASE
        WHEN campaign NOT IN (SELECT campaign FROM first_sends) THEN 'never_sent'
        WHEN ({{ local("horizon_end", kinds.time) }} <= observed_until) IS NOT TRUE THEN 'horizon_open'
        WHEN {{ local("earliest", kinds.time) }} < observed_from THEN 'short_history'
    END AS left_out
FROM starts, observed
WHERE is_chosen
{% endfilter %}

{% filter step("sends") %}
SELECT unit, campaign, {{ local("sent", kinds.sent) if sent else "local_start" }} AS local_sent
FROM first_sends JOIN starts USING (campaign)
{% endfilter %}

-- A campaign that comes later may be a result of this one, so it is neither a covariate nor a reason to leave.
{% filter sums("contacts") %}
SELECT unit, windows.campaign,
    bool_or(sends.campaign = windows.campaign) AS treated,
    count(*) FILTER (
        sends.campaign <> windows.campaign AND local_sent <= local_start
        AND local_sent > local_start - to_days({{ horizon }})
    ) AS running_campaigns,
    count(*) FILTER (local_sent <= local_start - to_days({{ horizon }})) AS past_campaigns,
    count(*) FILTER (sends.campaign <> windows.campaign AND local_sent > local_start
        AND local_sent < local_start + to_days({{ horizon }})) AS later_campaigns
FROM sends JOIN windows ON local_sent >= local_start - to_days({{ reach }})
    AND local_sent < local_start + to_days({{ [horizon, send_days + 1] | max }})
GROUP BY unit, windows.campaign
{% endfilter %}

{% filter rows("members") %}
SELECT customers.*, campaign, start, cutoff, joined_by,
    coalesce(treated, false) AS treated,
{% for name in ("running_campaigns", "past_campaigns", "later_campaigns") %}
    coalesce({{ name }}, 0) AS {{ name }},
{% endfor %}
    CASE
        WHEN (since < joined_by) IS NOT TRUE THEN 'not_yet_customer'
        WHEN windows.left_out IS NOT NULL THEN windows.left_out
{% if overlap == "exclude" %}
        WHEN contacts.running_campaigns > 0 THEN 'in_other_campaign'
{% endif %}
    END AS left_out
FROM customers CROSS JOIN windows LEFT JOIN contacts USING (unit, campaign)
{% endfilter %}
