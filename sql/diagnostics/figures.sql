-- The figures by which each contrast's weights are judged: size, overlap and balance.
-- Reads arm_sums, comparisons and contrast_names. Gives figures, for each sample, population, cell and contrast.
{% from "parts.sql" import number, same %}
{% set cell = "sample_id, population, cell_group, segment, contrast" %}

{% filter step("arm_figures") %}
SELECT {{ cell }}, estimand, focal, treated, control, failure, failure_status, failure_message,
    {% for side, test in [["treated", "arm = contrast"], ["control", "arm = 0"]] %}
    CAST(sum(CASE WHEN {{ test }} THEN CASE WHEN unfitted THEN n_rows ELSE n_used END ELSE 0 END) AS BIGINT) AS n_{{ side }},
    max(CASE WHEN {{ test }} THEN pow(weighted_1[1], 2) / nullif(weighted_squares, 0) END) AS ess_{{ side }},
    max(CASE WHEN {{ test }} THEN weighted_largest / nullif(weighted_1[1], 0) END) AS largest_share_{{ side }},
    {% for name, value in {"n_unscored": "n_rows - n_scored", "n_clipped": "n_clipped", "n_capped": "n_capped", "n_clusters": "n_clusters"} | items %}
    CAST(sum(CASE WHEN {{ test }} THEN {{ value }} ELSE 0 END) AS BIGINT) AS {{ name }}_{{ side }},
    {% endfor %}
    {% endfor %}
    {{ 0 if transported else "sum(CASE WHEN arm < 0 THEN n_rows ELSE 0 END)" }} AS n_no_treatment,
    {% if by %}
    -- Pooled groups leave out those that failed. Trimmed rows have no score either, but are not to be counted.
    CAST(least(sum(CASE WHEN arm >= 0 THEN n_rows - n_scored ELSE 0 END), max(n_failed)) AS BIGINT) AS n_left_out,
    coalesce(1e0 * least(sum(CASE WHEN in_population THEN n_rows - n_scored ELSE 0 END), max(n_failed))
        / nullif(sum(CASE WHEN in_population THEN n_rows ELSE 0 END), 0), 0) AS left_out_share,
    {% else %}
    0 AS n_left_out, 0e0 AS left_out_share,
    {% endif %}
    sum(CASE WHEN arm >= 0 THEN n_scored - n_used ELSE 0 END) AS n_no_outcome,
    CAST(sum(CASE WHEN arm < 0 OR NOT unfitted THEN n_rows - n_used ELSE 0 END) AS BIGINT) AS n_excluded,
    sum(CASE WHEN arm IN (0, contrast) AND unfollowed_share > 1e-9 THEN n_unfollowed ELSE 0 END) AS n_unfollowed,
    coalesce(max(CASE WHEN arm IN (0, contrast) THEN unfollowed_share END), 0) AS unfollowed_share,
    -- Rows with extreme weights are rare in their own arm, and a sample that lacks them looks more precise than it is.
    greatest({% for a in ["0", "contrast"] %}sum(implied_squares[{{ a }} + 1]) / nullif(max(CASE arm WHEN {{ a }} THEN weighted_squares END), 0){{ ",\n        " if loop.first }}{% endfor %}) AS implied_ratio,
    sum(target_sum) AS target_size,
    sum(CASE WHEN target_violating[contrast] > 0 AND estimand NOT IN ('ATO', 'ATM') THEN n_violating[contrast] ELSE 0 END) AS n_extreme,
    coalesce(sum(target_violating[contrast]) / nullif(sum(target_sum), 0), 0) AS extreme_share
FROM (
    SELECT *, n_scored = 0 AND failure IS NOT NULL AS unfitted, arm >= 0 AND (estimand = 'ATE' OR arm = focal) AS in_population
    FROM arm_sums JOIN contrast_names USING (population)
    {% if by %}
    CROSS JOIN (
        SELECT coalesce(sum(n_rows), 0) AS n_failed FROM {{ stored("groups") }} JOIN {{ stored("failures") }} USING (group_id) CROSS JOIN arguments
        WHERE pooled
    )
    {% endif %}
    LEFT JOIN (SELECT * FROM {{ stored("failures") }} WHERE NOT (SELECT pooled FROM arguments)) ON group_id = cell_group
)
GROUP BY ALL
{% endfilter %}

-- The population's rows in a level, or at one value of a flag, where the other arm has no weight.
{% filter step("one_armed") %}
SELECT *, concat(covariate, ' = ' || level) AS term_name
    {%- for side, other, estimand in [["treated", "control", "ATT"], ["control", "treated", "ATU"]] %},
    {{ other }}_mean_{{ "after" if censored else "before" }} AS {{ other }}_level,
    CASE WHEN estimand IN ('ATE', '{{ estimand }}'){{ " AND focal < 0" if transported and side == "control" }} AND kind <> 'continuous' AND least({{ other }}_level, high - {{ other }}_level) < 1e-13 * high
        THEN nullif(round(n_{{ side }} * abs({{ side }}_mean_before - round({{ other }}_level / high) * high) / high), 0) END AS only_{{ side }}
    {%- endfor %}

FROM comparisons
{% endfilter %}

{% set high_name = "' = ' || coalesce(level, " ~ number("centre + high / factor") ~ ")" %}
{% set low_name = "coalesce(' = ' || other_level, ' <> ' || level, ' = ' || " ~ number("centre") ~ ")" %}
{% set many_arms = arms | length > 2 and not censored %}
{% if many_arms %}{% include "diagnostics/absent_levels.sql" %}{% endif %}

