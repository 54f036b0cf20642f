-- The Hajek mean, sum(w y) / sum(w), and for a ratio metric sum(w y) / sum(w per) (Lunceford and Davidian 2004).
-- Reads weighted. Gives, as every estimator does:
--   estimates   one row for each cell_id and estimate_arm
--   influence   the rows behind each estimate, with
--     phi          what the row adds to the estimate, were the weights known
--     phi_weight   the part of phi that is proportional to w
--     phi_control  what the same row adds to the control's estimate
--     mass         the row's share of the estimate's denominator
{% from "estimators/parts.sql" import cell_id, in_cell, in_population, outcome_summary %}

{% filter sums("estimates") %}
SELECT outcome_id, population, cell_group, segment, arm AS estimate_arm, {{ cell_id() }} AS cell_id,
    nullif(sum(w * per), 0) AS denominator, fsum(w * y) / denominator AS estimate,
    {{ outcome_summary("base_weight") }}
FROM weighted WHERE {{ in_population("arm") }} GROUP BY outcome_id, population, cell_group, segment, arm
{% endfilter %}

{% filter rows("influence") %}
SELECT weighted.*, cell_id, estimate_arm, estimate, w * (y - estimate * per) / denominator AS phi,
    phi AS phi_weight, 0e0 AS phi_control, w * per / denominator AS mass
FROM weighted JOIN estimates ON scored AND arm = estimate_arm
    AND {{ in_cell("weighted") }}
{% endfilter %}
