-- The weight: a row weighs h over the probability of its own arm, such as e / (1 - e) for a control in the ATT
-- (Hirano, Imbens and Ridder 2003). Each further nuisance model multiplies it by a factor, as censoring does by
-- observed / p_observed (Robins, Rotnitzky and Zhao 1994).
-- Reads units. Gives weighted, once for each population:
--   w        the row's weight in its arm's mean
--   target   its weight in the population
{% from "parts.sql" import constant, crossed, pick %}
{% from "weights/tilting.sql" import h, membership %}
{% set ids = populations | map(attribute="id") | list %}

{% filter rows("uncapped" if capped else "in_arms" if transported else "weighted") %}
SELECT *, {{ constant("population", ids) }}{% call(population, _) pick("population", populations, ids) %}{{ population.focal }}{% endcall %} AS focal,
    {%+ call(population, _) pick("population", populations, ids) %}{{ h(population) }}{% endcall %} AS h,
    {%+ call(own, _) pick("arm", p) %}{{ own }}{% endcall %} AS p_own,
    base_weight * (h / p_own){% for factor in factors %} * ({{ factor }}){% endfor %} AS w,
    base_weight * {%+ call(population, _) pick("population", populations, ids) %}{{ membership(population) }}{% endcall %} AS target
FROM units{{ crossed("population", ids) }}
{% endfilter %}

{% if transported %}{% include "transport/weighted.sql" %}{% endif %}

-- The arm that is the population itself weighs 1, and has no cap.
{% if capped %}
{% filter rows("weighted") %}
SELECT * REPLACE (CASE is_capped WHEN 1 THEN w * cap / (h / p_own) ELSE w END AS w)
FROM (
    SELECT *, CAST(coalesce(arm <> focal AND h / p_own > cap, false) AS DOUBLE) AS is_capped
    FROM uncapped LEFT JOIN {{ stored("caps") }} USING (group_id, population)
)
{% endfilter %}
{% endif %}
