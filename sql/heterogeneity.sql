-- ipw_heterogeneity. The statistic is Cochran's Q. Segments share one fit, and perhaps clusters, so their errors
-- are correlated and Q is not chi-squared: its null distribution comes from the bootstrap's replicates.
{% from "parts.sql" import cell_columns, join_groups %}
{% macro q(value) %}sum(pow({{ value }}, 2) * precision) - pow(sum(({{ value }}) * precision), 2) / sum(precision){% endmacro %}
, statistics AS (
    SELECT cell_group, question_id, contrast, replicate, count(*) AS n_segments, {{ q("effect") }} AS observed,
        CASE WHEN count(drawn) = count(*) THEN {{ q("drawn - effect") }} END AS under_null
    FROM (SELECT *, 1 / pow(effect_error, 2) AS precision FROM draws WHERE if_bounded = 1 AND effect_error > 0)
    GROUP BY 1, 2, 3, 4
),
tests AS (
    SELECT cell_group, question_id, contrast, max(n_segments) AS n_segments, max(observed) AS statistic,
        (1 + count_if(under_null >= observed)) / (1 + count(under_null)) AS p_value
    FROM statistics
    WHERE n_segments > 1
    GROUP BY 1, 2, 3
)
SELECT {{ cell_columns(false) }}
    estimand, outcome, statistic, p_value,
    coalesce(n_segments, 0) AS n_segments,
    n_in_all - coalesce(n_segments, 0) AS n_segments_left_out,
    n_not_ok AS n_segments_not_ok,
    treated, control
FROM (
    SELECT cell_group, question_id, contrast, estimand, outcome, treated, control, count(*) AS n_in_all,
        CAST(count_if(status <> 'ok') AS BIGINT) AS n_not_ok
    FROM results
    GROUP BY 1, 2, 3, 4, 5, 6, 7
)
LEFT JOIN tests USING (cell_group, question_id, contrast)
{{ join_groups() }}
ORDER BY cell_group, question_id, contrast
