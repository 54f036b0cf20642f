-- ipw_diagnostics of a sequence: the figures of each period. The last also has the tests of the models.
-- Reads period_figures. Gives checks.
{% from "diagnostics/parts.sql" import check, flaw_checks %}

{% filter step("checks") %}
SELECT * EXCLUDE (listed), generate_subscripts(listed, 1) AS place, unnest(listed, max_depth := 2)
FROM (
    SELECT cell_group, segment, "time", estimand, CAST(NULL AS VARCHAR) AS outcome, treated, control, [
        {% for side in ["treated", "control"] %}
        {{ check("n_" ~ side, "n_" ~ side) }}, {{ check("ess_" ~ side, "ess_" ~ side) }},
        {{ check("max_weight_share_" ~ side, "largest_share_" ~ side) }},
        {% endfor %}
        {{ check("n_left", "n_left") }},
        {{ flaw_checks("is_open") }}
        {{ check("n_without_overlap", "n_extreme * CAST(is_strained AS INTEGER)", 0, "is_strained", "regime_all_but_ruled_out") }},
        {{ check("share_without_overlap", "extreme_share * CAST(is_open AS INTEGER)", MAX_SHARE_WITHOUT_COUNTERPART, "is_separated", "regime_ruled_out") }},
        {{ check("max_abs_smd", "max_abs_smd", "smd_limit", "is_open AND n_uneven > 0", "unequal_in_period") }},
        {{ check("max_abs_smd_of_square", "max_abs_square_smd", "square_limit", "is_open AND n_uneven_squares > 0", "unequal_in_period") }}
    ] || CASE WHEN segment = {{ horizon }} THEN [
        {{ check("n_misfitted_models", "role IS NOT NULL", 0, "role IS NOT NULL", "treatment_misfit") }}
    ] ELSE [] END AS listed
    FROM period_figures LEFT JOIN (SELECT cell_group, role FROM {{ stored("verdicts") }}) USING (cell_group)
)
{% endfilter %}
