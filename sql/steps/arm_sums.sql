-- One scan for all that balance and status need, plain and weighted. Lists hold the numeric terms, intercept first.
-- At fit time the weights can be the odds alone, from which totals.sql mixes the ATT's, ATE's and ATU's.
{% from "parts.sql" import cell, centred, weighted, weight, print_sums %}
{% macro by_term(name, first, sum) -%}
[{{ first or "0" }}
    {%- for term in numeric %}, {{ sum | replace("@", ("c_" if term.offset else "x_") ~ term.j) if first or term.continuous else "0" }}{% endfor %}] AS {{ name }}
{%- endmacro %}
{% macro by_level(term, source) %}
UNION ALL BY NAME
SELECT weighting_id AS tilt_id, {{ cell() }}, arm, {{ term }} AS level_term,
    sum(share) AS level_plain, sum(w) AS level_tilted
FROM {{ source }}
GROUP BY ALL
{% endmacro %}
WITH tilts AS (
--if shares_odds
    SELECT -1 AS weighting_id
--else
    SELECT * FROM weightings
--end
),
weighed AS NOT MATERIALIZED (
    SELECT *, {{ "coalesce(" ~ weight() ~ ", 0)" if not all_scored else weight() }} AS w
        {%- for term in numeric if term.offset %}, {{ centred(term) }} AS c_{{ term.j }}{% endfor %}

        {% for a in arms[1:] %}
        , CAST(p_0 < stranded_below OR p_{{ a }} < stranded_below AS DOUBLE) AS stranded_{{ a }}
        {% endfor %}
    FROM ({{ weighted("tilts", everyone=true) }})
),
numeric_sums AS (
    SELECT weighting_id AS tilt_id, {{ cell() }}, arm,
        count(*) AS n_rows,
        {% if prints_with_sums %}
--if at_fit
        {{ print_sums() }}
--end
        {% endif %}
        {{ "count(*)" if all_scored else "count_if(scored)" }} AS n_scored,
        {{ "count(DISTINCT CASE WHEN share > 0 THEN unit END)" if clustered else "0" }} AS n_clusters,
        {{ "sum(" ~ is_clipped ~ ")" if clipped else "0" }} AS n_clipped,
        {{ "sum(" ~ is_capped ~ ")" if capped else "0" }} AS n_capped,
        {% if censoring %}
        -- Rows like which none has an outcome, and their share of the arm's weight before it is made up for.
        count_if(share > 0 AND p_observed < stranded_below) AS n_unfollowed,
        sum(CASE WHEN p_observed < stranded_below THEN share * ({{ uncapped_weight }}) ELSE 0 END)
            / nullif(sum(share * ({{ uncapped_weight }})), 0) AS unfollowed_share,
        {% endif %}
        sum(w * w) AS tilted_squared,
        max(w) AS tilted_largest,
        {% for a in arms[1:] %}
        sum(stranded_{{ a }}) AS n_stranded_{{ a }},
--if shares_odds
        sum(share * stranded_{{ a }}) AS target_stranded_{{ a }},
--else
        sum(target * stranded_{{ a }}) AS target_stranded_{{ a }},
--end
        {% endfor %}
--if shares_odds
        sum(share) AS target_sum,
--else
        sum(target) AS target_sum,
--end
--if {{ "drops" if all_scored and sample_weight == "1e0" and not censoring else "audits or at_fit" }}
        count_if(share > 0{{ " AND observed = 1" if censoring else "" }}) AS n_used,
        sum(share * share) AS plain_squared,
        sum(share * w) AS crossed,
        max(share) AS plain_largest,
        max(share + w) AS both_largest,
        {{ by_term("plain_1", "sum(share)", "sum(share * @)") }},
        {{ by_term("plain_2", none, "sum(share * @ * @)") }},
--else
        -- The same, where every share is 1.
        count(*) AS n_used,
        sum(share) AS plain_squared,
        sum(w) AS crossed,
        1 AS plain_largest,
        1 + max(w) AS both_largest,
        {{ by_term("plain_1", "sum(share)", "sum(@)") }},
        {{ by_term("plain_2", none, "sum(@ * @)") }},
--end
        {{ by_term("tilted_1", "sum(w)", "sum(w * @)") }},
        {{ by_term("tilted_2", none, "sum(w * @ * @)") }},
        {{ by_term("tilted_4", none, "sum(w * @ * @ * (w * @ * @))") }}
    FROM weighed
    GROUP BY ALL
)
SELECT *, CAST(NULL AS INTEGER) AS level_term, 0e0 AS level_plain, 0e0 AS level_tilted FROM numeric_sums
{% if categories %}
{% set level %}CASE category{% for category in categories %} WHEN {{ loop.index0 }} THEN level_{{ loop.index0 }}{% endfor %} END{% endset %}
{{ by_level(level, "weighed CROSS JOIN (VALUES (" ~ range(categories | length) | join("), (") ~ ")) AS categories (category)") }}
{% endif %}
{% if by %}
--if across
-- Pooled, the groups must be balanced like the levels of a category.
{{ by_level(n_terms ~ " + group_id", "weighed") }}
--end
{% endif %}
{% if clustered %}
UNION ALL BY NAME
-- Arm -2 counts the clusters of the whole cell: a cluster can be in both arms.
SELECT weighting_id AS tilt_id, {{ cell() }}, -2 AS arm,
    count(DISTINCT CASE WHEN share > 0 THEN unit END) AS n_clusters
FROM weighed
GROUP BY ALL
{% endif %}
