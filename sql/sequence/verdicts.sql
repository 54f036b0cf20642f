-- Whether a sequence's weights can be trusted, whatever the outcome. duckipw/status/sequence.toml explains the codes.
-- Reads figures, in which the segment is the period, comparisons and paths. Gives period_figures, and verdicts: a row
-- for each group, and one for all groups together, which is numbered -1.
{% from "sequence/parts.sql" import worth %}
{% from "diagnostics/parts.sql" import of_the_fit, of_the_flaws %}
{% if has_flaws %}{% include "diagnostics/flaws.sql" %}{% endif %}
{% set flaws = "nullif(flaw_message, '') || ' '" if has_flaws else "NULL" %}

-- A period whose treatments all follow from the earlier ones has nothing to balance.
{% filter step("period_figures") %}
SELECT *, is_open AND extreme_share > {{ MAX_SHARE_WITHOUT_COUNTERPART }} AS is_separated,
    is_open AND extreme_share > 1e-6 AND n_extreme > 0 AS is_strained,
    is_open AND n_uneven + n_uneven_squares > 0 AS is_uneven,
    {% set codes = [["is_separated", "regime_ruled_out"], ["is_uneven", "unequal_in_period"], ["is_strained", "regime_all_but_ruled_out"]] %}
    coalesce(failure_status, CASE{% for test, code in codes %} WHEN {{ test }} THEN '{{ status_of(code) }}'{% endfor %} ELSE 'ok' END) AS status,
    CASE WHEN failure IS NOT NULL THEN [failure]{% for test, code in codes %} WHEN {{ test }} THEN ['{{ code }}']{% endfor %} ELSE [] END AS reasons,
    coalesce(failure_message, CASE
        {% for test, code in codes %}
        WHEN {{ test }} THEN {{ sentence(code, strained_time='"time"', uneven_time='"time"', flaws=flaws) }}
        {% endfor %}
        ELSE {{ sentence("ok") }} END) AS message
FROM (
    SELECT figures.*, moment AS "time", n_treated + n_control AS n_units, CAST(n_treated AS DOUBLE) / nullif(n_units, 0) AS share_treated,
        coalesce(n_left, 0) AS n_left, max_abs_smd_before, uneven_covariate, target_size > 1e-6 * mass AS is_open
    FROM {{ "flawed AS " if has_flaws }}figures JOIN {{ stored("periods") }} ON period = segment + {{ skipped }}
    JOIN (SELECT cell_group, segment, sum(plain_1[1]) AS mass FROM arm_sums GROUP BY ALL) USING (cell_group, segment)
    LEFT JOIN (
        SELECT cell_group, segment, max(abs(treated_mean_before - control_mean_before) / sd) AS max_abs_smd_before,
            max_by(covariate, greatest(abs(smd) / smd_limit, abs(square_smd) / square_limit)) AS uneven_covariate
        FROM comparisons GROUP BY ALL
    ) USING (cell_group, segment)
    LEFT JOIN (
        SELECT group_id AS cell_group, last_period AS segment, count(*) AS n_left FROM paths WHERE NOT finishes AND sampling_weight > 0 GROUP BY ALL
    ) USING (cell_group, segment)
)
{% endfilter %}

-- A sample that lacks a regime's rare, heavy followers looks precise and is biased. So the factor by which the weights
-- inflate a variance is taken from all units' probabilities, and not from the followers' weights.
{% filter step("inflations") %}
SELECT coalesce(group_id, -1) AS cell_group, avg(pow(kept + 1e-60, -2)) / pow(avg(1 / (kept + 1e-60)), 2) AS of_dropout
    {%- for arm in [0, 1] %},
    greatest(avg(least(tail_{{ arm }}, 1e30)), 1) * of_dropout AS inflation_{{ arm }}
    {%- for k in shorter_horizons %}{% set follows = "FILTER (history >> " ~ (horizon - k) ~ " = " ~ arm * (2 ** k - 1) ~ ")" %},
    least({{ worth("count(*) " ~ follows, "pow(inflation_" ~ arm ~ ", " ~ k ~ "e0 / " ~ horizon ~ ")") }},
        pow(sum(sampling_weight * inverse_{{ k }}) {{ follows }}, 2) / sum(pow(sampling_weight * inverse_{{ k }}, 2)) {{ follows }}) AS worth_{{ arm }}_{{ k }}
    {%- endfor %}{% endfor %}

FROM paths WHERE finishes AND sampling_weight > 0
GROUP BY ROLLUP (group_id)
{% endfilter %}

-- The longest horizon over which the always treated and the never treated would both be enough, with room to spare.
{% filter step("horizons") %}
SELECT cell_group, inflation_0, inflation_1, CASE WHEN false THEN 0
    {% for k in shorter_horizons | reverse %}
    WHEN least(worth_0_{{ k }}, worth_1_{{ k }}) >= {{ 2 * MIN_EFFECTIVE_FOLLOWERS }} THEN {{ k }}
    {% endfor %}
    END AS advised_horizon
FROM inflations
{% endfilter %}

{% filter step("sequence_reasons") %}
SELECT *, coalesce(role = 'propensity', false) AS treatment_misfit, coalesce(role = 'dropout', false) AS dropout_misfit,
    n_left > 0 AS left_early, {{ (skipped > 0) | lower }} AS short_horizon, {{ adjusts_nothing | lower }} AS only_history
FROM (
    SELECT cell_group, any_value(failure) AS failure, any_value(failure_status) AS failure_status,
        any_value(failure_message) AS failure_message, sum(n_left) AS n_left, max(max_abs_smd) FILTER (is_open) AS max_abs_smd,
        {% for name in of_the_flaws if has_flaws %}
        first({{ name }} ORDER BY is_open DESC NULLS LAST, flaw_status <> 'ok' DESC, segment ASC) AS {{ name }},
        {% endfor %}
        bool_or(is_separated) AS regime_ruled_out, bool_or(is_strained) AS regime_all_but_ruled_out,
        max_by("time", (extreme_share, segment)) FILTER (is_open) AS strained_time, max(extreme_share) FILTER (is_open) AS extreme_share,
        bool_or(is_uneven) AS unequal_in_period, min("time") FILTER (is_uneven) AS uneven_time,
        min_by(uneven_covariate, segment) FILTER (is_uneven) AS uneven_covariate
    FROM period_figures GROUP BY ALL
)
LEFT JOIN {{ stored("causes") }} ON group_id = cell_group
{% endfilter %}

{% filter sums("group_verdicts") %}
SELECT cell_group, failure, max_abs_smd, role,
    {{ judgement("sequence", of_the_flaws if has_flaws else of_the_fit, "prior_", horizon=horizon, flaws=flaws) }}
FROM sequence_reasons
{% endfilter %}

-- Groups together are as bad as the worst that was fitted.
{% filter step("verdicts") %}
SELECT * FROM (
    SELECT *, 0 AS n_failed FROM group_verdicts
    UNION ALL (
        SELECT * REPLACE (-1 AS cell_group), count(failure) OVER () FROM group_verdicts
        ORDER BY failure IS NULL DESC, list_position({{ statuses }}, prior_status) DESC, group_verdicts.cell_group ASC LIMIT 1
    )
) LEFT JOIN horizons USING (cell_group)
{% endfilter %}
