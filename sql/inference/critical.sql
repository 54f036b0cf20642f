-- The normal quantile for the level asked for. Reads arguments. Gives critical: the arguments, and normal_z.
{% filter step("critical") %}
{% if usual %}
SELECT *, 1.959963984540054e0 AS normal_z FROM arguments
{% else %}
-- A rough quantile (Abramowitz and Stegun 26.2.23), then a third-order correction from the exact tail.
SELECT * EXCLUDE (tail, t, x, miss), x + miss * (1 + miss * (x / 2 + miss * (2 * x * x + 1) / 6)) AS normal_z
FROM (
    SELECT *, ({{ normal_tail("x") }} - tail) * sqrt(2 * pi()) * exp(x * x / 2) AS miss
    FROM (
        SELECT *, abs(t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))) AS x
        FROM (SELECT *, (1 - level) / 2 AS tail, sqrt(-2 * ln(tail)) AS t FROM arguments)
    )
)
{% endif %}
{% endfilter %}
