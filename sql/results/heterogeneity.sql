-- ipw_heterogeneity: Cochran's (1954) Q. Segments share one fit, and perhaps clusters, so their errors are correlated
-- and Q is not chi-squared. Its null distribution comes from the bootstrap's replicates.
-- Reads judged and draws. Gives heterogeneity.
{% set test = "cell_group, population, outcome_id, contrast" %}
{% macro q(value) %}sum(pow({{ value }}, 2) * precision) - pow(sum(({{ value }}) * precision), 2) / sum(precision){% endmacro %}

{% filter step("statistics") %}
SELECT {{ test }}, replicate, count(*) AS n_compared, {{ q("effect") }} AS observed,
    CASE WHEN count(drawn) = count(*) THEN {{ q("drawn - effect") }} END AS under_null
FROM (SELECT *, 1 / pow(effect_error, 2) AS precision FROM draws WHERE if_bounded = 1 AND effect_error > 0)
GROUP BY ALL
{% endfilter %}

{% filter step("heterogeneity") %}
SELECT *, coalesce(n_compared, 0) AS n_segments, n_in_all - n_segments AS n_segments_left_out
FROM (
    SELECT {{ test }}, estimand, outcome, treated, control, count(*) AS n_in_all,
        CAST(count_if(status <> 'ok') AS BIGINT) AS n_segments_not_ok
    FROM judged
    GROUP BY ALL
)
LEFT JOIN (
    SELECT {{ test }}, max(n_compared) AS n_compared, max(observed) AS statistic,
        (1e0 + count_if(under_null >= observed)) / (1 + count(under_null)) AS p_value
    FROM statistics
    WHERE n_compared > 1
    GROUP BY ALL
) USING ({{ test }})
{% endfilter %}
