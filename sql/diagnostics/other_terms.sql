-- Columns outside the model, described as its terms are: a number, or a level for each text and for missing values.
-- Reads audited, with the lists other_numbers and other_texts, and covariate_names. Gives terms and long_values, as
-- terms.sql does.
{% filter rows("other_values") %}
SELECT sample_id, population, cell_group, segment, arm, base_weight, w,{{ " frequency," if counted }} position, covariate,
    nullif(other_numbers[position], CAST('nan' AS DOUBLE)) AS number,
    CASE WHEN number IS NULL THEN coalesce(other_texts[position], '(missing)') END COLLATE "C" AS level,
    coalesce(number, 1) AS value
FROM audited CROSS JOIN covariate_names
WHERE scored
{% endfilter %}

{% filter sums("other_ranges") %}
SELECT position, covariate, level, min(value) AS low, max(value) AS highest, avg(value) AS mean
FROM other_values
GROUP BY ALL
LIMIT {{ MAX_LEVELS + 1 }}
{% endfilter %}

{% filter sums("other_terms") %}
SELECT {{ n_terms }} + CAST(row_number() OVER (ORDER BY position ASC, level ASC NULLS FIRST) AS INTEGER) AS term,
    position, covariate, level, kurtosis, 1e0 AS factor,
    CASE WHEN level IS NOT NULL THEN 'level' WHEN two_valued THEN 'binary' ELSE 'continuous' END AS kind,
    CASE WHEN level IS NOT NULL THEN 0 WHEN two_valued THEN low ELSE mean END AS centre,
    CASE WHEN level IS NULL THEN highest - low ELSE 1 END AS high,
    CAST(NULL AS VARCHAR) AS other_level, CAST(NULL AS INTEGER) AS missing_term,
    -- Of two levels, the second says it all.
    level IS NULL OR count(level) OVER (PARTITION BY position) <> 2 OR level = max(level) OVER (PARTITION BY position) AS shown
FROM other_ranges
LEFT JOIN (
    SELECT position, bool_and(value IN (low, highest)) AS two_valued,
        greatest(avg(pow(value - mean, 4)) / nullif(pow(avg(pow(value - mean, 2)), 2), 0), 1.5) AS kurtosis
    FROM other_values JOIN (SELECT position, low, highest, mean FROM other_ranges WHERE level IS NULL) USING (position)
    WHERE level IS NULL
    GROUP BY ALL
) USING (position)
WHERE CASE
    WHEN (SELECT count(*) FROM other_ranges) > {{ MAX_LEVELS }} THEN error({{ sentence("many_levels") }})
    WHEN NOT isfinite(mean) THEN error({{ sentence("infinite_covariate") }})
    ELSE true
END
{% endfilter %}

{% filter step("terms") %}
SELECT * FROM other_terms WHERE shown
{% endfilter %}

{% filter rows("long_values") %}
SELECT sample_id, population, cell_group, segment, arm, base_weight, w,{{ " frequency," if counted }} term, value - centre AS x, value, kind, high
FROM other_values
JOIN other_terms ON other_terms.position = other_values.position AND other_terms.level IS NOT DISTINCT FROM other_values.level
{% endfilter %}
