-- A dose's weight is f(dose) / f(dose | x), which is one over the score (Robins, Hernan and Brumback 2000).
-- Entropy balancing finds the weight directly (Tubbicke 2022), and stores one over it as the score.
-- Reads units. Gives weighted: w, and u, the dose, from -1 to 1 over its common values. A row that is left out has zeros.
{% filter rows("weighted") %}
SELECT *, {{ scaled_dose }} AS u, coalesce(base_weight / score, 0) AS w
FROM (SELECT * REPLACE (coalesce(dose, 0) AS dose, CASE WHEN base_weight > 0 THEN y ELSE 0 END AS y) FROM units)
{% endfilter %}
