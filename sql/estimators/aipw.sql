-- The doubly robust mean: the population's mean prediction, plus the arm's weighted mean residual
-- (Robins, Rotnitzky and Zhao 1994). A ratio metric is one such mean over another.
-- With a baseline, y is the change from it, and each arm's mean gains the population's mean baseline. That is the
-- difference in differences of Sant'Anna and Zhao (2020) or, with no model to predict from, that of Abadie (2005).
-- Reads weighted. Gives estimates and influence, as hajek.sql describes them. The influence also has a lever: how
-- much the estimate moves with the row's prediction. An estimate's shift is its distance from the Hajek mean.
{% from "parts.sql" import each %}
{% from "estimators/parts.sql" import cell_id, in_cell, in_population, outcome_summary %}

{% macro prediction(of, arm, otherwise) -%}
{% if not modelled %}{{ otherwise }}
{%- else %}coalesce(predictions[{{ of }}_model * {{ arms | length }} + {{ arm }} + 1], {{ otherwise }}){% endif %}
{%- endmacro %}

-- Every row is predicted under each arm, and has weight in its own.
{% filter rows("predicted") %}
SELECT *, CASE arm WHEN estimate_arm THEN w ELSE 0 END AS arm_w,
    {% if differenced %}
    CASE WHEN isfinite(baselines[outcome_id]) THEN baselines[outcome_id] WHEN may_lack_baseline THEN 0
        ELSE error({{ sentence("unusable_baseline") }}) END AS baseline,
    {% endif %}
    {{ prediction("outcome", "estimate_arm", "NULL" if modelled else "0e0") }} AS y_hat, {{ prediction("per", "estimate_arm", 1) }} AS per_hat
FROM {{ each("weighted", "estimate_arm", arms) }}
WHERE {{ in_population("estimate_arm") }}{{ " OR target > 0" if transported }}
{% endfilter %}

{% filter sums("estimates") %}
SELECT *, {{ cell_id() }} AS cell_id, y_mean / per_mean AS estimate
FROM (
    SELECT outcome_id, population, cell_group, segment, estimate_arm,
        nullif(sum(arm_w), 0) AS weight_sum, nullif(sum(target), 0) AS target_sum,
        fsum(target * {{ "(baseline + y_hat)" if differenced else "y_hat" }}) / target_sum AS y_hat_mean, fsum(target * per_hat) / target_sum AS per_hat_mean,
        y_hat_mean + fsum(arm_w * (y - y_hat)) / weight_sum AS y_mean,
        nullif(per_hat_mean + fsum(arm_w * (per - per_hat)) / weight_sum, 0) AS per_mean,
        y_mean / per_mean - fsum(arm_w * y) / nullif(sum(arm_w * per), 0){{ " - fsum(target * baseline) / target_sum" if differenced }} AS shift,
        {{ outcome_summary("CAST(arm = estimate_arm AS DOUBLE) * base_weight") }}
    FROM predicted
    GROUP BY outcome_id, population, cell_group, segment, estimate_arm
)
{% endfilter %}

-- The prediction's distance from its mean, and the two parts of a row's influence, on the estimates called `of`.
{% macro centred(of, y_hat, per_hat) -%}
({{ y_hat }} - {{ of }}.y_hat_mean - {{ of }}.estimate * ({{ per_hat }} - {{ of }}.per_hat_mean))
{%- endmacro %}
{% macro by_weight(of, w, m) %}{{ w }} * (y - {{ of }}.estimate * per - {{ m }}) / ({{ of }}.weight_sum * {{ of }}.per_mean){% endmacro %}
{% macro by_prediction(of, m) %}target * {{ "(baseline + " ~ m ~ ")" if differenced else m }} / ({{ of }}.target_sum * {{ of }}.per_mean){% endmacro %}

{% filter rows("influence") %}
SELECT predicted.*, estimates.cell_id, estimates.estimate, arm_w / estimates.weight_sum AS mass,
    {{ centred("estimates", "y_hat", "per_hat") }} AS m,
    {{ centred("control", prediction("outcome", 0, "NULL" if modelled else "0e0"), prediction("per", 0, 1)) }} AS m_control,
    {{ by_weight("estimates", "arm_w", "m") }} AS phi_weight,
    phi_weight + {{ by_prediction("estimates", "m") }} AS phi,
    {{ by_weight("control", "CAST(arm = 0 AS DOUBLE) * w", "m_control") }} + {{ by_prediction("control", "m_control") }} AS phi_control,
    (target / estimates.target_sum - mass) / estimates.per_mean AS lever
FROM predicted
JOIN (estimates JOIN estimates AS control ON control.cell_id = estimates.cell_id AND control.estimate_arm = 0)
    ON predicted.estimate_arm = estimates.estimate_arm AND estimates.estimate IS NOT NULL AND {{ in_cell("predicted") }}
{% endfilter %}
