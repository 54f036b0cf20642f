-- The Poisson bootstrap: how far each replicate moves each arm's mean. A count depends only on the bucket, the
-- replicate and the seed. Adding rest_a is one Newton step of a refit. A replicate that empties an arm is NULL.
SELECT cell_id, replicate
    {% for a in arms %}
    , sum(drawn * own_{{ a }}) / nullif(sum(drawn * mass_{{ a }}), 0) + sum(drawn * rest_{{ a }}) AS shift_{{ a }}
    {% endfor %}
FROM (
    SELECT *, CAST(CASE
        WHEN uniform < {{ poisson_cuts[3] }} THEN {% for cut in poisson_cuts[:3] %}CAST(uniform >= {{ cut }} AS TINYINT){{ "" if loop.last else " + " }}{% endfor %}

        {% for cut in poisson_cuts[4:] %}
        WHEN uniform < {{ cut }} THEN {{ loop.index + 3 }}
        {% endfor %}
        ELSE {{ poisson_cuts | length }}
    END AS DOUBLE) AS drawn
    FROM (
        -- hash(a, b) alone mixes its arguments too weakly to draw from.
        SELECT *, hash(hash(bucket, stream)) & 4294967295 AS uniform
        FROM influence
        CROSS JOIN (
            SELECT CAST(replicate AS INTEGER) AS replicate, hash(hash(replicate, CAST($seed AS BIGINT))) AS stream
            FROM (SELECT unnest(range(1, $replicates + 1)) AS replicate)
        )
    )
)
GROUP BY 1, 2
