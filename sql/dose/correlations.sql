-- Balance for a dose: its correlation with each term. As in cobalt, the weighted covariance is divided by the
-- standard deviations before weighting, so that before and after are on one scale. Pooled groups are compared within.
-- Reads weighted. Gives correlations, and samples: the size and the balance of each outcome's rows in each cell.
{% set cell = "sample_id, cell_group, segment" %}
{% macro listed(multiplier) %}[{{ shown_terms | map(attribute="value") | fill("sum(" ~ multiplier ~ " * {})") | commas(5) }}]::DOUBLE[]{% endmacro %}

{% filter sums("balance_sums") %}
SELECT {{ cell }}, group_id, count(*) AS n_rows, count_if(base_weight > 0) AS n, count_if(arm < 0) AS n_no_dose,
    count_if(sampling_weight > 0 AND base_weight = 0) AS n_no_outcome, max(w) AS largest
    {%- for time, weight in [["before", "base_weight"], ["after", "w"]] %},
    sum({{ weight }}) AS total_{{ time }}, sum({{ weight }} * {{ weight }}) AS squares_{{ time }}, sum({{ weight }} * u) AS u_{{ time }},
    {{ listed(weight) }} AS x_{{ time }},
    {{ listed("(" ~ weight ~ " * u)") }} AS u_x_{{ time }}
    {%- endfor %},
    sum(base_weight * u * u) AS u_u,
    [{% for term in shown_terms %}sum(base_weight * {{ term.value }} * {{ term.value }}){{ ", " if not loop.last }}{% endfor %}]::DOUBLE[] AS x_x
FROM weighted WHERE outcome_id = sample_id GROUP BY ALL
{% endfilter %}

{% filter step("covariances") %}
SELECT {{ cell }}, term, CAST(sum(n) AS BIGINT) AS n, pow(sum(total_after), 2) / sum(squares_after) AS ess,
    sum(total_before) - sum(squares_before / total_before) AS freedom,
    greatest(sum(u_u - u_before * u_before / total_before), 0) / freedom AS dose_variance,
    sum(x_x[k] - x_before[k] * x_before[k] / total_before) / freedom AS variance,
    CASE WHEN variance * freedom > 1e-12 * sum(x_x[k]) THEN nullif(sqrt(variance * dose_variance), 0) END AS spreads
    {%- for time in ["before", "after"] %},
    sum(u_x_{{ time }}[k] - u_{{ time }} * x_{{ time }}[k] / total_{{ time }})
        / (sum(total_{{ time }}) - sum(squares_{{ time }} / total_{{ time }})) AS covariance_{{ time }}
    {%- endfor %}

FROM balance_sums, (SELECT unnest(range(1, {{ shown_terms | length + 1 }})) AS k, unnest([{{ shown_terms | map(attribute="j") | join(", ") }}]::INTEGER[]) AS term)
WHERE balance_sums.n > 1 GROUP BY {{ cell }}, term
{% endfilter %}

{% filter step("correlations") %}
SELECT {{ cell }}, outcome_id, nullif(outcome, '') AS outcome, 'ATE' AS estimand, term, position, covariate, level, n,
    coalesce(covariance_before / spreads, 0) AS correlation_before, coalesce(covariance_after / spreads, 0) AS correlation_after,
    least(greatest({{ CORRELATION_BAR }}, {{ NOISE_MULTIPLE }} / sqrt(ess)), {{ SMD_CEILING }}) AS correlation_limit,
    abs(correlation_after) <= correlation_limit AS balanced
FROM covariances JOIN (SELECT term, position, covariate, level FROM {{ stored("terms") }}) USING (term)
JOIN (SELECT outcome_id, outcome FROM outcome_names) ON outcome_id = sample_id
{% endfilter %}

{% filter sums("samples") %}
SELECT {{ cell }}, CAST(sum(n) AS BIGINT) AS n, CAST(sum(n_rows) - sum(n) AS BIGINT) AS n_excluded, sum(n_no_dose) AS n_no_dose,
    sum(n_no_outcome) AS n_no_outcome, sum(CASE WHEN failure IS NOT NULL THEN n_rows END) AS n_unfitted,
    pow(sum(total_after), 2) / nullif(sum(squares_after), 0) AS ess, max(largest) / nullif(sum(total_after), 0) AS largest_share,
    max(max_abs_correlation) AS max_abs_correlation, max(correlation_limit) AS correlation_limit, max(most_correlated) AS most_correlated,
    {% for name in ["failure", "failure_status", "failure_message"] %}
    CASE WHEN sum(n) = 0 THEN min_by({{ name }}, group_id) END AS {{ name }}{{ "," if not loop.last }}
    {% endfor %}
FROM (
    SELECT * FROM balance_sums LEFT JOIN {{ stored("failures") }} USING (group_id)
    UNION ALL BY NAME
    SELECT {{ cell }}, max(abs(correlation_after)) AS max_abs_correlation, max(correlation_limit) AS correlation_limit,
        max_by(CASE WHEN NOT balanced THEN covariate END, abs(correlation_after)) AS most_correlated
    FROM correlations GROUP BY ALL
)
GROUP BY ALL
{% endfilter %}
