-- A rule's gain over a benchmark, for each row of the population (Manski 2004; doubly robust, Dudik, Langford and Li
-- 2011). It is the population's mean of
--
--     value = margin x (on_treated x treated mean - on_control x control mean - on_observed x y) - the change in cost
--
-- with the means of the row's side. So a row's influence is that on those means, plus target x (value - gain) / size.
-- Reads estimates, side_influence, benchmarks and margins. Gives gain_parts, for each gain_id and side; and influence:
-- that on each side's means as it was, and that on each gain as one more cell.
{% from "parts.sql" import each, same %}
{% from "decisions/parts.sql" import is_priced, prices %}
{% set cell = "outcome_id, population, cell_group" %}
{% set observed = "(y + baseline)" if differenced else "y" %}

{% filter sums("side_sums") %}
SELECT cell_id, {{ cell }}, segment, sum(target) AS side_size, count_if(target > 0) AS n_members,
    fsum(target * {{ observed }}) / nullif(side_size, 0) AS plain_mean, count_if(is_undecided AND target > 0) AS n_undecided,
    coalesce(fsum(CASE WHEN target > 0 THEN target * cost END), 0) AS side_cost,
    coalesce(fsum(CASE WHEN target > 0 AND arm > 0 THEN target * cost END), 0) AS spent,
    {{ prices() }}
FROM side_influence WHERE estimate_arm = arm GROUP BY cell_id, {{ cell }}, segment
{% endfilter %}

-- A gain_id is negative, to stand apart from the sides' cell_ids.
{% filter step("side_values") %}
SELECT sides.*, benchmarks.*, margin, -dense_rank() OVER (ORDER BY sides.outcome_id ASC NULLS LAST, sides.population ASC NULLS LAST, sides.cell_group ASC NULLS LAST,
        sides.segment.own ASC NULLS LAST, sides.segment.rule_id ASC NULLS LAST, contrast ASC NULLS LAST, benchmark ASC NULLS LAST) AS gain_id,
    CASE WHEN on_treated = 0 OR side_size = 0 THEN 0 ELSE on_treated * one.estimate END
        - CASE WHEN on_control = 0 OR side_size = 0 THEN 0 ELSE on_control * other.estimate END AS by_means,
    margin * side_size * (by_means - on_observed * coalesce(plain_mean, 0)) - (on_treated * side_cost - on_observed * spent) AS side_total
FROM {{ each("side_sums", "contrast", arms[1:]) }} AS sides
JOIN benchmarks ON side = sides.segment.side CROSS JOIN margins
LEFT JOIN estimates AS one ON one.cell_id = sides.cell_id AND one.estimate_arm = contrast
LEFT JOIN estimates AS other ON other.cell_id = sides.cell_id AND other.estimate_arm = 0
WHERE {{ is_priced("side_sums") }}
{% endfilter %}

{% filter sums("ranked_parts" if ranked else "gain_parts") %}
SELECT *, nullif(sum(side_size) OVER sides, 0) AS whole, side_size / whole AS share, count(*) OVER sides AS n_sides,
    CASE count(side_total) OVER sides WHEN n_sides THEN sum(side_total) OVER sides / whole END AS gain,
    sum(side_size * CAST(side = 1 AS INTEGER)) OVER sides / whole AS share_treated{{ ", 0e0 AS marginal" if not ranked }}
FROM side_values WINDOW sides AS (PARTITION BY gain_id)
{% endfilter %}

-- A cutoff is estimated too. It holds the share still, which takes the marginal row's gain out of the value of every
-- treated row (Yadlowsky et al. 2025). That is the curve's slope. A cutoff among many ties does not move.
{% if ranked %}
{% filter sums("gain_parts") %}
SELECT ranked_parts.*, coalesce(marginal, 0) AS marginal
FROM ranked_parts LEFT JOIN (
    SELECT gain_id, CASE WHEN tied_share * sqrt(n_members) < share_treated * sqrt(1 - least(share_treated, 1)) THEN
        (lead(gain) OVER curve - lag(gain, 1, 0) OVER curve) / nullif(lead(share_treated) OVER curve - lag(share_treated, 1, 0) OVER curve, 0) END AS marginal
    FROM (SELECT * REPLACE (segment.own AS segment), segment.rule_id FROM ranked_parts WHERE side = 1) AS points
    JOIN cutoffs ON {{ same("cutoffs", "points", ["rule_id", "outcome_id", "population", "cell_group"]) }}
    WINDOW curve AS (PARTITION BY points.outcome_id, points.population, points.cell_group, points.segment, contrast ORDER BY points.rule_id ASC)
) USING (gain_id)
{% endfilter %}
{% endif %}

-- What a row of each side adds to a gain: of_treated and of_control multiply its influence on those means, and the
-- others its own value. A side's own cell is needed only where its effect is judged.
{% filter sums("loadings") %}
SELECT cell_id, gain_id AS into_cell, contrast AS into_arm, margin * share * on_treated AS of_treated, margin * share * on_control AS of_control,
    1e0 / n_sides AS of_mass, (margin * by_means - gain - marginal * (side - share_treated)) / whole AS of_target,
    margin * on_observed / whole AS of_outcome, on_treated / whole AS of_cost, on_observed / whole AS of_spent
FROM gain_parts WHERE gain IS NOT NULL
UNION ALL
SELECT DISTINCT cell_id, cell_id, NULL, 1e0, 1e0, 1e0, 0e0, 0e0, 0e0, 0e0 FROM gain_parts WHERE differs
{% endfilter %}

-- The gain is the treated estimate less the control's. A control's direct part goes with the latter, and any other
-- row's with the former. A mean that the gain does not use may not exist.
{% macro loaded(value, loading="loading") %}CASE {{ loading }} WHEN 0 THEN 0 ELSE {{ loading }} * {{ value }} END{% endmacro %}
{% filter rows("influence") %}
SELECT * REPLACE (
    into_cell AS cell_id, CASE estimate_arm WHEN 0 THEN 0 ELSE coalesce(into_arm, estimate_arm) END AS estimate_arm,
    {{ loaded("phi") }} + CASE WHEN (arm = 0) <> (estimate_arm = 0) THEN 0 WHEN arm = 0 THEN -direct ELSE direct END AS phi,
    {% if augmented %}
    {{ loaded("phi_control", "of_control") }} - CASE arm WHEN 0 THEN direct ELSE 0 END AS phi_control, {{ loaded("lever") }} AS lever,
    {% endif %}
    {{ loaded("phi_weight") }} AS phi_weight, CASE WHEN is_compared THEN of_mass * coalesce(mass, 0) ELSE 0 END AS mass
)
FROM (
    SELECT *, estimate_arm IN (0, coalesce(into_arm, estimate_arm)) AS is_compared,
        CASE WHEN estimate_arm = 0 THEN of_control WHEN is_compared THEN of_treated ELSE 0 END AS loading,
        CASE WHEN target > 0 THEN target * (of_target - of_outcome * {{ observed }} - cost * (of_cost - of_spent * arm)) ELSE 0 END AS direct
    FROM side_influence JOIN loadings USING (cell_id)
)
{{ "WHERE is_compared" if augmented }}
{% endfilter %}
