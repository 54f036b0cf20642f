-- Whether the trial can stand for the rows outside it, on top of the verdict on its arms.
-- Reads arm_verdicts, which is the step of diagnostics/verdicts.sql, and has a row for the two populations in each cell.
-- Gives verdicts. That row stays only in a query that lists it.
{% from "parts.sql" import same %}

{% filter step("trial_reasons") %}
SELECT arms.* EXCLUDE (prior_reasons, prior_status, prior_message)
        REPLACE (pair.max_abs_smd AS max_abs_smd, coalesce(misfits.cause, arms.missed) AS missed),
    arms.prior_reasons AS arm_reasons, arms.prior_status AS arm_status, arms.prior_message AS arm_message, pair AS sides,
    pair.n_treated < {{ MIN_ARM_ROWS }} AS few_outside,
    pair.share_without_overlap > {{ MAX_SHARE_WITHOUT_COUNTERPART }} AS unlike_trial,
    pair.n_without_overlap > 0 AS some_unlike_trial,
    {{ "pair.flaw_status = 'imbalanced' AND arms.flaw_status <> 'imbalanced'" if has_flaws else "false" }} AS misled_trial_model,
    pair.n_uneven > 0 AS unequal_populations,
    pair.n_uneven_squares > 0 AS unequal_population_spread,
    pair.implied_ratio > {{ MAX_IMPLIED_VARIANCE_RATIO }} AND NOT coalesce(arms.thin_tail, false) AS thin_trial,
    {{ clustered | lower }} AND pair.n_clusters_control < {{ MIN_CLUSTERS }} AND NOT arms.few_clusters AS few_trial_clusters,
    true AS transported
FROM arm_verdicts AS arms
JOIN arm_verdicts AS pair ON pair.population = {{ TRIAL_POPULATION }} AND {{ same("pair", "arms", ["sample_id", "cell_group"]) }}
LEFT JOIN {{ stored("trial_misfits") }} AS misfits
    ON misfits.group_id = CASE WHEN (SELECT pooled FROM arguments) THEN -1 ELSE arms.cell_group END
WHERE arms.population <> {{ TRIAL_POPULATION }}
{% endfilter %}

{% filter step("verdicts") %}
SELECT * EXCLUDE (sides), {{ judgement("trial", ["arm_reasons", "arm_status", "arm_message"], "prior_",
    n_outside="sides.n_treated", n_unlike="sides.n_without_overlap", unlike_share="sides.share_without_overlap",
    cause="coalesce(sides.treated_level_name, 'they differ most in ' || sides.most_different)",
    terms="concat(sides.most_uneven, ' and ' || nullif(sides.n_uneven - 1, 0) || ' more')",
    in_by="CASE WHEN segmented THEN ', and the segment column in by' END",
    flaw="sides.flaw_message" if has_flaws else "NULL", spread="sides.uneven_square", trial_clusters="sides.n_clusters_control") }}
FROM trial_reasons
{% if lists_populations %}
UNION ALL BY NAME
SELECT * FROM arm_verdicts WHERE population = {{ TRIAL_POPULATION }}
{% endif %}
{% endfilter %}
