-- A Poisson(1) count for each bucket in a list, which depends only on the bucket, the replicate and the seed.
-- hash(a, b) alone mixes its arguments too weakly to draw from.
{% macro counts(buckets) -%}
list_transform(
        list_transform({{ buckets }}, lambda bucket: hash(hash(bucket, stream)) & 4294967295),
        lambda uniform: CASE{% for cut in poisson_cuts %} WHEN uniform < {{ cut }} THEN {{ loop.index0 }}e0{% endfor %} ELSE {{ poisson_cuts | length }}e0 END
    )
{%- endmacro %}
