-- Whether the flaws that the fit found in the table do harm, as in diagnostics/flaws.sql: after weighting, the dose must
-- not depend on what the model should have read.
-- Reads weighted and samples. Gives far_j and code_j for each flawed term j, and from them flaw_verdicts.sql's step.
{% set cell = "sample_id, cell_group, segment" %}
{% set analysed = "(SELECT * FROM weighted WHERE w > 0 AND outcome_id = sample_id)" %}

-- The dose's correlation with the other values, whose sampling variance is one over their effective size.
{% for flaw in far_values %}
{% filter sums("far_" ~ flaw.term) %}
SELECT {{ cell }}, sum(n) OVER (PARTITION BY sample_id, cell_group) AS n_far,
    {{ flaw.is_swamped | lower }} OR pow(u_x - mean_u * mean_x, 2) * ess
        > pow({{ FLAW_NOISE_MULTIPLE }}, 2) * (u_u - mean_u * mean_u) * (x_x - mean_x * mean_x) AS is_uneven
FROM (
    SELECT {{ cell }}, count_if({{ flaw.present }} AND NOT near) AS n, sum(near_w) AS total, total * total / sum(near_w * near_w) AS ess
        {%- for name, value in {"mean_u": "u", "mean_x": "x", "u_u": "u * u", "u_x": "u * x", "x_x": "x * x"} | items %},
        sum(near_w * {{ value }}) / total AS {{ name }}
        {%- endfor %}

    FROM (
        SELECT *, {{ flaw.present }} AND {{ flaw.near }} AS near, CASE WHEN near THEN w END AS near_w, x_{{ flaw.term }} - ({{ flaw.middle }}) AS x
        FROM {{ analysed }}
    )
    GROUP BY {{ cell }}
)
{% endfilter %}
{% endfor %}

-- An analysis of variance of the dose among the levels. The intercept and the slope take two degrees.
{% for flaw in numeric_codes %}
{% filter sums("code_" ~ flaw.term) %}
SELECT {{ cell }}, greatest(count(*) - 2, 1) AS freedom,
    sum(pow(w_u - total * mean_u, 2) / squares) / nullif(sum(w_u_u - w_u * mean_u) / sum(total), 0)
        > freedom + {{ FLAW_NOISE_MULTIPLE }} * sqrt(2 * freedom) AS is_uneven
FROM (
    SELECT {{ cell }}, sum(w) AS total, sum(w * w) AS squares, sum(w * u) AS w_u, sum(w * u * u) AS w_u_u,
        sum(sum(w * u)) OVER whole / sum(sum(w)) OVER whole AS mean_u
    FROM {{ analysed }} GROUP BY {{ cell }}, x_{{ flaw.term }} WINDOW whole AS (PARTITION BY {{ cell }})
)
GROUP BY {{ cell }}
{% endfilter %}
{% endfor %}

{% with source = "samples", keys = ["sample_id", "cell_group"] %}
{% include "diagnostics/flaw_verdicts.sql" %}
{% endwith %}
