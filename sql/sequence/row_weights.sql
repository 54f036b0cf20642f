-- ipw_weights of a sequence: each row's stabilised weight, up to and including its own treatment. In a unit's last
-- period that is the weight of its outcome. It is NULL before the horizon. Reads asked and products. Gives row_weights.
{% filter rows("row_weights") %}
SELECT record, ipw_weight
FROM (
    SELECT _ipw_asked_record AS record, {{ "_ipw_group" if by else "0" }} AS group_id, {{ unit_key }} AS unit_key, {{ time }} AS moment
    FROM asked CROSS JOIN guard WHERE _ipw_is_fresh
)
LEFT JOIN (
    SELECT group_id, unit_key, moment, sampling_weight * so_far * q_own / p_own
        {%- if leaves %} * CASE WHEN products.period < {{ horizon }} THEN 1 WHEN stays = 0 THEN 0 ELSE 1 / p_kept END{% endif %} AS ipw_weight
    FROM products JOIN {{ stored("periods") }} AS periods ON periods.period = products.period + {{ skipped }} WHERE scored
) USING (group_id, unit_key, moment)
{% endfilter %}
