-- One scan for all that balance and status need, plain and weighted. Lists hold the numeric terms, intercept first.
-- At fit time the weights can be the odds alone, from which totals.sql mixes the ATT's, ATE's and ATU's.
{% from "parts.sql" import weighted, weight %}
{% macro by_term(name, sum, only_continuous=false) -%}
[{{ "0" if only_continuous else sum | replace(" * @", "") }}
    {%- for term in numeric %}, {{ "0" if only_continuous and not term.continuous else sum | replace("@", "x_" ~ term.j) }}{% endfor %}] AS {{ name }}
{%- endmacro %}
WITH tilts AS (
--if shares_odds
    SELECT -1 AS weighting_id
--else
    SELECT * FROM weightings
--end
),
weighed AS NOT MATERIALIZED (
    SELECT *, {{ "coalesce(" ~ weight() ~ ", 0)" if not all_scored else weight() }} AS w,
        CAST({{ least_probability }} * group_rows < {{ limits.MIN_EXPECTED_COUNTERPARTS }} AS DOUBLE) AS stranded
    FROM ({{ weighted("tilts", everyone=true) }})
),
numeric_sums AS (
    SELECT weighting_id AS tilt_id, $cell_group + 0 AS cell_group, segment AS cell_segment, arm,
        count(*) AS n_rows,
        count_if(scored) AS n_scored,
        count_if(share > 0{{ " AND observed = 1" if censoring else "" }}) AS n_used,
        {{ "count(DISTINCT CASE WHEN share > 0 THEN unit END)" if clustered else "0" }} AS n_clusters,
        sum({{ is_clipped }}) AS n_clipped,
        sum({{ is_capped }}) AS n_capped,
        sum(stranded) AS n_stranded,
        sum(share * stranded) AS plain_stranded,
        sum(target) AS target_sum,
        sum(target * stranded) AS target_stranded,
        sum(share * share) AS plain_squared,
        sum(share * w) AS crossed,
        sum(w * w) AS tilted_squared,
        max(share) AS plain_largest,
        max(w) AS tilted_largest,
        max(share + w) AS both_largest,
--if {{ "drops" if all_scored and sample_weight == "1e0" else "audits or at_fit" }}
        {{ by_term("plain_1", "sum(share * @)") }},
        {{ by_term("plain_2", "sum(share * @ * @)", true) }},
--else
        {{ by_term("plain_1", "sum(@)") | replace("[sum(@)", "[sum(share)") }},
        {{ by_term("plain_2", "sum(@ * @)", true) }},
--end
        {{ by_term("tilted_1", "sum(w * @)") }},
        {{ by_term("tilted_2", "sum(w * @ * @)", true) }},
        {{ by_term("tilted_4", "sum(w * @ * @ * (w * @ * @))", true) }}
    FROM weighed
    GROUP BY 1, 2, 3, 4
)
SELECT *, CAST(NULL AS INTEGER) AS level_term, 0e0 AS level_plain, 0e0 AS level_tilted FROM numeric_sums
{% if categories %}
UNION ALL BY NAME
SELECT weighting_id AS tilt_id, $cell_group + 0 AS cell_group, segment AS cell_segment, arm,
    CASE category{% for category in categories %} WHEN {{ loop.index0 }} THEN level_{{ loop.index0 }}{% endfor %} END AS level_term,
    sum(share) AS level_plain,
    sum(w) AS level_tilted
FROM weighed
CROSS JOIN (VALUES {% for category in categories %}({{ loop.index0 }}){{ "" if loop.last else ", " }}{% endfor %}) AS categories (category)
GROUP BY 1, 2, 3, 4, 5
{% endif %}
{% if clustered %}
UNION ALL BY NAME
-- Arm -2 counts the clusters of the whole cell: a cluster can be in both arms.
SELECT weighting_id AS tilt_id, $cell_group + 0 AS cell_group, segment AS cell_segment, -2 AS arm,
    count(DISTINCT CASE WHEN share > 0 THEN unit END) AS n_clusters
FROM weighed
GROUP BY 1, 2, 3
{% endif %}
