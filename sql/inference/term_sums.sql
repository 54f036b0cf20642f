-- Gives the step `name`: for each value of the keys, any totals, and for each multiplier a list with its sum against
-- every term, the intercept first. The levels of a large category are summed by their code, in a scan of their own.
{% from "parts.sql" import by_level %}
{% macro term_sums(name, source, keys, multipliers, totals=none) %}
{% filter sums(name ~ "_dense" if large_categories else name) %}
SELECT {{ keys }}{{ ",\n    " ~ totals if totals }}
    {%- for list, multiplier in multipliers | items %},
    [{{ dense_terms | fill("sum(" ~ multiplier ~ " * {})") | commas(5, "sum(" ~ multiplier ~ ")") }}] AS {{ list }}
    {%- endfor %}

FROM {{ source }} GROUP BY ALL
{% endfilter %}
{% if large_categories %}
{% filter sums(name ~ "_levels") %}
SELECT {{ keys }}, term{% for list, multiplier in multipliers | items %}, sum({{ multiplier }}) AS {{ list }}{% endfor %}

FROM {{ by_level(source) }}
GROUP BY ALL
{% endfilter %}
{% filter step(name) %}
SELECT dense.* REPLACE ({% for list in multipliers %}list_concat(dense.{{ list }}, levels.{{ list }}) AS {{ list }}{{ ", " if not loop.last }}{% endfor %})
FROM {{ name }}_dense AS dense
JOIN (
    SELECT {{ keys }}{% for list in multipliers %}, list(coalesce({{ list }}, 0) ORDER BY term ASC) AS {{ list }}{% endfor %}

    FROM (SELECT {{ keys }}, unnest(range({{ dense_terms | length + 1 }}, {{ n_terms }})) AS term FROM {{ name }}_dense)
    LEFT JOIN {{ name }}_levels USING ({{ keys }}, term)
    GROUP BY ALL
) AS levels USING ({{ keys }})
{% endfilter %}
{% endif %}
{% endmacro %}
