-- The distinct sets of weights behind the questions.
SELECT * FROM questions
--if not drops
WHERE outcome_id = 1
--end
