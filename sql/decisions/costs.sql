-- What it costs to treat a population: for the ATT, what was spent. It covers the same rows as the total effect.
-- Reads weighted and effects. Gives totals: effects, with cost.
{% from "parts.sql" import same %}
{% from "decisions/parts.sql" import is_priced, prices %}

{% filter sums("costs") %}
SELECT outcome_id, population, cell_group, segment, fsum(CASE WHEN target > 0 THEN target * cost END) AS cost,
    {{ prices() }}
FROM weighted GROUP BY outcome_id, population, cell_group, segment
{% endfilter %}

{% filter step("totals") %}
SELECT effects.*, cost
FROM effects LEFT JOIN costs ON {{ same("costs", "effects", ["outcome_id", "population", "cell_group"]) }}
WHERE {{ is_priced("costs") }}
{% endfilter %}
