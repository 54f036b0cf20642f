-- What each independent unit does to each arm's mean: own_a by its weight and outcome, and rest_a by the
-- models. mass_a is its share of the mean's denominator. For the bootstrap, units are pooled into buckets.
{% from "parts.sql" import contributions, in_cell, weight %}
{% macro columns(with_fit) %}
SELECT cell_id
--if is_influence
    , record, {{ weight() }} AS row_weight
--end
    {% if clustered %}
    , unit
    {% else %}
--if resamples
    , unit
--end
    {% endif %}
    {% for a in arms %}
    , own_{{ a }}, {{ "spread_" ~ a if predictions else "0" }}
    {% for pair in pairs if with_fit and pair.arm == a %}
--if {{ pair.flag }}
        + {{ pair.residual }} * ({{ along(pair.index) }})
--end
    {% endfor %}
    AS rest_{{ a }}
--if resamples
--if has_per and not aipw
    , w_{{ a }} * per * unit_{{ a }} AS mass_{{ a }}
--else
    , w_{{ a }} / weight_sum_{{ a }} AS mass_{{ a }}
--end
--end
    {% endfor %}
{% endmacro %}
{% macro along(pair) -%}
q_{{ pair }}_0
    {%- for batch in numeric | batch(30) %} + ({% for term in batch %}q_{{ pair }}_{{ term.j }} * x_{{ term.j }}{{ "" if loop.last else " + " }}{% endfor %}){% endfor %}
    {%- for category in categories %} + coalesce(levels_{{ loop.index0 }}.q_{{ pair }}, 0){% endfor %}
{%- endmacro %}
WITH
{% if pairs %}
--if fit_aware
aimed AS (
    SELECT cells.*, group_id AS aimed_group
        {% for pair in pairs %}
--if {{ pair.flag }}
        {% for j in range(numeric | length + 1) %}
        , coalesce(q[{{ pair.index * (numeric | length + 1) + j }}], 0){{ "" if j else " - coalesce(offset_" ~ pair.index ~ ", 0)" }} AS q_{{ pair.index }}_{{ j }}
        {% endfor %}
--end
        {% endfor %}
    FROM cells
    {% if by %}
    JOIN {{ stored.groups }} ON $cell_group = cell_group
    {% else %}
    CROSS JOIN (SELECT 0 AS group_id)
    {% endif %}
    LEFT JOIN (
        SELECT direction_cell, direction_group,
            map_from_entries(list((CAST(direction_pair * {{ numeric | length + 1 }} + direction_term AS INTEGER), direction))) AS q
            {% for pair in pairs %}
--if {{ pair.flag }}
            , sum(CASE direction_pair WHEN {{ pair.index }} THEN direction * {{ offsets }}[direction_term + 1] END) AS offset_{{ pair.index }}
--end
            {% endfor %}
        FROM directions
        WHERE direction_term <= {{ numeric | length }}
        GROUP BY 1, 2
    ) ON direction_cell = cell_id AND direction_group = group_id
    LIMIT $most_cells
),
{% if categories %}
level_directions AS (
    SELECT direction_cell, direction_group, direction_term
        {% for pair in pairs %}
        , sum(CASE direction_pair WHEN {{ pair.index }} THEN direction END) AS q_{{ pair.index }}
        {% endfor %}
    FROM directions
    WHERE direction_term > {{ numeric | length }}
    GROUP BY 1, 2, 3
),
{% endif %}
--end
{% endif %}
by_row AS (
{% if pairs %}
--if fit_aware
    {{ columns(true) }}
    FROM ({{ contributions("aimed", "group_id = aimed_group" if by else "true", "segment IS NOT DISTINCT FROM cell_segment") }})
    {% for category in categories %}
    {% set levels = "levels_" ~ loop.index0 %}
    LEFT JOIN level_directions AS {{ levels }} ON {{ levels }}.direction_cell = cell_id
        AND {{ levels }}.direction_group = group_id AND {{ levels }}.direction_term = level_{{ loop.index0 }}
    {% endfor %}
--else
{% endif %}
    {{ columns(false) }}
    FROM ({{ contributions("cells", in_cell()) }})
{% if pairs %}
--end
{% endif %}
)
--if {{ "not is_influence" if clustered else "resamples" }}
SELECT cell_id,
--if resamples
    {{ "unit % " ~ limits.BOOTSTRAP_BUCKETS if bucketed else "unit" }} AS bucket
    {% for a in arms %}, sum(mass_{{ a }}) AS mass_{{ a }}{% endfor %}

--else
    unit
--end
    {% for a in arms %}, sum(own_{{ a }}) AS own_{{ a }}, sum(rest_{{ a }}) AS rest_{{ a }}{% endfor %}

FROM by_row
GROUP BY 1, 2
--else
SELECT * FROM by_row
--end
