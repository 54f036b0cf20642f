-- The weights of a marginal structural model (Robins, Hernán and Brumback 2000). In each period a unit's weight is
-- multiplied by q / p: the chance of the treatment that it got given only the time and its earlier treatments, over
-- that chance given the covariates too. It is divided by the chance of staying past the period.
-- Reads units, a row for each unit and period. Gives factors: the same rows, with p_own, q_own and p_kept.
{% filter rows("factors") %}
SELECT *, greatest(CASE arm WHEN 1 THEN fitted_1 ELSE fitted_0 END, 1e-300) AS p_own,
    greatest(CASE arm WHEN 1 THEN numerator ELSE 1 - numerator END, 1e-300) AS q_own,
    {{ "greatest(p_stays, 1e-300)" if leaves else "1e0" }} AS p_kept
FROM units
{% endfilter %}

-- Gives products: with so_far, the stabilised weight with which the unit enters the period.
{% filter rows("products") %}
SELECT *, exp(least(sum(ln(q_own / p_own / p_kept)) OVER (PARTITION BY group_id, unit_key ORDER BY period ASC ROWS UNBOUNDED PRECEDING)
    - ln(q_own / p_own / p_kept), 150)) AS so_far
FROM factors
{% endfilter %}

-- Balance in each period (Jackson 2016). With right weights the period's arms are alike in all that came before.
-- The tilt q (1 - q) leaves out the rows whose earlier treatments settle this one, as where a treatment never stops.
-- Gives weighted, as weights/weighted.sql does, with the period as the segment.
{% filter rows("weighted") %}
SELECT *, {{ population }} AS population, so_far * q_own * (1 - q_own) AS h, base_weight * h AS target, target / p_own AS w
FROM products
{% endfilter %}
