-- ipw_influence: about how much higher the difference in means is with a row than without it.
-- Reads unit_influence, whose units are rows, and weighted. Gives influential.
{% filter sums("most_influential") %}
SELECT cell_id, contrast, unit AS row_id, (own_treated + rest_treated - own_control - rest_control){{ per_copy }} AS ipw_influence,
    row_number() OVER (PARTITION BY cell_id, contrast ORDER BY abs(ipw_influence) DESC) AS ipw_rank
FROM unit_influence CROSS JOIN arguments
{% if counted %}
JOIN (SELECT row_id AS unit, frequency FROM units WHERE outcome_id = 1) USING (unit)
{% endif %}
QUALIFY ipw_rank <= top
{% endfilter %}

{% filter step("influential") %}
SELECT cell_group, population, outcome_id, contrast, record, w AS ipw_weight, ipw_influence, ipw_rank,
    estimand AS ipw_estimand, outcome AS ipw_outcome, treated AS ipw_treated
FROM weighted
JOIN (
    SELECT * FROM most_influential
    JOIN (SELECT cell_id, contrast, population, outcome_id, estimand, outcome, treated FROM contrasts) USING (cell_id, contrast)
) USING (row_id, population, outcome_id)
{% endfilter %}
