-- The distribution of `value` within each value of the keys: for each distinct value its mass, the mass up to and
-- including it, and the whole mass. The quantile p is the lowest value with up_to >= p x whole.
{% macro distribution(source, keys, value, weight, order="ASC") -%}
(
    SELECT *, sum(mass) OVER (PARTITION BY {{ keys }} ORDER BY value {{ order }} ROWS UNBOUNDED PRECEDING) AS up_to,
        sum(mass) OVER (PARTITION BY {{ keys }}) AS whole
    FROM (SELECT {{ keys }}, {{ value }} AS value, sum({{ weight }}) AS mass FROM {{ source }} GROUP BY ALL)
)
{%- endmacro %}
