-- What it costs to treat a population: for the ATT, what was spent. It covers the same rows as the total effect.
-- Reads weighted and effects. Gives totals: effects, with cost.
{% from "parts.sql" import same %}

{% filter sums("costs") %}
SELECT outcome_id, population, cell_group, segment, fsum(CASE WHEN target > 0 THEN target * cost END) AS cost,
    count_if(target > 0 AND (cost BETWEEN 0 AND 1e100) IS NOT TRUE) AS n_unpriced,
    max(CASE WHEN arm = 0 AND target > 0 THEN cost END) AS dearest_control, max(cost) AS dearest
FROM weighted GROUP BY outcome_id, population, cell_group, segment
{% endfilter %}

-- A column of what was spent says nothing of what the controls would have cost.
{% filter step("totals") %}
SELECT effects.*, cost
FROM effects LEFT JOIN costs ON {{ same("costs", "effects", ["outcome_id", "population", "cell_group"]) }}
WHERE CASE
    WHEN n_unpriced > 0 THEN error({{ sentence("unusable_cost") }})
    WHEN (SELECT max(dearest_control) = 0 AND max(dearest) > 0 FROM costs) THEN error({{ sentence("controls_without_cost") }})
    ELSE true
END
{% endfilter %}
