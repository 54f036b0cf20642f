-- Winsorises each outcome. Its cap is a quantile of the sizes of its values, over all arms and groups. Zeros do not
-- count, or a rare purchase would be capped at nothing. The cap is rounded up to two digits, so it is no row's value.
-- Reads uncapped_outcomes and outcome_quantile. Gives asked, and outcome_caps: outcome_id, outcome_cap, n_over_cap.
{% from "rows/quantiles.sql" import distribution %}
{% set y, id = "_ipw_asked_raw_y", "_ipw_asked_outcome_id" %}

{% filter sums("outcome_caps") %}
SELECT {{ id }} AS outcome_id, quantile, outcome_cap, CAST(sum(CASE WHEN value > outcome_cap THEN mass ELSE 0 END) AS BIGINT) AS n_over_cap
FROM (
    SELECT *, CAST(1 - floor(log10(exact)) AS INTEGER) AS digits, round(ceil(exact * pow(10, digits) - 1e-9) / pow(10, digits), digits) AS outcome_cap
    FROM (
        SELECT *, min(CASE WHEN up_to >= quantile * whole - 1e-6 THEN value END) OVER (PARTITION BY {{ id }}) AS exact
        FROM {{ distribution("(FROM uncapped_outcomes WHERE " ~ y ~ " <> 0 AND isfinite(" ~ y ~ ")" ~ (" AND " ~ arm ~ " >= 0" if transported else "") ~ ")", id, "abs(" ~ y ~ ")", copies) }}, outcome_quantile
    )
)
GROUP BY ALL
{% endfilter %}

{% filter rows("asked") %}
SELECT uncapped_outcomes.* REPLACE (CASE WHEN abs({{ y }}) > _ipw_cap AND isfinite({{ y }}) THEN sign({{ y }}) * _ipw_cap ELSE {{ y }} END AS {{ y }})
FROM uncapped_outcomes LEFT JOIN (SELECT outcome_id AS {{ id }}, outcome_cap AS _ipw_cap FROM outcome_caps) USING ({{ id }})
{% endfilter %}
