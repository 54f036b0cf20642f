-- A unit is in many cells, so its influence is summed before it is squared.
-- Reads cell_influence and cells. Gives strata, with the influence on the effect summed in random sets of units; and variances, as
-- inference/sandwich.sql describes them, or else the unit_influence that the bootstrap reads.
{% if resampled %}
{% filter sums("unit_influence") %}
SELECT cell_id, 1 AS contrast, unit, sum(COLUMNS('(?i)^(own|rest|mass)_(treated|control)$')) FROM cell_influence GROUP BY ALL
{% endfilter %}

{% filter step("strata") %}
SELECT cell_id, unit % {{ DRAWN_STRATA }} AS stratum, sum(own_treated + rest_treated - own_control - rest_control) AS psi
FROM unit_influence GROUP BY ALL
{% endfilter %}
{% else %}
{% filter sums("strata") %}
SELECT cell_id, unit % {{ DRAWN_STRATA }} AS stratum, sum(gap) AS psi, sum(psi_1) AS sum_1, sum(psi_0) AS sum_0,
    sum(psi_1 * psi_1) AS squares_1, sum(psi_0 * psi_0) AS squares_0, sum(psi_1 * psi_0) AS products,
    sum(gap * gap) AS squares, sum(gap * gap * (gap * gap)) AS fourths
FROM (
    SELECT cell_id, unit, sum(own_treated + rest_treated) AS psi_1, sum(own_control + rest_control) AS psi_0, psi_1 - psi_0 AS gap
    FROM cell_influence GROUP BY cell_id, unit
)
GROUP BY ALL
{% endfilter %}

-- Clusters take the factor G / (G - 1), where G counts those of the user's group, as a cell may have few of them.
{% set factor = " * max(factor)" if clustered else "" %}
{% if clustered %}
{% filter sums("cluster_factors") %}
SELECT DISTINCT cell_id, G / nullif(G - 1e0, 0) AS factor
FROM cells JOIN (
    SELECT whole, count(DISTINCT cluster) AS G
    FROM (SELECT DISTINCT group_id, cluster FROM predicted) JOIN (SELECT DISTINCT group_id, whole FROM cells) USING (group_id)
    GROUP BY whole
) USING (whole)
{% endfilter %}
{% endif %}

{% filter sums("variances") %}
SELECT cell_id, 1 AS contrast, sum(sum_1) AS rounding_treated, sum(sum_0) AS rounding_control,
    sum(squares_1){{ factor }} AS variance_treated, sum(squares_0){{ factor }} AS variance_control, sum(products){{ factor }} AS covariance,
    pow(sum(squares), 2) / nullif(sum(fourths), 0) AS carrying_units, 0 AS failed_replicates
FROM strata{{ " JOIN cluster_factors USING (cell_id)" if clustered }} GROUP BY cell_id
{% endfilter %}
{% endif %}
