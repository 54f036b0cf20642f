-- Whether each contrast in each cell can be trusted, whatever the outcome, and if not, why and what to do.
{% from "parts.sql" import same_cell, of_arm %}
WITH arms AS (
    SELECT weighting_id, estimand, cell_group, cell_segment, contrast, treated, control,
        {% for side, test in [["treated", "arm = contrast"], ["control", "arm = 0"]] %}
        CAST(sum(CASE WHEN {{ test }} THEN CASE WHEN unfitted THEN n_rows ELSE n_used END ELSE 0 END) AS BIGINT) AS n_{{ side }},
        max(CASE WHEN {{ test }} THEN 1 / weight_spread END) AS ess_{{ side }},
        max(CASE WHEN {{ test }} THEN weight_largest / nullif(weight_sum, 0) END) AS largest_share_{{ side }},
        sum(CASE WHEN {{ test }} THEN n_rows - n_scored ELSE 0 END) AS n_unscored_{{ side }},
        sum(CASE WHEN {{ test }} THEN n_clipped END) AS n_clipped_{{ side }},
        sum(CASE WHEN {{ test }} THEN n_capped END) AS n_capped_{{ side }},
        sum(CASE WHEN {{ test }} THEN n_clusters END) AS n_clusters_{{ side }},
        {% endfor %}
        sum(CASE WHEN arm = -1 THEN n_rows ELSE 0 END) AS n_no_treatment,
        sum(CASE WHEN arm >= 0 THEN n_scored - n_used ELSE 0 END) AS n_no_outcome,
        CAST(sum(CASE WHEN arm < 0 OR NOT unfitted THEN n_rows - n_used ELSE 0 END) AS BIGINT) AS n_excluded,
        max(CASE WHEN arm = -2 THEN n_clusters END) AS n_clusters,
        {% if censoring %}
        CAST(sum(CASE WHEN arm IN (0, contrast) AND unfollowed_share > 1e-9 THEN n_unfollowed ELSE 0 END) AS BIGINT) AS n_unfollowed,
        coalesce(max(CASE WHEN arm IN (0, contrast) THEN unfollowed_share END), 0) AS unfollowed_share,
        {% endif %}
        sum(in_target * target_sum) AS target_size,
        sum(CASE WHEN stranded_size > 0 AND estimand NOT IN ('ATO', 'ATM') THEN stranded_rows ELSE 0 END) AS n_extreme,
        coalesce(sum(stranded_size) / nullif(sum(in_target * target_sum), 0), 0) AS extreme_share
    FROM (
        SELECT *, in_target * {{ of_arm("target_stranded", "contrast") }} AS stranded_size, {{ of_arm("n_stranded", "contrast") }} AS stranded_rows,
            n_scored = 0 AND failed_group IS NOT NULL AS unfitted
        FROM totals JOIN contrasts ON focal IN (0, contrast)
        LEFT JOIN (SELECT group_id AS failed_group FROM {{ stored.failures }}) ON failed_group = cell_group
    )
    GROUP BY 1, 2, 3, 4, 5, 6, 7
),
named AS (
    SELECT *, concat(covariate, ' = ' || level) AS name,
        {% for side, other in [["treated", "control"], ["control", "treated"]] %}
        {% set others = other ~ ("_mean_after" if censoring else "_mean_before") %}
        {% set one_sided = "kind <> 'continuous' AND least(" ~ others ~ ", high - " ~ others ~ ") < 1e-13 * high" %}
        -- The target's rows in a level, or at one value of a flag, where the other arm has no weight.
        CASE WHEN estimand IN ('ATE', '{{ "ATT" if side == "treated" else "ATU" }}') AND {{ one_sided }}
            THEN nullif(round(n_{{ side }} * abs({{ side }}_mean_before - round({{ others }} / high) * high) / high), 0) END AS only_{{ side }},
        CASE WHEN NOT ({{ one_sided }}) THEN NULL
            WHEN {{ others }} < high / 2
            THEN concat(covariate, ' = ', coalesce(level, regexp_replace(CAST(centre + high / factor AS VARCHAR), '[.]0$', '')))
            ELSE concat(covariate, coalesce(' = ' || other_level, ' <> ' || level, ' = ' || regexp_replace(CAST(centre AS VARCHAR), '[.]0$', '')))
        END AS only_{{ side }}_name{{ "" if loop.last else "," }}
        {% endfor %}
    FROM comparisons
),
worst AS (
    SELECT weighting_id, cell_group, cell_segment, contrast,
        max(abs(smd)) AS largest_smd,
        max(abs(square_smd)) AS max_abs_square_smd,
        count_if(abs(smd) > smd_limit) AS n_uneven,
        count_if(abs(square_smd) > square_limit) AS n_uneven_squares,
        max_by(smd_limit, abs(smd)) AS smd_limit,
        max_by(square_limit, abs(square_smd)) AS square_limit,
        -- Words cost more than all the sums, so only the terms at fault get any. max_by skips the others.
        max_by(CASE WHEN abs(smd) > smd_limit THEN concat(name, ' (SMD ', round(smd, 2), ')') END, abs(smd)) AS uneven,
        max_by(CASE WHEN abs(square_smd) > square_limit THEN concat(covariate, ' (variance ratio ', round(treated_variance_after / nullif(control_variance_after, 0), 2),
            '), which equal means do not mend. Refit with spline(', covariate, ') among the covariates, or with more spline terms.') END,
            abs(square_smd)) AS uneven_square,
        max_by(name, abs(treated_mean_before - control_mean_before) / sd) AS most_different,
        {% for side in ["treated", "control"] %}
        {% set rows = "CAST(only_" ~ side ~ " AS BIGINT) || ' rows with ' || only_" ~ side ~ "_name" %}
        {% set members = "treated" if side == "treated" else "controls" %}
        {% if censoring %}
        max_by({{ rows }} || ' are {{ members }}, and no such row of the other arm has an outcome', only_{{ side }}) AS only_{{ side }},
        {% else %}
        max_by('all ' || {{ rows }} || ' are {{ members }}', only_{{ side }}) AS only_{{ side }},
        {% endif %}
        {% endfor %}
        coalesce(max(only_treated), 0) + coalesce(max(only_control), 0) AS n_one_armed
    FROM named
    GROUP BY 1, 2, 3, 4
),
joined AS (
    -- Learned and supplied scores need not show a one-armed level, nor do any scores within a part of the rows.
    SELECT *, greatest(n_extreme, n_lonely{{ ", n_unfollowed" if censoring else "" }}) AS n_stranded,
        greatest(extreme_share{{ ", unfollowed_share" if censoring else "" }}, coalesce(n_lonely / nullif(CASE estimand
        WHEN 'ATT' THEN n_treated WHEN 'ATU' THEN n_control ELSE n_treated + n_control END, 0), 0)) AS stranded_share
    FROM (
        SELECT arms.*, worst.* EXCLUDE (weighting_id, cell_group, cell_segment, contrast),
            CASE WHEN n_one_armed >=
--if segmented or drops or across
                {{ limits.MIN_ONE_ARMED_ROWS }}
--else
                1
--end
            THEN n_one_armed ELSE 0 END AS n_lonely
        FROM arms
        LEFT JOIN worst ON worst.weighting_id = arms.weighting_id AND worst.contrast = arms.contrast AND {{ same_cell("worst", "arms") }}
    )
),
problems AS (
    SELECT joined.*, CASE WHEN ess_treated + ess_control > 0 THEN coalesce(largest_smd, 0) END AS max_abs_smd,
        failures.status AS fit_status, failures.message AS fit_problem,
        CASE WHEN least(n_treated, n_control) < {{ limits.MIN_ARM_ROWS }}
            THEN concat('There are ', n_treated, ' treated rows and ', n_control, ' controls, and each arm needs at least {{ limits.MIN_ARM_ROWS }}. Add rows, or pool these with others.')
        {% if clustered %}
            WHEN least(n_clusters_treated, n_clusters_control) < {{ limits.MIN_ARM_ROWS }}
            THEN concat('An arm has only ', least(n_clusters_treated, n_clusters_control), ' clusters, and each needs at least {{ limits.MIN_ARM_ROWS }}. Add clusters, or use a finer unit.')
        {% endif %}
        END AS size_problem,
        CASE
        {% if censoring %}
        WHEN n_unfollowed > 0 AND unfollowed_share >= extreme_share THEN concat(n_unfollowed, ' rows (', round(100 * unfollowed_share, 2),
            '% of an arm''s weight) are of a kind that is never followed up, so no outcome can stand for theirs; ipw_model ',
            'shows which kind. Leave those rows out, or refit with missing_outcome=''drop'' for the effect on the others.')
        {% endif %}
        WHEN n_stranded > 0 OR stranded_share > {{ limits.MAX_SHARE_WITHOUT_COUNTERPART }} THEN concat(
            CASE WHEN n_stranded > 0 THEN concat(CAST(n_stranded AS BIGINT), ' rows (', round(100 * stranded_share, 2), '% of the target population)') ELSE 'The rows' END,
            ' have no counterpart in the other arm: ',
            coalesce(
                nullif(concat_ws(', and ', only_treated, only_control), ''),
                'the arms are separated, most of all by ' || most_different, 'their scores are extreme'),
            '. Leave those rows out or refit with trim, or ask for the ATO.')
        END AS overlap_problem,
        nullif(concat_ws(' ',
            'The weights leave the arms unequal in ' || uneven || CASE WHEN n_uneven > 1 THEN concat(' and ', n_uneven - 1, ' more') ELSE '' END ||
--if segmented
            '. Refit with the segment column in by, or in interact(...) among the covariates.',
--else
            {% if balancing %}
            '. Refit on the rows that remain, without cap or dropped outcomes.',
            {% else %}
            '. Refit with method=''entropy'' to balance the means exactly, or add spline(...) or interact(...) terms.',
            {% endif %}
--end
            'The arms differ in the spread of ' || uneven_square), '') AS balance_problem,
        CASE WHEN least(ess_treated, ess_control) < {{ limits.MIN_EFFECTIVE_ROWS }} OR greatest(largest_share_treated, largest_share_control) > {{ limits.MAX_WEIGHT_SHARE }}
            THEN concat('An arm rests on few rows: its effective size is ', round(least(ess_treated, ess_control), 1), ', and one row has ',
                round(100 * greatest(largest_share_treated, largest_share_control), 1), '% of its weight. Add rows, refit with trim or cap, or ask for the ATO.')
        END AS weight_problem,
        CASE WHEN n_clusters < {{ limits.MIN_CLUSTERS }}
            THEN concat('With only ', n_clusters, ' clusters (under {{ limits.MIN_CLUSTERS }}) the interval is too narrow. Add clusters, or use a finer unit.')
        END AS cluster_problem
    FROM joined
    LEFT JOIN {{ stored.failures }} AS failures ON failures.group_id = cell_group
--if across
        AND false
--end
)
SELECT *,
    CASE
        WHEN fit_status IS NOT NULL THEN fit_status
        WHEN size_problem IS NOT NULL THEN 'too_few_rows'
        WHEN stranded_share > {{ limits.MAX_SHARE_WITHOUT_COUNTERPART }} THEN 'no_overlap'
        WHEN overlap_problem IS NOT NULL THEN 'weak_overlap'
        WHEN balance_problem IS NOT NULL THEN 'imbalanced'
        WHEN coalesce(weight_problem, cluster_problem) IS NOT NULL THEN 'weak_overlap'
        ELSE 'ok'
    END AS verdict,
    coalesce(fit_problem, size_problem, concat_ws(' ',
        overlap_problem,
        CASE WHEN stranded_share <= {{ limits.MAX_SHARE_WITHOUT_COUNTERPART }} THEN nullif(concat_ws(' ', balance_problem, weight_problem, cluster_problem), '') END,
        {% if trimmed %}
        concat('Trimming changed the population: this is the effect on rows with scores from ', {{ trimmed }}, ', without ',
            n_unscored_treated, ' treated rows and ', n_unscored_control, ' controls'
--if across
            , ', those of groups that could not be fitted among them'
--end
            , '.'),
        {% else %}
        CASE WHEN n_unscored_treated + n_unscored_control > 0
            THEN concat(n_unscored_treated + n_unscored_control, ' rows of groups that could not be fitted are left out.') END,
        {% endif %}
        {% for name, verb in [["clipped", "Scores were clipped"], ["capped", "Weights were capped"]] if (clipped if name == "clipped" else capped) %}
        concat('{{ verb }} in ', CAST(n_{{ name }}_treated AS BIGINT), ' treated rows and ', CAST(n_{{ name }}_control AS BIGINT), ' controls.'),
        {% endfor %}
        CASE WHEN n_no_treatment > 0 THEN concat(n_no_treatment, ' rows have no treatment value and are left out.') END,
        CASE WHEN n_no_outcome > 0 THEN concat(n_no_outcome, ' rows {{ "were lost to follow-up" if censoring else "have no outcome" }}{{ "" if sample_weight == "1e0" else " or have no sampling weight" }} and are {{ "weighted for" if censoring else "left out" }}.') END
    )) AS reasons
FROM problems
