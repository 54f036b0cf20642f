-- How much of each response each candidate explains alone, in one scan of the table.
-- The outcome is explained within each arm, so that a column gets no credit for predicting the treatment.
-- A 'line' is one slope, or a mean for each level; a 'curve' is a slope in each quarter of a number's range.
WITH _ipw_long AS (
    SELECT _ipw_arm AS arm, _ipw_y - {{ outcome_centre }} AS y, _ipw_y <> 0 AS is_nonzero,
        unnest(range({{ pieces | length }})) AS candidate,
        unnest([{{ pieces | join(", ") }}]) AS piece,
        unnest([{{ values | join(", ") }}]) AS x
    FROM ({{ rows }})
),
cells AS MATERIALIZED (
    SELECT candidate, piece, arm, is_nonzero, CAST(count(*) AS DOUBLE) AS n,
        coalesce(sum(x), 0) AS x, coalesce(sum(x * x), 0) AS xx, sum(y) AS y, coalesce(sum(x * y), 0) AS xy, sum(y * y) AS yy
    FROM _ipw_long
    GROUP BY 1, 2, 3, 4
),
indicators AS (
    SELECT 'nonzero' AS response, arm AS stratum, CAST(is_nonzero AS INTEGER) AS mark, * FROM cells WHERE is_nonzero IS NOT NULL
    UNION ALL
    SELECT 'treatment', treated, CAST(arm = treated AS INTEGER), cells.* FROM cells, range(1, {{ arms }}) AS listed (treated)
),
responses AS (
    SELECT 'outcome' AS response, arm AS stratum, candidate, piece, n, x, xx, y, xy, yy FROM cells WHERE is_nonzero IS NOT NULL
    UNION ALL
    SELECT response, stratum, candidate, piece, n, x, xx, mark * n, mark * x, mark * n FROM indicators
),
pieces AS (
    SELECT candidate, response, shape, stratum, sum(n) AS n, sum(y) AS y, sum(yy) AS yy,
        sum(xx) - sum(x) * sum(x) / sum(n) AS spread,
        sum(xy) - sum(x) * sum(y) / sum(n) AS covariation,
        spread > 1e-9 * sum(xx) AS has_slope
    FROM responses, (VALUES ('line'), ('curve')) AS shapes (shape)
    GROUP BY 1, 2, 3, 4, CASE WHEN shape = 'line' AND piece BETWEEN 0 AND 3 THEN 0 ELSE piece END
),
strata AS (
    SELECT candidate, response, shape, sum(n) AS n_rows,
        sum(yy) - sum(y) * sum(y) / sum(n) AS variation,
        sum(yy - y * y / n - CASE WHEN has_slope THEN covariation * covariation / spread ELSE 0 END) AS residual,
        count(*) + count_if(has_slope) - 1 AS terms,
        sum(yy) AS size
    FROM pieces
    GROUP BY candidate, response, shape, stratum
),
totals AS (
    SELECT candidate, response, shape, sum(terms) AS terms, sum(n_rows - 1 - terms) AS freedom,
        CASE WHEN sum(variation) > 1e-12 * sum(size) THEN least(greatest(sum(residual) / sum(variation), 0), 1) ELSE 1 END AS unexplained
    FROM strata
    GROUP BY 1, 2, 3
)
SELECT candidate, response, shape,
    -- Adjusted: every term explains a little by chance, and a category has a term for each level.
    CASE WHEN freedom > 0 THEN greatest(1 - unexplained * (freedom + terms) / freedom, 0) ELSE 0 END AS r2,
    unexplained, terms, freedom, n_levels, n_infinite
FROM totals
JOIN (
    SELECT candidate, count(DISTINCT piece) AS n_levels, coalesce(sum(n) FILTER (piece = -2), 0) AS n_infinite FROM cells GROUP BY 1
) USING (candidate)
