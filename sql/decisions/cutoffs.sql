-- ipw_uplift's rules. Rule k treats the rows whose rank reaches a cutoff: the highest that takes in k / bins of the
-- population. Rows that tie stay together, and rows without a rank come last.
-- Reads all_weighted. Gives rules, cutoffs and decided: the rows once for each rule, with treats and is_undecided.
{% from "parts.sql" import same %}
{% from "rows/quantiles.sql" import distribution %}
{% set last = "CAST('-inf' AS DOUBLE)" %}

{% filter step("rules") %}
SELECT unnest(range(1, bins + 1)) AS rule_id, bins FROM arguments
{% endfilter %}

{% filter rows("ranked") %}
SELECT *, isnan(ranking) IS NOT FALSE AS is_undecided, CASE WHEN is_undecided THEN {{ last }} ELSE ranking END AS place FROM all_weighted
{% endfilter %}

{% filter sums("cutoffs") %}
SELECT outcome_id, population, cell_group, segment, value AS cutoff, mass / whole AS tied_share,
    unnest(range(CAST(floor((up_to - mass) * bins / whole + 1e-9) AS BIGINT) + 1, CAST(floor(up_to * bins / whole + 1e-9) AS BIGINT) + 1)) AS rule_id
FROM {{ distribution("(FROM ranked WHERE target > 0)", "outcome_id, population, cell_group, segment", "place", "target", "DESC") }}
CROSS JOIN arguments
{% endfilter %}

{% filter rows("decided") %}
SELECT ranked.*, rules.rule_id, CAST(rules.rule_id = bins OR cutoff IS NULL OR place >= cutoff AS INTEGER) AS treats
FROM ranked CROSS JOIN rules
LEFT JOIN cutoffs ON cutoffs.rule_id = rules.rule_id AND {{ same("cutoffs", "ranked", ["outcome_id", "population", "cell_group"]) }}
{% endfilter %}
