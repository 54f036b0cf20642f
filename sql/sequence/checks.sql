-- ipw_diagnostics of a sequence: the figures of each period. The last also has the tests of the models.
-- Reads period_figures. Gives checks.
{% macro check(metric, threshold="NULL", fails="false", reason=none, value=none) -%}
{metric: '{{ metric }}', value: CAST({{ value or metric }} AS DOUBLE), threshold: CAST({{ threshold }} AS DOUBLE),
            status: coalesce(failure_status, CASE WHEN {{ fails }} THEN '{{ status_of(reason) if reason else "ok" }}' ELSE 'ok' END)}
{%- endmacro %}

{% filter step("checks") %}
SELECT * EXCLUDE (listed), generate_subscripts(listed, 1) AS place, unnest(listed, max_depth := 2)
FROM (
    SELECT cell_group, segment, "time", estimand, treated, control, [
        {% for side in ["treated", "control"] %}
        {{ check("n_" ~ side) }}, {{ check("ess_" ~ side) }},
        {{ check("max_weight_share_" ~ side, value="largest_share_" ~ side) }},
        {% endfor %}
        {{ check("n_left") }},
        {{ check("n_without_overlap", 0, "is_strained", "regime_all_but_ruled_out", "n_extreme * CAST(is_strained AS INTEGER)") }},
        {{ check("share_without_overlap", MAX_SHARE_WITHOUT_COUNTERPART, "is_separated", "regime_ruled_out", "extreme_share * CAST(is_open AS INTEGER)") }},
        {{ check("max_abs_smd", "smd_limit", "is_open AND n_uneven > 0", "unequal_in_period") }},
        {{ check("max_abs_smd_of_square", "square_limit", "is_open AND n_uneven_squares > 0", "unequal_in_period", "max_abs_square_smd") }}
    ] || CASE WHEN segment = {{ horizon }} THEN [
        {{ check("n_misfitted_models", 0, "role IS NOT NULL", "treatment_misfit", "role IS NOT NULL") }}
    ] ELSE [] END AS listed
    FROM period_figures LEFT JOIN (SELECT cell_group, role FROM {{ stored("verdicts") }}) USING (cell_group)
)
{% endfilter %}
