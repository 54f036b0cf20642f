-- ipw_policy's rules. As in a WHERE clause, a rule that is NULL for a row does not treat it.
-- Reads all_weighted and rules. Gives decided: the rows once for each rule, with treats and is_undecided.
{% filter rows("decided") %}
SELECT all_weighted.*, rule_id, decisions[rule_id] IS NULL AS is_undecided,
    CASE coalesce(decisions[rule_id], 0) WHEN 0 THEN 0 WHEN 1 THEN 1 ELSE error({{ sentence("not_a_rule") }}) END AS treats
FROM all_weighted CROSS JOIN rules
{% endfilter %}
