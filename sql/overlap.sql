-- ipw_overlap. Weighting should give both arms the same share of their weight in each bin.
{% from "parts.sql" import cell, cell_columns, join_groups, pairwise, score_bin, weighted, weight %}
, binned AS (
    SELECT {{ cell() }}, contrast, {{ score_bin() }} AS bin,
        CAST(sum(is_treated) AS BIGINT) AS n_treated,
        CAST(sum(1 - is_treated) AS BIGINT) AS n_control,
        sum(is_treated * {{ weight() }}) AS weight_treated,
        sum((1 - is_treated) * {{ weight() }}) AS weight_control
    FROM ({{ pairwise("(" ~ weighted("weightings") ~ ")") }})
    WHERE focal IN (0, contrast)
    GROUP BY ALL
)
SELECT {{ cell_columns() }}
    bin, (bin - 1) / $bins AS score_low, bin / $bins AS score_high, n_treated, n_control, weight_treated, weight_control,
    treated, control
FROM binned JOIN contrasts USING (contrast)
{{ join_groups() }}
ORDER BY cell_group, cell_segment, contrast, bin
