-- The table's rows under our names, once for each outcome.
-- Reads asked: source, with the columns that the call names. Gives units:
--   arm, group_id, sampling_weight   a row without a score is not scored, and its sampling weight is 0
--   y, per                           the outcome, and its denominator, which is 1 unless the call names one
--   base_weight                      the sampling weight, or 0 for a row that is dropped for a missing outcome
--   fitted_a                         the probability of arm a; the other nuisance models' predictions likewise
--   x_j, level_c                     numeric term j, and the term that is 1 for category c
--   outcome_id, cell_group, segment  and whatever else the call names
{% set y, per = "_ipw_asked_raw_y", "_ipw_asked_raw_per" %}
{% if transported %}
-- A row outside the trial needs no outcome.
{% set y, per = [y, per] | fill("CASE WHEN " ~ arm ~ " < 0 THEN 0 ELSE {} END") %}
{% endif %}
{% macro filled(value) %}coalesce(nullif({{ value }}, CAST('nan' AS DOUBLE)), 0){% endmacro %}

{% filter rows("counted_units" if counted else "units") %}
SELECT COLUMNS('(?i)^_ipw_asked_(.+)') AS "\1", {{ "_ipw_group" if by else "0" }} AS group_id, {{ arm }} AS arm,
    {{ scored }} AS scored, {{ sampling_weight }} AS sampling_weight,{{ " _ipw_rows AS group_size," if by }}
    {% if missing == "drop" %}
    {{ filled(y) }} AS y, {{ filled(per) }} AS per, _ipw_asked_outcome_id AS sample_id,
    CASE WHEN NOT isnan({{ y }}) AND NOT isnan({{ per }}) THEN {{ sampling_weight }} ELSE 0 END AS base_weight,
    {% elif missing == "zero" %}
    {{ filled(y) }} AS y, {{ filled(per) }} AS per, 1 AS sample_id, {{ sampling_weight }} AS base_weight,
    {% elif censored %}
    CASE {{ observed }} WHEN 1 THEN {{ y }} ELSE 0 END AS y, CASE {{ observed }} WHEN 1 THEN {{ per }} ELSE 0 END AS per,
    1 AS sample_id, {{ sampling_weight }} AS base_weight,
    {% else %}
    {{ y }} AS y, {{ per }} AS per, 1 AS sample_id, {{ sampling_weight }} AS base_weight,
    {% endif %}
    {{ unit_columns | commas }}
FROM {{ asked | default("asked") }} CROSS JOIN guard WHERE _ipw_is_fresh
{% endfilter %}
