-- The terms of columns outside the model, described as the stored terms are.
WITH ranges AS (
    SELECT position, covariate, level, min(x) AS low, max(x) AS highest, avg(x) AS mean
    FROM other_values
    GROUP BY 1, 2, 3
    LIMIT {{ limits.MAX_LEVELS + 1 }}
),
shapes AS (
    SELECT position, bool_and(x IN (low, highest)) AS two_valued,
        greatest(avg(pow(x - mean, 4)) / nullif(pow(avg(pow(x - mean, 2)), 2), 0), 1.5) AS kurtosis
    FROM other_values JOIN (SELECT position, low, highest, mean FROM ranges WHERE level IS NULL) USING (position)
    WHERE level IS NULL
    GROUP BY 1
)
SELECT CAST(row_number() OVER (ORDER BY position, level NULLS FIRST) AS INTEGER) AS term, position, covariate, level,
    CASE WHEN level IS NOT NULL THEN 'level' WHEN two_valued THEN 'binary' ELSE 'continuous' END AS kind,
    CASE WHEN level IS NOT NULL THEN 0 WHEN two_valued THEN low ELSE mean END AS centre,
    1e0 AS factor,
    CASE WHEN level IS NULL THEN highest - low ELSE 1 END AS high,
    kurtosis,
    CAST(NULL AS VARCHAR) AS other_level,
    -- Of two levels, the second says it all.
    level IS NULL OR count(level) OVER (PARTITION BY position) <> 2 OR level = max(level) OVER (PARTITION BY position) AS shown
FROM ranges LEFT JOIN shapes USING (position)
WHERE CASE
    WHEN (SELECT count(*) FROM ranges) > {{ limits.MAX_LEVELS }}
        THEN error('covariates has more levels than the limit of {{ limits.MAX_LEVELS }}. Leave out identifiers.')
    WHEN NOT isfinite(mean) THEN error(concat('The column ', covariate, ' is infinite in some rows. Correct them.'))
    ELSE true
END
