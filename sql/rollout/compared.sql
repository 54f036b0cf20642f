-- The units of each model, as the fit listed them, with what the call asks of each.
-- Reads asked. Gives compared, which takes its place. For an estimate, the rows come once for each of the model's cells:
--   raw_y        the change from the cell's base period, whose value is the baseline
--   outcome_id   tells apart both the outcomes and the cells of one model
{% set y, identity = "_ipw_asked_raw_y", panel.identity | join(", ") %}
{% set level = "coalesce(nullif(" ~ y ~ ", CAST('nan' AS DOUBLE)), 0)" if zeroes else y %}

-- The fit made sure that every unit has every period. Whatever else the call names is read in the first.
{% filter sums("paths") %}
SELECT {% for column in panel.identity %}{{ column }} AS _ipw_key_{{ loop.index0 }}, {% endfor %}_ipw_asked_outcome_id, _ipw_asked_outcome_model,
    {% if not changes %}
    0e0 AS {{ y }}, 1e0 AS _ipw_asked_raw_per, arg_min_null(COLUMNS('(?i)^_ipw_asked_(segment|other_.*)$'), _ipw_at)
    {% else %}
    {% if panel.periods <= 24 %}{# quicker than lists, but it costs the periods squared #}
    [{{ range(1, panel.periods + 1) | map("string") | list | fill("max(CASE _ipw_at WHEN {} THEN " ~ level ~ " END)") | commas(5) }}]
    {% else %}
    list_select(list({{ level }}), list_grade_up(list(_ipw_at), 'ASC'))
    {% endif %}
        AS _ipw_path, count(*) - count({{ level }}) AS _ipw_missing{{ "," if segmented }}
    {% if segmented %}
    arg_min_null(_ipw_asked_segment, _ipw_at) AS _ipw_first_segment, dense_rank() OVER (ORDER BY _ipw_first_segment ASC NULLS LAST) AS _ipw_segment_id
    {% endif %}
    {% endif %}
FROM asked JOIN (SELECT period AS _ipw_at, moment AS _ipw_moment FROM {{ stored("periods") }}) ON {{ panel.time }} = _ipw_moment
CROSS JOIN guard WHERE _ipw_is_fresh
GROUP BY {{ identity }}, _ipw_asked_outcome_id, _ipw_asked_outcome_model
{% endfilter %}

{% filter rows("compared") %}
{% if changes %}
SELECT * REPLACE ((_ipw_asked_outcome_id - 1) * {{ panel.periods }} + _ipw_place AS _ipw_asked_outcome_id),
    _ipw_path[_ipw_base] AS _ipw_asked_baseline, _ipw_path[_ipw_period] - _ipw_asked_baseline AS {{ y }},
    {{ "_ipw_first_segment" if segmented else 0 }} AS _ipw_asked_segment, {{ "_ipw_segment_id" if segmented else 1 }} AS _ipw_asked_segment_id,
    _ipw_group AS _ipw_asked_cell_group, 1e0 AS _ipw_asked_raw_per, hash(hash({{ panel.own_identity | join(", ") }})) AS _ipw_asked_unit_key
{% else %}
SELECT *, CASE WHEN (SELECT pooled FROM arguments) THEN 0 ELSE _ipw_group END AS _ipw_asked_cell_group
{% endif %}
FROM {{ table }} JOIN {{ groups_join[0] }} ON {{ groups_join[1] }}
JOIN paths ON {% for column in panel.own_identity %}{{ column }} {{ "=" if loop.last else "IS NOT DISTINCT FROM" }} _ipw_key_{{ loop.index0 }}{{ " AND " if not loop.last }}{% endfor %}

{% if changes %}
JOIN (
    SELECT group_id AS _ipw_model, place AS _ipw_place, period AS _ipw_period, base AS _ipw_base FROM {{ stored("cells") }}
) ON _ipw_model = _ipw_group
{% endif %}
{% endfilter %}
