-- The saturated model: a regime's mean is the Hájek mean of the units that followed it. Reads histories and regimes.
-- Gives estimates, and levers: a unit's influence on a regime's mean is w x lever x (y - fitted), by its history.
{% filter sums("levers") %}
SELECT cell_id, contrast, history, 1 / total AS lever, lever AS mass_lever, total_y / total AS fitted
FROM histories JOIN regimes USING (history)
{% endfilter %}

{% filter step("estimates") %}
SELECT cell_id, contrast, fitted AS mean, 0e0 AS misfit FROM levers
{% endfilter %}
