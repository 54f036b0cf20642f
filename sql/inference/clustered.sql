-- The sandwich variance from each unit's influence. Clusters take the factor G / (G - 1) (Liang and Zeger 1986).
-- Reads the step `source`, shaped like unit_influence. Gives `name`, as sandwich.sql describes variances.
{% set factor = " * count(*) / nullif(count(*) - 1e0, 0)" if clustered else "" %}
{% filter sums(name) %}
SELECT cell_id, contrast, sum(psi_1) AS rounding_treated, sum(psi_0) AS rounding_control,
    sum(psi_1 * psi_1){{ factor }} AS variance_treated,
    sum(psi_0 * psi_0){{ factor }} AS variance_control,
    sum(psi_1 * psi_0){{ factor }} AS covariance,
    pow(sum(gap * gap), 2) / nullif(sum(gap * gap * (gap * gap)), 0) AS carrying_units,
    0 AS failed_replicates
FROM (
    SELECT *, psi_1 - psi_0 AS gap
    FROM (SELECT cell_id, contrast, own_treated + rest_treated AS psi_1, own_control + rest_control AS psi_0 FROM {{ source }})
)
GROUP BY ALL
{% endfilter %}
