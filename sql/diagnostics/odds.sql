-- A shortcut for the fit. With two arms, every weight of the ATT, ATE and ATU is 1, the odds against the row's own
-- arm, or their sum. So one scan with the odds as weights gives the sums of all three, in a third of the time.
-- Reads odds_sums and long_odds_sums. Gives arm_sums and long_sums.
{% set mixtures -%}
(
    SELECT population AS mixed, CAST(focal IN (-1, arm) AS INTEGER) AS ones, CAST(focal <> arm AS INTEGER) AS odds, arm
    FROM (VALUES {% for p in populations %}({{ p.id }}, {{ p.focal }}){{ ", " if not loop.last }}{% endfor %}) AS populations (population, focal),
        (VALUES (-1), (0), (1)) AS arms (arm)
)
{%- endset %}

{% filter sums("arm_sums") %}
SELECT * EXCLUDE (mixed, ones, odds) REPLACE (
    mixed AS population,
    ones * target_sum AS target_sum,
    [ones * target_violating[1]] AS target_violating,
    list_transform(implied_squares, lambda inverse, j: ones * CASE WHEN odds = 1 THEN inverse WHEN j = arm + 1 THEN plain_squares ELSE inverse - plain_squares END) AS implied_squares,
    {% if curves %}
    list_transform(plain_curves, lambda plain, j: ones * plain + odds * weighted_curves[j]) AS weighted_curves,
    {% endif %}
    ones * plain_squares + 2 * ones * odds * products + odds * weighted_squares AS weighted_squares,
    CASE WHEN ones = 0 THEN weighted_largest WHEN odds = 0 THEN plain_largest ELSE both_largest END AS weighted_largest,
    list_transform(plain_1, lambda plain, j: ones * plain + odds * weighted_1[j]) AS weighted_1,
    list_transform(plain_2, lambda plain, j: ones * plain + odds * weighted_2[j]) AS weighted_2,
    -- This only sizes an allowance for noise, so the ones' part comes from the kurtosis, and the two add as a bound.
    list_transform(plain_2, lambda plain, j: pow(ones * sqrt(plain_squares *
        {%+ if own_shapes %}plain_4[j] / nullif(plain_1[1], 0)){% else %}{{ kurtoses }}[j]) * plain / nullif(plain_1[1], 0){% endif %}

        + odds * sqrt(weighted_4[j]), 2)) AS weighted_4
)
FROM odds_sums JOIN {{ mixtures }} USING (arm)
{% endfilter %}

{% if large_categories %}
{% filter step("long_sums") %}
SELECT * EXCLUDE (mixed, ones, odds) REPLACE (mixed AS population, ones * plain_1 + odds * weighted_1 AS weighted_1)
FROM long_odds_sums JOIN {{ mixtures }} USING (arm)
{% endfilter %}
{% endif %}
