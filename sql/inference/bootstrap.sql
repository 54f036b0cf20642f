-- The Poisson bootstrap (Hanley and MacGibbon 2006), over buckets of units. Each replicate reweights the means, and
-- adds its counts times g' H^-1 s, which is one Newton step of a refit.
-- Reads unit_influence. Gives buckets, and `name`: cell_id, contrast, replicate, and how far it moves each side's
-- estimate, in shift_treated and shift_control. The shift is NULL where the replicate empties an arm.
{% from "inference/poisson.sql" import counts %}
{% set sides = ["treated", "control"] %}

{% filter sums("buckets") %}
SELECT * FROM unit_influence
{% endfilter %}

{% filter step("streams") %}
SELECT CAST(replicate AS INTEGER) AS replicate, hash(hash(replicate, seed)) AS stream
FROM (SELECT seed, unnest(range(1, replicates + 1)) AS replicate FROM arguments)
{% endfilter %}

-- As lists, so that a replicate is one inner product, and none is kept in memory.
{% filter sums("bucket_lists") %}
SELECT cell_id, contrast, list_transform(listed, lambda b: b.unit) AS units
    {%- for side in sides %}{% for part in ["own", "rest", "mass"] %},
    list_transform(listed, lambda b: coalesce(b.{{ part }}_{{ side }}, 0)) AS {{ part }}_{{ side }}
    {%- endfor %}{% endfor %}

FROM (SELECT cell_id, contrast, list(buckets) AS listed FROM buckets GROUP BY ALL)
{% endfilter %}

{% filter step(name) %}
SELECT cell_id, contrast, replicate
    {%- for side in sides %},
    list_inner_product(counts, own_{{ side }}) / nullif(list_inner_product(counts, mass_{{ side }}), 0)
        + list_inner_product(counts, rest_{{ side }}) AS shift_{{ side }}
    {%- endfor %}

FROM (
    SELECT *, {{ counts("units") }} AS counts
    FROM bucket_lists CROSS JOIN streams
)
{% endfilter %}
