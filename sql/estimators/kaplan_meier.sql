-- Each arm's weighted Kaplan-Meier curve (Xie and Liu 2005), and the area under it, which is the restricted mean
-- survival time (Conner et al. 2019). With d the weight of a time's events, and r that of the rows still at risk:
--
--     S(t) = product of (1 - d / r)     G(t) = sum of d / (r (r - d))     A(t) = integral of S     B(t) = integral of S G
--
-- A row that leaves at T has a = G(T) - event / (r - d) and b = B(T) - a A(T). Its influence, over its weight, is
--
--                     on S(t)      on A(t)
--     if T <= t       S(t) a       A(t) a + b
--     if T > t        S(t) G(t)    B(t)
--
-- Reads curves and on_curves. Gives points, and influence and cuts as inference/pieces.sql describes them.
{% set so_far = "PARTITION BY curve_id ORDER BY time ASC ROWS UNBOUNDED PRECEDING" %}

{% filter sums("times") %}
{% if has_times %}
SELECT DISTINCT unnest(asked_times) AS time FROM columns_named
{% else %}
-- Round steps, for as long as each arm has rows enough.
SELECT DISTINCT CAST(printf('%.12g', unnest(range(1, CAST(greatest(floor(reach / stride), 1) AS BIGINT) + 1)) * stride) AS DOUBLE) AS time
FROM (
    SELECT min(reach) AS reach, coalesce(nullif(min(reach), 0), 12) / 12 AS least_stride, pow(10, floor(log10(least_stride))) AS power,
        power * list_filter([1, 2, 5, 10, 20], lambda k: k * power >= least_stride)[1] AS stride
    FROM (SELECT max(value, {{ MIN_EFFECTIVE_ROWS }})[-1] AS reach FROM on_curves GROUP BY estimate_arm)
)
{% endif %}
{% endfilter %}

{% filter step("points") %}
SELECT row_number() OVER (ORDER BY measure DESC, time ASC) AS point_id, *
FROM times CROSS JOIN (VALUES ('survival'), ('rmst')) AS measures (measure)
{% endfilter %}

-- A cut is a time asked for. Each curve gets a row there, even if no row leaves then.
-- Rows that outlast every time asked for are all alike, so they share one step, and need no sorting.
{% filter rows("followed") %}
SELECT *, least(value, past_last) AS time
FROM on_curves CROSS JOIN (SELECT nextafter(max(time), CAST('inf' AS DOUBLE)) AS past_last FROM times)
{% endfilter %}

{% filter rows("risk_sets") %}
SELECT curve_id, time, is_cut, events, sum(leaving) OVER (PARTITION BY curve_id ORDER BY time DESC ROWS UNBOUNDED PRECEDING) AS at_risk
FROM (
    SELECT curve_id, time, max(is_cut) AS is_cut, sum(w * event) AS events, sum(w) AS leaving
    FROM (
        SELECT curve_id, time, 0 AS is_cut, w, event FROM followed
        UNION ALL
        SELECT curve_id, time, 1, 0, 0 FROM curves CROSS JOIN times
        UNION ALL
        SELECT curve_id, 0, 0, 0, 0 FROM curves
    )
    GROUP BY ALL
)
{% endfilter %}

-- jump is 1 / (r - d). Once no row is left, the curve is 0 whatever the weights, and nothing has influence on it.
{% filter rows("survival_steps") %}
SELECT curve_id, time, is_cut, jump, CAST(sum(is_cut) OVER so_far AS INTEGER) AS cuts_reached,
    product(1 - hazard) OVER so_far AS S, sum(hazard * jump) OVER so_far AS G, coalesce(lead(time) OVER so_far - time, 0) AS width
FROM (
    SELECT *, CASE WHEN events > 0 THEN least(events / at_risk, 1) ELSE 0 END AS hazard,
        CASE WHEN at_risk > events THEN 1 / (at_risk - events) ELSE 0 END AS jump
    FROM risk_sets
)
WINDOW so_far AS ({{ so_far }})
{% endfilter %}

-- area is A, and G_area is B.
{% filter sums("survival_curves") %}
SELECT curve_id, time, is_cut, cuts_reached, jump, S, G,
    sum(S * width) OVER so_far - S * width AS area, sum(S * G * width) OVER so_far - S * G * width AS G_area
FROM survival_steps
WINDOW so_far AS ({{ so_far }})
{% endfilter %}

-- A row that is censored at a time asked for has survived it, and so goes in the next piece.
{% filter rows("influence") %}
SELECT followed.* EXCLUDE (time), w AS phi, w AS phi_weight, cuts_reached + CASE event WHEN 1 THEN 1 - is_cut ELSE 1 END AS piece,
    G - event * jump AS a, G_area - a * area AS b
FROM followed JOIN survival_curves USING (curve_id, time)
{% endfilter %}

{% filter sums("cuts") %}
SELECT curves.*, point_id, dense_rank() OVER (ORDER BY stratum_id ASC, point_id ASC) AS cell_id, cuts_reached AS piece,
    CASE measure WHEN 'survival' THEN S ELSE area END AS estimate, estimate AS times_a, CAST(measure = 'rmst' AS DOUBLE) AS times_b,
    CASE measure WHEN 'survival' THEN S * G ELSE G_area END AS beyond
FROM (SELECT * FROM survival_curves WHERE is_cut = 1) JOIN curves USING (curve_id) JOIN points USING (time)
{% endfilter %}
