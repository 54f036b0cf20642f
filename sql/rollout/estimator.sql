-- Callaway and Sant'Anna (2021). In each cell, the cohort's mean without the treatment is its mean baseline, plus its
-- mean predicted change, plus the controls' weighted mean residual (Sant'Anna and Zhao 2020). Without an outcome model
-- the prediction is 0 (Abadie 2005). A row of the result averages its cells by the size of their cohorts.
--
--     ATT(g, t) = the cohort's mean of (change - prediction) - the controls' weighted mean of (change - prediction)
--
-- Reads weighted, in which y is the change, and cells.
-- Gives estimates, as estimators/hajek.sql describes them; shares, with each cell's share of its row and the row's effect;
-- and for each block of coefficients the gradients of the mean without the treatment, as inference/directions.sql reads them.
{% from "parts.sql" import each %}
{% from "inference/term_sums.sql" import term_sums %}
{% set of_score = blocks | selectattr("log_slopes") | first | default(none) %}

-- moved is the derivative of a control's weight, by the linear predictor of the score.
{% filter rows("predicted") %}
SELECT *, {{ "predictions[outcome_model * 2 + 1]" if modelled else "0e0" }} AS y_hat, y - y_hat AS unexplained
    {%- if of_score %},
    w * (({{ of_score.log_slopes[1] }}) - ({{ of_score.log_slopes[0] }})){{ " * (1 - is_capped)" if capped }} AS moved
    {%- endif %}

FROM weighted WHERE scored
{% endfilter %}

{% set totals %}
any_value(segment) AS segment, sum(w) AS weight, sum(w * (baseline + y_hat)) / weight AS expected,
    sum(w * unexplained) / weight AS mean_residual, sum(base_weight * y) / sum(base_weight) AS naive,
    min(y) AS lowest, max(y) AS highest
{%- endset %}
{{ term_sums("cell_sums", "(SELECT * FROM predicted WHERE base_weight > 0)", "outcome_id, group_id, segment_id, arm",
    dict({"moved_x": "moved", "moved_residual_x": "moved * unexplained"} if of_score else {}, weighted_x="w"), totals) }}

{% filter sums("shares") %}
SELECT cell_id, cells.outcome_id, outcome_model, change_id, population, row_id, cells.group_id, cells.segment, members.segment_id,
    members AS cohort_sums, controls AS control_sums, controls.weight AS control_weight, controls.mean_residual AS control_residual,
    sum(members.weight) OVER its_row AS row_size, members.weight / row_size AS share,
    sum(members.weight * (members.mean_residual - controls.mean_residual)) OVER its_row / row_size AS effect,
    sum(members.weight * (members.expected + controls.mean_residual)) OVER its_row / row_size AS untreated,
    least(members.lowest, controls.lowest) AS lowest, greatest(members.highest, controls.highest) AS highest
FROM cells
JOIN cell_sums AS members ON members.arm = 1 AND members.outcome_id = change_id AND members.group_id = cells.group_id
    AND members.segment IS NOT DISTINCT FROM cells.segment
JOIN cell_sums AS controls ON controls.arm = 0 AND controls.outcome_id = change_id AND controls.group_id = cells.group_id
    AND controls.segment_id = members.segment_id
WHERE is_usable
WINDOW its_row AS (PARTITION BY cell_id)
{% endfilter %}

{% filter sums("estimates") %}
SELECT outcome_id, population, row_id AS cell_group, segment, estimate_arm, cell_id,
    any_value(untreated + estimate_arm * effect) AS estimate,
    sum(share * CASE estimate_arm WHEN 1 THEN cohort_sums.naive ELSE control_sums.naive END) AS naive,
    min(lowest) AS lowest, max(highest) AS highest, bool_and(isfinite(untreated + effect)) AS is_finite,
    any_value(CASE WHEN drops THEN 0 ELSE estimate_arm * n_missing END) AS n_missing
FROM {{ each("shares", "estimate_arm", [0, 1]) }} CROSS JOIN aggregation
JOIN (SELECT _ipw_asked_outcome_id AS outcome_id, sum(_ipw_missing) AS n_missing FROM paths GROUP BY 1) USING (outcome_id)
GROUP BY ALL
{% endfilter %}

{% if blocks %}
{% filter step("gradients") %}
{% for block in blocks %}
SELECT cell_id, 0 AS estimate_arm, change_id AS outcome_id, group_id, {{ loop.index0 }} AS slot, {{ block.id }} AS block,
    list_transform(range(1, {{ n_terms + 1 }}), lambda j:
    {% if block.log_slopes %}
        share * (control_sums.moved_residual_x[j] - control_residual * control_sums.moved_x[j]) / control_weight) AS g
    {% else %}
        cohort_sums.weighted_x[j] / row_size - share * control_sums.weighted_x[j] / control_weight) AS g
    {% endif %}
FROM shares{{ "\nUNION ALL" if not loop.last }}
{% endfor %}
{% endfilter %}
{% endif %}
