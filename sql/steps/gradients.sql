-- How each arm's mean moves with each coefficient. A pair is one arm and one block of coefficients.
{% from "parts.sql" import contributions, in_cell %}
{% set group = "group_id" if by else "0 AS group_id" %}
WITH cell_pairs AS (
    SELECT *, cell_id * {{ pairs | length }} + pair AS cell_pair, CASE pair
        {% for pair in pairs %}
        WHEN {{ pair.index }} THEN {{ pair.model }}
        {% endfor %}
    END AS model_id
    FROM cells CROSS JOIN (VALUES (-1, 0)
        {% for pair in pairs %}
--if {{ pair.flag }}
        , ({{ pair.index }}, {{ pair.block }})
--end
        {% endfor %}
    ) AS listed (pair, block)
    WHERE pair >= 0
),
slopes AS NOT MATERIALIZED (
    SELECT * FROM (
        SELECT *, CASE pair WHEN -1 THEN 0
            {% for pair in pairs %}
--if {{ pair.flag }}
            WHEN {{ pair.index }} THEN {{ pair.slope }}
--end
            {% endfor %}
        END AS slope
        FROM ({{ contributions("cell_pairs", in_cell()) }})
    )
    WHERE slope <> 0
),
{% if categories %}
by_level AS (
    SELECT cell_pair, {{ group }},
        CASE category{% for category in categories %} WHEN {{ loop.index0 }} THEN level_{{ loop.index0 }}{% endfor %} END AS term,
        sum(slope) AS level_sum
    FROM slopes
    CROSS JOIN (VALUES {% for category in categories %}({{ loop.index0 }}){{ "" if loop.last else ", " }}{% endfor %}) AS categories (category)
    GROUP BY ALL
),
{% endif %}
sums AS (
    SELECT cell_pair, {{ group }}, [sum(slope)
        {%- for term in numeric %}, sum(slope * x_{{ term.j }}){{ " - sum(slope) * " ~ term.offset if term.offset else "" }}{% endfor %}] AS gradient
    FROM slopes
    GROUP BY ALL
)
SELECT cell_id, pair, model_id, block, group_id, {{ "list_concat(gradient, levels) AS " if categories else "" }}gradient
FROM sums JOIN cell_pairs USING (cell_pair)
{% if categories %}
JOIN (
    SELECT cell_pair, group_id, list(coalesce(level_sum, 0) ORDER BY term) AS levels
    FROM (SELECT DISTINCT cell_pair, group_id FROM by_level)
    CROSS JOIN (SELECT unnest(range({{ numeric | length + 1 }}, {{ n_terms }})) AS term)
    LEFT JOIN by_level USING (cell_pair, group_id, term)
    GROUP BY 1, 2
) USING (cell_pair, group_id)
{% endif %}
