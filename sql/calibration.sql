-- ipw_calibration. In a well calibrated model, each bin's share treated is near its mean score.
{% from "parts.sql" import cell, cell_columns, join_groups, pairwise, score_bin %}
, binned AS (
    SELECT {{ cell() }}, contrast, {{ score_bin() }} AS bin,
        count(*) AS n,
        CAST(sum(is_treated) AS BIGINT) AS n_treated,
        sum(sample_weight * pair_score) / nullif(sum(sample_weight), 0) AS mean_score,
        sum(sample_weight * is_treated) / nullif(sum(sample_weight), 0) AS share_treated
    FROM ({{ pairwise("units") }})
    WHERE (SELECT ok FROM guard)
    GROUP BY ALL
)
SELECT {{ cell_columns() }}
    bin, (bin - 1) / $bins AS score_low, bin / $bins AS score_high, n, n_treated, mean_score, share_treated, treated, control
FROM binned JOIN contrasts USING (contrast)
{{ join_groups() }}
ORDER BY cell_group, cell_segment, contrast, bin
