-- How much of each response each candidate explains alone, in two scans of the table.
-- The outcome is explained within each arm, so that a column gets no credit for predicting the treatment.
-- A 'line' is one slope, or a mean for each level; a 'curve' is a slope in each quarter of a number's range.
WITH
{% if split %}
_ipw_long AS (
    SELECT _ipw_arm AS arm, _ipw_y - {{ outcome_centre }} AS y, _ipw_y <> 0 AS is_nonzero,
        unnest([{{ split | map(attribute="k") | join(", ") }}]) AS candidate,
        unnest([{{ split | map(attribute="piece") | join(", ") }}]) AS piece,
        unnest([{{ split | map(attribute="x") | join(", ") }}]) AS x
    FROM ({{ rows }})
),
{% endif %}
{% if straight %}
-- A number that needs no quarters is summed where it stands, which is several times quicker.
_ipw_wide AS (
    SELECT arm, is_nonzero, count(*) AS all_n, sum(y) AS all_y, sum(y * y) AS all_yy, unnest([
        {% for c in straight %}
        {% set x = "x_" ~ c.k %}
        struct_pack(candidate := {{ c.k }}, n := count({{ x }}), x := sum({{ x }}), xx := sum({{ x }} * {{ x }}),
            y := sum(y + 0 * {{ x }}), xy := sum({{ x }} * y), yy := sum(y * y + 0 * {{ x }})){{ "" if loop.last else "," }}
        {% endfor %}
    ], recursive := true)
    FROM (
        SELECT _ipw_arm AS arm, _ipw_y - {{ outcome_centre }} AS y, _ipw_y <> 0 AS is_nonzero
            {% for c in straight %}, {{ c.x }} AS x_{{ c.k }}{% endfor %}
        FROM ({{ rows }})
    ) AS centred
    GROUP BY 1, 2
),
{% endif %}
cells (candidate, piece, arm, is_nonzero, n, x, xx, y, xy, yy) AS MATERIALIZED (
    {% if split %}
    SELECT candidate, piece, arm, is_nonzero, CAST(count(*) AS DOUBLE),
        coalesce(sum(x), 0), coalesce(sum(x * x), 0), sum(y), coalesce(sum(x * y), 0), sum(y * y)
    FROM _ipw_long
    GROUP BY 1, 2, 3, 4
    {% endif %}
    {% if straight %}
    {{ "UNION ALL" if split else "" }}
    SELECT candidate, 0, arm, is_nonzero, CAST(n AS DOUBLE), x, xx, y, xy, yy FROM _ipw_wide WHERE n > 0
    UNION ALL
    SELECT candidate, -1, arm, is_nonzero, all_n - n, 0, 0, all_y - coalesce(y, 0), 0, all_yy - coalesce(yy, 0)
    FROM _ipw_wide WHERE n < all_n
    {% endif %}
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
    unexplained, terms, freedom, n_levels, is_finite
FROM totals
JOIN (
    SELECT candidate, count(DISTINCT piece) AS n_levels, isfinite(sum(xx)) AS is_finite FROM cells GROUP BY 1
) USING (candidate)
