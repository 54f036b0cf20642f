-- What the results along a curve share. Each reads the columns of inference/compared.sql.
{% from "inference/student.sql" import p_value %}

-- Gives the step `name`: the step `source`, which has a column for each of this stage's reasons, with reasons, status
-- and message; and if_estimated and if_bounded, which are 1 where the estimate and its interval may be shown.
{% macro judged(name, source, stage, unbounded="false") %}
{% filter step(name) %}
SELECT *, CASE WHEN status NOT IN {{ NO_ESTIMATE }} THEN 1 END AS if_estimated,
    CASE WHEN NOT (curve_replicates_failed OR {{ unbounded }}) THEN if_estimated END AS if_bounded,
    {{ p_value("distance", "if_bounded") }}
FROM (SELECT *, {{ judgement(stage, ["curve_reasons", "curve_status", "curve_message"], "") }} FROM {{ source }})
{% endfilter %}
{% endmacro %}

-- The smaller of the arms' effective sizes, from a tally of weights and one of their squares.
{% macro least_effective(weights, squares) -%}
least({% for arm in ["one", "other"] %}coalesce(pow({{ arm }}.{{ weights }}, 2) / nullif(greatest({{ arm }}.{{ squares }}, 0), 0), 0){{ ", " if loop.first }}{% endfor %})
{%- endmacro %}
