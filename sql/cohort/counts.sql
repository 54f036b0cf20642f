-- Where each campaign's units went. Reads members, windows and first_sends. Gives one row for each campaign.
{% filter step("member_counts") %}
SELECT campaign,
    count(*) FILTER (left_out IS NULL AND treated) AS n_treated,
    count(*) FILTER (left_out IS NULL AND NOT treated) AS n_control,
{% for reason in reasons %}
    count(*) FILTER (left_out = '{{ reason }}') AS {{ reason }},
{% endfor %}
    count(*) FILTER (left_out IS NOT NULL AND treated) AS treated_left_out
FROM members
GROUP BY campaign
{% endfilter %}

{% filter step("send_counts") %}
SELECT campaign, count(*) - count(customers.unit) AS unknown_units, sum(n_sends - 1) AS repeated_sends
FROM first_sends LEFT JOIN customers USING (unit)
GROUP BY campaign
{% endfilter %}

{% filter step("") %}
SELECT campaign, local_start AS start, member_counts.* EXCLUDE (campaign),
    coalesce(unknown_units, 0) AS unknown_units, coalesce(repeated_sends, 0) AS repeated_sends
FROM windows JOIN member_counts USING (campaign) LEFT JOIN send_counts USING (campaign)
ORDER BY local_start ASC, campaign ASC
{% endfilter %}
