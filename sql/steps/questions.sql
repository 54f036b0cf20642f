-- One row for each estimand and outcome asked for. The ATT has one for each treated arm, its focal arm.
-- Questions share their weights, unless each drops the rows that lack its own outcome.
SELECT
    position * 1000 + outcome_id AS question_id,
    position * 1000
--if drops and not at_fit
        + outcome_id
--end
    AS weighting_id,
    estimand, estimand_id, focal, outcome_id, outcome, outcome_model
FROM (VALUES {{ weightings | join(", ") }}) AS estimands (position, estimand, estimand_id, focal)
CROSS JOIN (VALUES
--if reads_outcomes
    $outcome_rows
--else
    (1, '', -1)
--end
) AS outcomes (outcome_id, outcome, outcome_model)
--if not is_store_caps
WHERE estimand IN ($estimands) AND (SELECT ok FROM guard)
--end