{% filter step("term_figures") %}
SELECT {{ cell }},
    max(abs(smd)) AS largest_smd, max(abs(square_smd)) AS max_abs_square_smd,
    max_by(smd_limit, abs(smd)) AS smd_limit, max_by(square_limit, abs(square_smd)) AS square_limit,
    count_if(abs(smd) > smd_limit) AS n_uneven, count_if(abs(square_smd) > square_limit) AS n_uneven_squares,
    -- Words cost more than all the sums, so only the terms at fault get any. max_by skips the others.
    max_by(CASE WHEN abs(smd) > smd_limit THEN concat(term_name, ' (SMD ', round(smd, 2), ')') END, abs(smd)) AS most_uneven,
    max_by(CASE WHEN abs(square_smd) > square_limit THEN covariate END, abs(square_smd)) AS uneven_square,
    max_by(CASE WHEN abs(square_smd) > square_limit THEN treated_variance_after / nullif(control_variance_after, 0) END, abs(square_smd)) AS variance_ratio,
    max_by(covariate, abs(treated_mean_before - control_mean_before) / sd) AS most_different,
    -- All controls have one value, though many would differ at the treated rows' rate, which is at least this ratio.
    min(CASE WHEN control_variance_before <= greatest(negligible, 1e-13 * treated_variance_before) AND (kind <> 'level' OR control_mean_before > 0.5)
        AND least(n_control, n_treated) * pow(treated_mean_before - control_mean_before, 2)
            > {{ MIN_EXPECTED_DIFFERING }} * (pow(treated_mean_before - control_mean_before, 2) + treated_variance_before) + n_control * negligible
        THEN covariate END) AS blank_covariate,
    {% for side, other, members in [["treated", "control", "treated"], ["control", "treated", "controls"]] %}
    max_by(CASE WHEN only_{{ side }} > 0 THEN {{ sentence("level_without_outcomes" if censored else "level_in_one_arm",
        rows="CAST(only_" ~ side ~ " AS BIGINT)", members="CASE focal WHEN 1 THEN treated ELSE '" ~ members ~ "' END" if transported else "'" ~ members ~ "'",
        value="CASE WHEN " ~ other ~ "_level < high / 2 THEN " ~ high_name ~ " ELSE " ~ low_name ~ " END") }}
        END, only_{{ side }}) AS {{ side }}_level_name,
    {% endfor %}
    coalesce(max(only_treated), 0) + coalesce(max(only_control), 0) AS n_one_armed
FROM one_armed
GROUP BY ALL
{% endfilter %}

-- Learned and supplied scores need not show a one-armed level, nor do any scores within a part of the rows.
-- There a small level often lacks an arm by chance.
{% filter step("figures") %}
SELECT arms.*, terms.* EXCLUDE ({{ cell }}), segmented, missed,
    {{ "absent_levels.absent_level" if many_arms else "nullif(concat_ws(', and ', treated_level_name, control_level_name), '')" }} AS absent_level,
    {{ "n_arms," if by and arms | length > 2 }}
    {{ "cluster_counts.n_clusters" if clustered else "NULL" }} AS n_clusters,
    CASE WHEN ess_treated + ess_control > 0 THEN coalesce(largest_smd, 0) END AS max_abs_smd,
    CASE WHEN n_one_armed >= CASE WHEN partial OR {{ auto | lower }} THEN {{ MIN_ONE_ARMED_ROWS }} ELSE 1 END THEN n_one_armed ELSE 0 END AS n_in_level,
    CAST(greatest(n_extreme, n_in_level, n_unfollowed) AS BIGINT) AS n_without_overlap,
    greatest(extreme_share, unfollowed_share, coalesce(n_in_level / nullif(CASE
        WHEN focal > 0 THEN n_treated WHEN focal = 0 THEN n_control ELSE n_treated + n_control END, 0), 0)) AS share_without_overlap
FROM arm_figures AS arms CROSS JOIN arguments
LEFT JOIN (SELECT group_id, cause AS missed FROM {{ stored("causes") }} WHERE role = 'misfit' AND NOT {{ auto | lower }})
    ON group_id = CASE WHEN pooled THEN -1 ELSE arms.cell_group END
LEFT JOIN term_figures AS terms ON {{ same("terms", "arms", ["sample_id", "population", "cell_group", "contrast"]) }}
{% if many_arms %}
LEFT JOIN absent_levels ON {{ same("absent_levels", "arms", ["sample_id", "population", "cell_group", "contrast"]) }}
{% endif %}
{% if by and arms | length > 2 %}
LEFT JOIN (
    SELECT its_sample, its_population, its_group, count_if(n >= {{ MIN_ARM_ROWS }}) AS n_arms
    FROM (
        SELECT sample_id AS its_sample, population AS its_population, cell_group AS its_group, arm, sum(n_scored) AS n
        FROM arm_sums WHERE arm >= 0 GROUP BY ALL
    )
    GROUP BY ALL
) ON its_sample = arms.sample_id AND its_population = arms.population AND its_group = arms.cell_group
{% endif %}
{% if clustered %}
LEFT JOIN cluster_counts ON {{ same("cluster_counts", "arms", ["sample_id", "cell_group"]) }}
{% endif %}
{% endfilter %}
