-- A rule splits the rows into sides, and each side becomes a segment. So it has its own means, balance, overlap and
-- bias check, and rows on which two policies agree have no say in their comparison.
--
--     side 1   the rule treats them        side 0   it does not
--
-- Against today's policy they are split once more. Rows that today's policy always handles as the rule does need no
-- counterparts, so they are set apart:
--
--     side 3   the rule treats them        side 2   it does not        side 4   both policies agree for certain
--
-- Reads decided. Gives weighted, and benchmarks: how each side enters the rule's gain over a benchmark policy, which is
--     the side's share x (on_treated x its treated mean - on_control x its control mean - on_observed x its plain mean)
{% from "parts.sql" import each %}
{% set has_today = "today" in benchmarks %}

{% filter step("benchmarks") %}
SELECT *, on_treated <> 0 OR on_control <> 0 AS differs
FROM (VALUES
    ('nobody', 1, 1, 1, 0), ('nobody', 0, 0, 0, 0),
    ('everybody', 1, 0, 0, 0), ('everybody', 0, -1, -1, 0),
    ('today', 3, 1, 0, 1), ('today', 2, 0, -1, 1), ('today', 4, 0, 0, 0)
) AS listed (benchmark, side, on_treated, on_control, on_observed)
WHERE benchmark IN ('{{ benchmarks | join("', '") }}')
{% endfilter %}

{% filter rows("weighted") %}
SELECT * REPLACE ({'own': segment, 'rule_id': rule_id, 'side': CASE WHEN NOT against_today THEN treats
    {% if has_today %}
    WHEN treats = focal OR arm = treats
        AND CASE treats WHEN 1 THEN fitted_0 ELSE fitted_1 END < {{ MIN_EXPECTED_COUNTERPARTS }}e0 / {{ "group_size" if by else n_represented }} THEN 4
    {% endif %}
    ELSE 2 + treats END} AS segment)
FROM {{ each("decided", "against_today", ["false", "true"] if has_today else ["false"]) }}
{% endfilter %}
