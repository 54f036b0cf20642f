-- What the fitted inputs sum to. A fit stores it by group, if it can from the scan that it makes for balance. A
-- refit takes it by group to find those that changed, and every call takes it in all.
{% from "parts.sql" import prints, print_sums %}
{% if prints_with_sums %}
--if is_store_fingerprints
SELECT cell_group AS group_id, sum(n_rows) AS n_rows
    {% for suffix in print_suffixes %}
    , sum(hashed{{ suffix }}) AS hashed{{ suffix }}, sum(checksum{{ suffix }}) AS checksum{{ suffix }}
    {% endfor %}
FROM {{ stored.arm_sums }}
WHERE tilt_id = (SELECT min(tilt_id) FROM {{ stored.arm_sums }})
GROUP BY 1
--else
{% endif %}
SELECT
--if at_fit
    group_id,
--end
    {{ print_sums() }}
    count(*) AS n_rows
FROM (
    SELECT {{ prints() }}
    {% if by %}
--if at_fit or not hashes_agree
        _ipw_group AS group_id
    FROM source LEFT JOIN {{ groups_join[0] }} ON {{ groups_join[1] }}
--else
        0 AS group_id
    FROM source
--end
    {% else %}
        0 AS group_id
    FROM source
    {% endif %}
)
--if at_fit
GROUP BY group_id
--end
{% if prints_with_sums %}
--end
{% endif %}
