-- ipw_diagnostics: the figures behind the verdict, and the AUC. A check without a threshold informs, and is always ok.
-- Reads verdicts and units. Gives checks.
{% from "parts.sql" import pairwise, same %}
{% from "diagnostics/parts.sql" import at_least, at_most, check, flaw_checks %}

{% set ranked = ["cell_group", "contrast"] + (["population"] if transported else []) %}
{% filter step("by_score") %}
SELECT {{ ranked | join(", ") }}, segment,
    {% if n_rows > EXACT_AUC_ROWS %}
    -- Log odds in steps of 1/4096 spare the sort, and move the AUC by less than 1e-6.
    floor(4096 * ln(greatest(pair_score, 1e-300) / greatest(1 - pair_score, 1e-300))) AS place,
    {% else %}
    pair_score AS place,
    {% endif %}
    sum(sampling_weight * is_treated) AS treated_here, sum(sampling_weight * (1 - is_treated)) AS control_here,
    min(pair_score) AS min_score, max(pair_score) AS max_score
FROM {{ pairwise("(SELECT * FROM " ~ (judged_rows if transported else "units") ~ " WHERE outcome_id = 1)") }}
GROUP BY ALL
{% endfilter %}

{% filter sums("ranking") %}
SELECT {{ ranked | join(", ") }}, segment, min(min_score) AS min_score, max(max_score) AS max_score,
    sum(treated_here * (control_so_far - control_here / 2)) / nullif(sum(treated_here) * sum(control_here), 0) AS auc
FROM (
    SELECT *, sum(control_here) OVER (PARTITION BY {{ ranked | join(", ") }}, segment ORDER BY place ASC ROWS UNBOUNDED PRECEDING) AS control_so_far
    FROM by_score
)
GROUP BY ALL
{% endfilter %}

{% filter step("checks") %}
SELECT * EXCLUDE (listed), generate_subscripts(listed, 1) AS place, unnest(listed, max_depth := 2)
FROM (
    SELECT verdicts.cell_group, verdicts.segment, verdicts.population, outcome_id, verdicts.contrast, estimand, outcome, treated, control, [
        {{ check("auc", "auc") }},
        {{ check("min_score", "min_score") }},
        {{ check("max_score", "max_score") }},
        {% for side in ["treated", "control"] %}
        {{ at_least("n_" ~ side, "n_" ~ side, MIN_ARM_ROWS, "few_rows") }},
        {% endfor %}
        {% for side in ["treated", "control"] %}
        {{ at_least("ess_" ~ side, "ess_" ~ side, MIN_EFFECTIVE_ROWS, "extreme_weights") }},
        {% endfor %}
        {% for side in ["treated", "control"] %}
        {{ at_most("max_weight_share_" ~ side, "largest_share_" ~ side, MAX_WEIGHT_SHARE, "extreme_weights") }},
        {% endfor %}
        {{ at_most("n_without_overlap", "n_without_overlap", 0, "some_without_counterparts") }},
        {{ at_most("share_without_overlap", "share_without_overlap", MAX_SHARE_WITHOUT_COUNTERPART, "no_counterparts") }},
        {{ check("max_abs_smd", "max_abs_smd", "smd_limit", "n_uneven > 0", "unequal_means") }},
        {{ check("max_abs_smd_of_square", "max_abs_square_smd", "square_limit", "unequal_spread", "unequal_spread") }},
        {{ check("implied_variance_ratio", "implied_ratio", "NULL" if auto else MAX_IMPLIED_VARIANCE_RATIO, "thin_tail", "thin_tail") }},
        {{ check("n_no_treatment", "n_no_treatment") }},
        {{ check("n_no_outcome", "n_no_outcome") }},
        {% if clustered %}
        {{ at_least("n_clusters", "n_clusters", MIN_CLUSTERS, "few_clusters") }},
        {% endif %}
        {% if unadjusted %}
        {{ at_least("n_covariates", 0, 1, "unadjusted") }},
        {% endif %}
        {{ flaw_checks() }}
        {% for applies, metric, value in [[trimmed, "n_trimmed", "n_unscored"], [clipped, "n_clipped", "n_clipped"], [capped, "n_capped", "n_capped"]] if applies %}
        {{ check(metric ~ "_treated", value ~ "_treated") }},
        {{ check(metric ~ "_control", value ~ "_control") }},
        {% endfor %}
    ]{% if by %} || list_filter([{{ at_most("share_in_failed_groups", "left_out_share", MAX_SHARE_WITHOUT_COUNTERPART, "many_groups_left_out") }}],
        lambda failed: failed.value > 0){% endif %} AS listed
    FROM verdicts
    JOIN outcome_names ON outcome_id = verdicts.sample_id
    LEFT JOIN ranking ON {{ same("ranking", "verdicts", ranked) }}
)
{% endfilter %}
