-- An arm's quantile is the smallest value at which its weighted distribution function F reaches the share asked for
-- (Firpo 2007). The influence is that on F there, which needs no density: results/quantiles.sql turns it into values.
-- Reads curves and on_curves. Gives points, distributions, and influence and cuts as inference/pieces.sql describes them.
{% filter sums("points") %}
SELECT row_number() OVER (ORDER BY quantile ASC) AS point_id, quantile FROM (SELECT DISTINCT unnest(asked_quantiles) AS quantile FROM shares_named)
{% endfilter %}

-- F jumps from below to reached. The hair's breadth keeps rounding from hiding a share that is reached exactly.
{% filter sums("distributions") %}
SELECT curve_id, value, 1e-13 + (sum(weight) OVER so_far) / weight_sum AS reached, reached - weight / weight_sum AS below
FROM (SELECT curve_id, value, sum(w) AS weight FROM on_curves GROUP BY ALL) JOIN curves USING (curve_id)
WINDOW so_far AS (PARTITION BY curve_id ORDER BY value ASC ROWS UNBOUNDED PRECEDING)
{% endfilter %}

-- Among tied values, only the nearer end of the jump can move the quantile. So F is taken there, unless it is 0 or 1,
-- and its variance is scaled to that of the share asked for.
{% filter sums("cuts") %}
SELECT curves.*, point_id, dense_rank() OVER (ORDER BY stratum_id ASC, point_id ASC) AS cell_id, point_id AS piece, found.value AS estimate,
    found.below > 1e-11 AND (quantile - found.below < found.reached - quantile OR found.value = highest) AS is_below,
    CASE WHEN is_below THEN nextafter(found.value, CAST('-inf' AS DOUBLE)) ELSE found.value END AS edge,
    CASE WHEN is_below THEN found.below ELSE found.reached END AS F,
    CASE WHEN edge < highest AND F < 1 THEN sqrt(quantile * (1 - quantile) / (F * (1 - F))) / weight_sum ELSE 0 END AS stretch,
    (1 - F) * stretch AS times_a, -F * stretch AS beyond
FROM (
    SELECT curve_id, point_id, quantile, min({value: value, below: below, reached: reached}) AS found
    FROM distributions JOIN points ON reached >= quantile AND below < quantile + 1e-11
    GROUP BY ALL
)
JOIN curves USING (curve_id)
{% endfilter %}

{% filter rows("influence") %}
SELECT *, w AS phi, w AS phi_weight, 1 + len(list_filter(edges, lambda edge: edge < value)) AS piece, 1e0 AS a
FROM on_curves JOIN (SELECT curve_id, list(edge) AS edges FROM cuts GROUP BY ALL) USING (curve_id)
{% endfilter %}
