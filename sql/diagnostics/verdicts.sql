-- Whether each contrast can be trusted, whatever the outcome. Each condition is named by its reason code, and
-- duckipw/status/messages.toml has that code's status and sentence.
-- Reads figures. Gives verdicts: the figures, with prior_reasons, prior_status and prior_message.
{% from "parts.sql" import served_by_auto %}
{% from "diagnostics/parts.sql" import of_the_fit, of_the_flaws %}
{% if has_flaws %}{% include "diagnostics/flaws.sql" %}{% endif %}

{% filter step("weight_reasons") %}
SELECT *,
    least(n_treated, n_control) < {{ MIN_ARM_ROWS }} AS few_rows,
    {{ (clustered and allows_few_clusters is undefined) | lower }} AND least(n_clusters_treated, n_clusters_control) < {{ MIN_ARM_ROWS }} AS few_clusters_in_arm,
    {{ "n_arms < " ~ arms | length ~ " AND estimand IN ('ATO', 'ATM')" if by and arms | length > 2 else "false" }} AS absent_arm,

    share_without_overlap > {{ MAX_SHARE_WITHOUT_COUNTERPART }} AS many_lack_overlap,
    n_unfollowed > 0 AND unfollowed_share >= extreme_share AS lack_follow_up,
    lack_follow_up AND many_lack_overlap AS never_followed_up,
    NOT lack_follow_up AND many_lack_overlap AS no_counterparts,
    lack_follow_up AS some_never_followed_up,
    NOT lack_follow_up AND n_without_overlap > 0 AS some_without_counterparts,

    n_uneven > 0 AND NOT segmented AND NOT {{ balancing | lower }} AS unequal_means,
    n_uneven > 0 AND NOT segmented AND {{ (balancing and not auto) | lower }} AS balance_undone,
    n_uneven > 0 AND NOT segmented AND {{ auto | lower }} AS balance_out_of_reach,
    n_uneven > 0 AND segmented AS unequal_in_segment,
    -- method='auto' balances curves within a tolerance, and its interval allows for what is left.
    n_uneven_squares > 0 AND NOT {{ auto | lower }} AS unequal_spread,
    implied_ratio > {{ MAX_IMPLIED_VARIANCE_RATIO }} AND NOT {{ auto | lower }} AS thin_tail,

    least(ess_treated, ess_control) < {{ MIN_EFFECTIVE_ROWS }}
        OR greatest(largest_share_treated, largest_share_control) > {{ MAX_WEIGHT_SHARE }} AS extreme_weights,
    n_clusters < {{ MIN_CLUSTERS }} AS few_clusters,

    {{ unadjusted | lower }} AS unadjusted,
    blank_covariate IS NOT NULL AND n_without_overlap = 0 AND {{ "false" if recorded_after else "true" }} AS blank_among_controls,

    {{ trimmed | lower }} AS trimmed,
    left_out_share > {{ MAX_SHARE_WITHOUT_COUNTERPART }} AS many_groups_left_out,
    n_left_out > 0 AND NOT many_groups_left_out AS groups_left_out,
    {{ clipped | lower }} AS clipped,
    {{ capped | lower }} AS capped,
    n_no_treatment > 0 AS missing_treatment,
    n_no_outcome > 0 AND NOT {{ censored | lower }} AS missing_outcome,
    n_no_outcome > 0 AND {{ censored | lower }} AS lost_to_follow_up,

    {% set segments = "CASE WHEN segmented THEN ', and the segment column in by' END" %}
    {% if auto %}
    CASE WHEN segmented THEN {{ sentence("use_by") }} END AS remedy
    {% else %}
    CASE {{ "WHEN numeric_code OR later_covariate THEN NULL " if has_flaws }}WHEN {{ offers_auto | lower }} AND {{ served_by_auto() }} THEN {{ sentence("use_auto", segments=segments,
        for_estimand="CASE WHEN estimand <> 'ATT' THEN " ~ sentence("auto_estimand") ~ " END", other_changes=changes_for_auto,
        first="CASE WHEN absent_level IS NULL AND (some_without_counterparts OR thin_tail OR extreme_weights) THEN " ~ sentence("auto_first") ~ " END") }}
        ELSE {{ sentence("fit_scores" if supplied else "add_terms", segments=segments) }} END AS remedy
    {% endif %}
FROM {{ "flawed" if has_flaws else "figures" }}
{% endfilter %}

{% set perhaps_after = sentence("perhaps_after", covariate="blank_covariate") %}
{% filter step("arm_verdicts" if transported else "verdicts") %}
SELECT *, {{ judgement("weights", of_the_flaws if has_flaws else of_the_fit, "prior_",
    rows="CASE WHEN n_without_overlap > 0 THEN format('{} rows ({:.2f}% of the target population)', n_without_overlap, 100 * share_without_overlap) ELSE 'The rows' END",
    cause="coalesce(absent_level, " ~ ("CASE WHEN n_without_overlap <= n_far THEN 'their scores are extreme' END, " if far_values else "") ~ "'the arms are separated, most of all by ' || most_different, 'their scores are extreme')",
    flaws="CASE WHEN many_lack_overlap THEN nullif(flaw_message, '') || ' ' END" if has_flaws else "NULL",
    way_out="NULL" if recorded_after else "' ' || CASE WHEN blank_covariate IS NULL THEN "
        ~ sentence("narrow_population") ~ " ELSE " ~ sentence("narrow_if_before", after=perhaps_after) ~ " END",
    after=perhaps_after,
    or_trends="', or if the arms would have changed alike without it'" if has_baseline else "''",
    or_auto="CASE WHEN " ~ (offers_auto and not auto) | lower ~ " AND n_in_level BETWEEN 1 AND " ~ (MIN_ONE_ARMED_ROWS - 1) ~ " THEN " ~ sentence("pool_by_auto") ~ " END",
    or_narrow="CASE WHEN NOT (some_without_counterparts OR thin_tail) THEN " ~ sentence("add_or_narrow") ~ " END",
    terms="concat(most_uneven, ' and ' || nullif(n_uneven - 1, 0) || ' more')",
    fewest_clusters="least(n_clusters_treated, n_clusters_control)",
    effective_size="least(ess_treated, ess_control)",
    largest_share="greatest(largest_share_treated, largest_share_control)",
    or_weight="' or no sampling weight'" if sampled else "''",
    trim_range=trim_range) }}
FROM weight_reasons
{% endfilter %}
{% if transported %}{% include "transport/verdicts.sql" %}{% endif %}
