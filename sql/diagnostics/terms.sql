-- The model's terms, to be compared between the arms. Pooled groups must be balanced like the levels of a category.
-- Reads audited. Gives terms, and for those that are not dense, long_values: a row for each term that a row has, with x.
{% from "parts.sql" import by_level %}
{% set kept = "sample_id, population, cell_group, segment, arm, base_weight, w" ~ (", frequency" if counted else "") %}

{% filter step("terms") %}
SELECT * FROM {{ stored("terms") }} WHERE shown = 1
{% if pooled %}
UNION ALL BY NAME
SELECT {{ n_terms }} + group_id AS term, {{ by_label }} AS covariate, 'level' AS kind, -1e0 AS position,
    concat_ws(', '{% for name in by %}, coalesce(CAST(by_{{ loop.index0 }} AS VARCHAR), 'NULL'){% endfor %}) AS level,
    0e0 AS centre, 1e0 AS factor, 1e0 AS high
FROM {{ stored("groups") }}
{% endif %}
{% endfilter %}

{% if large_categories or pooled %}
{% filter rows("long_values") %}
{% if large_categories %}
SELECT {{ kept }}, term, 1e0 AS x FROM {{ by_level("audited") }}
{% endif %}
{{ "UNION ALL" if large_categories and pooled }}
{% if pooled %}
SELECT {{ kept }}, {{ n_terms }} + group_id AS term, 1e0 AS x FROM audited
{% endif %}
{% endfilter %}
{% endif %}
