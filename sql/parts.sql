-- Pieces that several files share.

-- Whether two rows agree in these keys and in their segment, which may be NULL.
{% macro same(one, other, keys) -%}
{% for key in keys %}{{ one }}.{{ key }} = {{ other }}.{{ key }}{{ "\n   " if loop.index is even }} AND {% endfor %}{{ one }}.segment IS NOT DISTINCT FROM {{ other }}.segment
{%- endmacro %}

-- How many rows meet a condition. With a frequency, a row counts for as many as it stands for.
{% macro tally(condition=none) -%}
{% if counted %}CAST(sum(CASE WHEN {{ condition or "true" }} THEN frequency ELSE 0 END) AS BIGINT)
{%- else %}{{ "count_if(" ~ condition ~ ")" if condition else "count(*)" }}{% endif %}
{%- endmacro %}

-- Each row of source once for each value, which goes in the column name.
{% macro each(source, name, values) -%}
{% if values | length == 1 -%}
(SELECT *, {{ values[0] }} AS {{ name }} FROM {{ source }})
{%- else -%}
(SELECT * FROM {{ source }}{{ crossed(name, values) }})
{%- endif %}
{%- endmacro %}

-- The same within one SELECT, which plans faster: a constant in its list, or else a join after its FROM.
{% macro constant(name, values) %}{% if values | length == 1 %}{{ values[0] }} AS {{ name }}, {% endif %}{% endmacro %}
{% macro crossed(name, values) -%}
{% if values | length > 1 %} CROSS JOIN (VALUES ({{ values | join("), (") }})) AS listed ({{ name }}){% endif %}
{%- endmacro %}

-- The expression that goes with the value of a column. The body is called with each item and its index.
{% macro pick(column, items, values=none) -%}
{% if items | length == 1 -%}
{{ caller(items[0], 0) | trim }}
{%- else -%}
CASE {{ column }}
{%- for item in items %} WHEN {{ values[loop.index0] if values else loop.index0 }} THEN {{ caller(item, loop.index0) | trim }}{% endfor %} END
{%- endif %}
{%- endmacro %}

-- After a FROM, puts each row in every contrast that its arm is part of. Two arms have the one contrast 1.
{% macro in_contrasts(arm="estimate_arm") -%}
{% if arms | length > 2 %} JOIN (VALUES ({{ arms[1:] | join("), (") }})) AS contrasts (contrast) ON {{ arm }} IN (0, contrast){% endif %}
{%- endmacro %}
{% macro by_contrast(source, arm="estimate_arm") -%}
(SELECT {{ constant("contrast", arms[1:]) }}* FROM {{ source }}{{ in_contrasts(arm) }})
{%- endmacro %}

-- The scored rows of each contrast, with their probability of its treated arm.
{% macro pairwise(source) -%}
(
    SELECT *, CAST(arm > 0 AS INTEGER) AS is_treated,
        {% if arms | length == 2 %}
        score AS pair_score
        {% else %}
        {%+ call(a, _) pick("contrast", arms[1:], arms[1:]) %}fitted_{{ a }} / (fitted_{{ a }} + fitted_0){% endcall %} AS pair_score
        {% endif %}
    FROM {{ by_contrast(source, "arm") }}
    WHERE scored
)
{%- endmacro %}

-- Each row of source once for each large category, with the term that is 1 in it.
{% macro by_level(source) -%}
(
    SELECT *, {% call(column, _) pick("category", large_categories) %}{{ column }}{% endcall %} AS term
    FROM {{ each(source, "category", range(large_categories | length) | list) }}
)
{%- endmacro %}

-- A number as text, without a final .0.
{% macro number(value) %}regexp_replace(CAST({{ value }} AS VARCHAR), '[.]0$', ''){% endmacro %}

{# Whether method='auto' can estimate a row's estimand. #}
{% macro served_by_auto() %}estimand IN ('ATE', 'ATU'{{ ", 'ATT'" if arms | length == 2 }}){% endmacro %}

-- An arm's number once another is the control. See weights/other_control.sql.
{% macro swapped(arm) %}CASE {{ arm }} WHEN 0 THEN control_arm WHEN control_arm THEN 0 ELSE {{ arm }} END{% endmacro %}
