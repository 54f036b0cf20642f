-- ipw_diagnostics. A check without a threshold is there to inform, and is always ok.
{% from "parts.sql" import cell, cell_columns, join_groups, pairwise, same_cell %}
{% set checks = [
    ["auc", "auc", "NULL", "false", "ok"],
    ["min_score", "min_score", "NULL", "false", "ok"],
    ["max_score", "max_score", "NULL", "false", "ok"],
    ["n_treated", "n_treated", limits.MIN_ARM_ROWS, "n_treated < " ~ limits.MIN_ARM_ROWS, "too_few_rows"],
    ["n_control", "n_control", limits.MIN_ARM_ROWS, "n_control < " ~ limits.MIN_ARM_ROWS, "too_few_rows"],
    ["ess_treated", "ess_treated", limits.MIN_EFFECTIVE_ROWS, "ess_treated < " ~ limits.MIN_EFFECTIVE_ROWS, "weak_overlap"],
    ["ess_control", "ess_control", limits.MIN_EFFECTIVE_ROWS, "ess_control < " ~ limits.MIN_EFFECTIVE_ROWS, "weak_overlap"],
    ["max_weight_share_treated", "largest_share_treated", limits.MAX_WEIGHT_SHARE, "largest_share_treated > " ~ limits.MAX_WEIGHT_SHARE, "weak_overlap"],
    ["max_weight_share_control", "largest_share_control", limits.MAX_WEIGHT_SHARE, "largest_share_control > " ~ limits.MAX_WEIGHT_SHARE, "weak_overlap"],
    ["n_without_overlap", "n_stranded", "0", "n_stranded > 0", "weak_overlap"],
    ["share_without_overlap", "stranded_share", limits.MAX_SHARE_WITHOUT_COUNTERPART, "stranded_share > " ~ limits.MAX_SHARE_WITHOUT_COUNTERPART, "no_overlap"],
    ["max_abs_smd", "max_abs_smd", "smd_limit", "n_uneven > 0", "imbalanced"],
    ["max_abs_smd_of_square", "max_abs_square_smd", "square_limit", "n_uneven_squares > 0", "imbalanced"],
    ["n_no_treatment", "n_no_treatment", "NULL", "false", "ok"],
    ["n_no_outcome", "n_no_outcome", "NULL", "false", "ok"],
] + ([["n_clusters", "n_clusters", limits.MIN_CLUSTERS, "cluster_problem IS NOT NULL", "weak_overlap"]] if clustered else [])
  + ([["n_trimmed_treated", "n_unscored_treated", "NULL", "false", "ok"], ["n_trimmed_control", "n_unscored_control", "NULL", "false", "ok"]] if trimmed else [])
  + ([["n_clipped_treated", "n_clipped_treated", "NULL", "false", "ok"], ["n_clipped_control", "n_clipped_control", "NULL", "false", "ok"]] if clipped else [])
  + ([["n_capped_treated", "n_capped_treated", "NULL", "false", "ok"], ["n_capped_control", "n_capped_control", "NULL", "false", "ok"]] if capped else []) %}
, by_score AS (
    SELECT {{ cell() }}, contrast,
        {% if n_rows > limits.EXACT_AUC_ROWS %}
        -- Log odds in steps of 1/4096 spare the sort, and move the AUC by less than 1e-6.
        floor(4096 * ln(greatest(pair_score, 1e-300) / greatest(1 - pair_score, 1e-300))) AS place,
        {% else %}
        pair_score AS place,
        {% endif %}
        sum(sample_weight * is_treated) AS treated_here,
        sum(sample_weight * (1 - is_treated)) AS control_here,
        min(pair_score) AS min_score,
        max(pair_score) AS max_score
    FROM ({{ pairwise("units") }})
    GROUP BY ALL
),
ranking AS (
    SELECT cell_group, cell_segment, contrast, min(min_score) AS min_score, max(max_score) AS max_score,
        sum(treated_here * (control_so_far - control_here / 2)) / nullif(sum(treated_here) * sum(control_here), 0) AS auc
    FROM (
        SELECT *, sum(control_here) OVER (PARTITION BY cell_group, cell_segment, contrast ORDER BY place ROWS UNBOUNDED PRECEDING) AS control_so_far
        FROM by_score
    )
    GROUP BY 1, 2, 3
),
measured AS (
    SELECT verdicts.*, outcome, auc, min_score, max_score
    FROM verdicts
    JOIN weightings USING (weighting_id)
    LEFT JOIN ranking ON ranking.contrast = verdicts.contrast AND {{ same_cell("ranking", "verdicts") }}
)
SELECT {{ cell_columns() }}
    metric,
    CAST(CASE place{% for check in checks %} WHEN {{ loop.index }} THEN {{ check[1] }}{% endfor %} END AS DOUBLE) AS value,
    CAST(CASE place{% for check in checks %}{% if check[2] != "NULL" %} WHEN {{ loop.index }} THEN {{ check[2] }}{% endif %}{% endfor %} END AS DOUBLE) AS threshold,
    CASE WHEN fit_status IS NOT NULL THEN fit_status
        {% for check in checks %}
        {% if check[3] != "false" %}
        WHEN place = {{ loop.index }} AND {{ check[3] }} THEN '{{ check[4] }}'
        {% endif %}
        {% endfor %}
        ELSE 'ok'
    END AS status,
    estimand,
--if drops
    outcome,
--end
    treated,
    control
FROM measured
CROSS JOIN (VALUES {% for check in checks %}({{ loop.index }}, '{{ check[0] }}'){{ "" if loop.last else ", " }}{% endfor %}) AS checks (place, metric)
{{ join_groups() }}
ORDER BY cell_group, cell_segment, weighting_id, contrast, place
