-- The Poisson bootstrap: how far each replicate moves each arm's mean. A count depends only on the bucket, the
-- replicate and the seed. Adding rest_a is one Newton step of a refit. A replicate that empties an arm is NULL
-- or absent. The buckets are too few for the engine to share among its threads, so the replicates are dealt out.
{% for lane in range(replicate_lanes) %}
{{ "" if loop.first else "UNION ALL" }}
SELECT cell_id, replicate
    {% for a in arms %}
    , sum(drawn * own_{{ a }}) / nullif(sum(drawn * mass_{{ a }}), 0) + sum(drawn * rest_{{ a }}) AS shift_{{ a }}
    {% endfor %}
FROM (
    SELECT *, CASE
        {% for cut in poisson_cuts[1:] %}
        WHEN uniform < {{ cut }} THEN {{ loop.index }}e0
        {% endfor %}
        ELSE {{ poisson_cuts | length }}e0
    END AS drawn
    FROM (
        -- hash(a, b) alone mixes its arguments too weakly to draw from.
        SELECT *, hash(hash(bucket, stream)) & 4294967295 AS uniform
        FROM influence
        CROSS JOIN (
            SELECT CAST(replicate AS INTEGER) AS replicate, hash(hash(replicate, CAST($seed AS BIGINT))) AS stream
            FROM (SELECT unnest(range(1, $replicates + 1)) AS replicate)
            WHERE replicate % {{ replicate_lanes }} = {{ lane }}
        )
    )
    WHERE uniform >= {{ poisson_cuts[0] }}
)
GROUP BY 1, 2
{% endfor %}
