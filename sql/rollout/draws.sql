-- How a roll-out's estimates vary together, by a Gaussian multiplier bootstrap (Chernozhukov, Chetverikov and Kato
-- 2013). Only their correlations are needed, for which random strata of units are enough.
-- Reads strata, shares, variances and cells. Gives, for each outcome, user's group and segment:
--   bands      band_z, the multiplier that covers all the rows shown at once (Montiel Olea and Plagborg-Moller 2019)
--   pretests   pretrend_p_value, for there being no effect before the treatment
{% from "inference/student.sql" import wallace %}
{% set family = "outcome_id, whole, segment" %}
{% macro uniform(k) %}((hash(hash(stratum, draw, seed, {{ k }})) >> 11) + 0.5e0) / 9007199254740992e0{% endmacro %}

{% filter sums("multipliers") %}
SELECT draw, list_transform(range({{ DRAWN_STRATA }}), lambda stratum:
    sqrt(-2 * ln({{ uniform(1) }})) * cos(2 * pi() * {{ uniform(2) }})) AS normals
FROM arguments CROSS JOIN range({{ JOINT_DRAWS }}) AS draws (draw)
{% endfilter %}

{% filter sums("profiles") %}
SELECT cell_id, list(coalesce(psi, 0) ORDER BY stratum ASC) AS by_stratum, sqrt(sum(psi * psi)) AS norm
FROM variances CROSS JOIN range({{ DRAWN_STRATA }}) AS listed (stratum) LEFT JOIN strata USING (cell_id, stratum)
GROUP BY cell_id
{% endfilter %}

{% filter rows("joint_draws") %}
SELECT {{ family }}, cell_id, row_cohort, is_shown, is_before, draw, effect, spread, greatest(2 * carrying_units, 2) AS freedom,
    sqrt(greatest(0, variance_treated + variance_control - 2 * covariance)) AS error,
    CASE WHEN norm > 0 THEN list_inner_product(by_stratum, normals) / norm ELSE 0 END AS t
FROM (SELECT DISTINCT {{ family }}, cell_id, row_cohort, is_shown, is_before FROM cells)
JOIN (SELECT cell_id, any_value(effect) AS effect, max(abs(untreated) + abs(lowest) + abs(highest)) AS spread FROM shares GROUP BY cell_id) USING (cell_id)
JOIN variances USING (cell_id) JOIN profiles USING (cell_id) CROSS JOIN multipliers
{% endfilter %}

{% filter step("bands") %}
SELECT {{ family }}, list_sort(list(largest), 'ASC')[CAST(ceil(any_value(level) * {{ JOINT_DRAWS }}) AS INTEGER)] AS band_z
FROM (SELECT {{ family }}, draw, max(abs(t)) AS largest FROM joint_draws WHERE is_shown GROUP BY ALL) CROSS JOIN arguments
GROUP BY {{ family }}
{% endfilter %}

-- The largest t statistic among the earlier rows and their sum, which shows a steady drift best. Each is first made
-- normal by Wallace's (1959) formula, since a small cohort's has long tails.
{% filter sums("pretests") %}
SELECT {{ family }}, (1e0 + count_if(by_chance >= observed)) / (1 + count(*)) AS pretrend_p_value
FROM (
    SELECT {{ family }}, draw, max(abs(drawn) / error) AS by_chance,
        max({{ wallace("(effect / error)") }}) AS observed
    FROM (
        SELECT {{ family }}, draw, sum(effect) AS effect, sum(t * error) AS drawn, least(min(freedom), 1e6) AS freedom,
            -- Rounding is no trend.
            sqrt(avg(pow(sum(t * error), 2)) OVER (PARTITION BY {{ family }}, row_cohort, cell_id)) + 1e-10 * max(spread) + 1e-100 AS error
        FROM joint_draws WHERE is_before AND isfinite(effect + error)
        GROUP BY {{ family }}, row_cohort, draw, ROLLUP (cell_id)
    )
    GROUP BY ALL
)
GROUP BY ALL
{% endfilter %}
