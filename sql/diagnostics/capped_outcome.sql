-- A capped outcome is another outcome, so its rows say so. Reads judged_as_capped and outcome_caps. Gives judged.
{% from "parts.sql" import number %}
{% filter step("judged") %}
SELECT judged_as_capped.* REPLACE (
    CASE WHEN n_over_cap > 0 THEN list_append(reasons, 'outcome_capped') ELSE reasons END AS reasons,
    concat_ws(' ', message, CASE WHEN n_over_cap > 0 THEN {{ sentence("outcome_capped", cap=number("outcome_cap")) }}
        ELSE {{ sentence("nothing_capped") }} END) AS message
)
FROM judged_as_capped LEFT JOIN outcome_caps USING (outcome_id)
{% endfilter %}
