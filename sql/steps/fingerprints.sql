-- What the fitted inputs sum to now, in any row order: by group at fit time, and in all afterwards.
-- The checksums serve a version of the engine that hashes differently.
SELECT
--if at_fit
    group_id,
--end
--if at_fit or hashes_agree
    sum(hash(row_hash)) AS hashed,
    {% for outcome in modelled %}
--if at_fit or aipw
    sum(hash(hash(row_hash, outcome_{{ loop.index0 }}))) AS hashed_{{ loop.index0 }},
--end
    {% endfor %}
--end
--if at_fit or not hashes_agree
    sum(sqrt(1 + mixed * mixed)) AS checksum,
    {% for outcome in modelled %}
--if at_fit or aipw
    sum(sqrt(1 + mixed * mixed) * sqrt(abs(coalesce(outcome_{{ loop.index0 }}, 0.7) + 0.3))) AS checksum_{{ loop.index0 }},
--end
    {% endfor %}
--end
    count(*) AS n_rows
FROM (
    SELECT
--if at_fit or hashes_agree
        hash({{ hashed | join(", ") }}) AS row_hash,
--end
--if at_fit or not hashes_agree
        {{ mixed }} AS mixed,
--end
        {% for outcome in modelled %}
--if at_fit or aipw
        {{ outcome.value }} AS outcome_{{ loop.index0 }},
--end
        {% endfor %}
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
