-- Each arm's weights in each cell. A weight is keep x the sampling weight + tilt x what arm_sums.sql summed.
SELECT *,
    plain_1[1] AS plain_sum,
    keep * plain_1[1] + tilt * tilted_1[1] AS weight_sum,
    -- One over the effective size.
    plain_squared / nullif(pow(plain_1[1], 2), 0) AS plain_spread,
    (keep * plain_squared + 2 * keep * tilt * crossed + tilt * tilted_squared)
        / nullif(pow(keep * plain_1[1] + tilt * tilted_1[1], 2), 0) AS weight_spread,
    CASE WHEN keep = 0 THEN tilted_largest WHEN tilt = 0 THEN plain_largest ELSE both_largest END AS weight_largest,
    CASE WHEN tilt_id < 0 THEN keep ELSE 1 END AS in_target
FROM (
    SELECT *,
        CAST(tilt_id < 0 AND (estimand = 'ATE' OR arm = focal) AS INTEGER) AS keep,
        CAST(tilt_id >= 0 OR estimand = 'ATE' OR arm <> focal AS INTEGER) AS tilt
    FROM arm_sums JOIN weightings ON tilt_id IN (weighting_id, -1)
    WHERE level_term IS NULL
)
