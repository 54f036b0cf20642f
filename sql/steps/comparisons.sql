-- Each term in a treated arm beside the control, before and after weighting. A term's missing values are left
-- out of its means, and have a term of their own.
{% from "parts.sql" import same_cell %}
-- At worst, a cluster's rows all share a covariate.
{% set inflation = " * sqrt((one.n_used + other.n_used) / nullif(one.n_clusters + other.n_clusters, 0))" if clustered else "" %}
WITH means AS (
    SELECT *,
        plain_1 / nullif(plain_0, 0) AS mean_before,
        plain_2 / nullif(plain_0, 0) AS square_before,
        (keep * plain_1 + tilt * tilted_1) / nullif(keep * plain_0 + tilt * tilted_0, 0) AS mean_after,
        (keep * plain_2 + tilt * tilted_2) / nullif(keep * plain_0 + tilt * tilted_0, 0) AS square_after
    FROM term_sums
),
-- Materialised, or the planner would copy its formulas into each later use.
moments AS MATERIALIZED (
    SELECT *,
        {% for time, side, spread in [["before", "plain_0", "plain_spread * plain_sum"], ["after", "(keep * plain_0 + tilt * tilted_0)", "weight_spread * weight_sum"]] %}
        greatest(0, CASE kind
            WHEN 'continuous' THEN (square_{{ time }} - mean_{{ time }} * mean_{{ time }}) / nullif(1 - {{ spread }} / nullif({{ side }}, 0), 0)
            ELSE mean_{{ time }} * (high - mean_{{ time }})
        END) AS variance_{{ time }},
        {% endfor %}
        (keep * sqrt(plain_spread * kurtosis) * plain_sum * square_before + tilt * sqrt(tilted_4)) / nullif(weight_sum, 0) AS square_noise
    FROM means
),
pairs AS (
    SELECT one.weighting_id, one.estimand, one.cell_group, one.cell_segment, one.arm AS contrast,
        one.term, one.position, one.covariate, one.level, one.other_level, one.kind, one.centre, one.factor, one.high, one.kurtosis,
        {% for side, source in [["treated", "one"], ["control", "other"]] %}
        {{ source }}.n_used AS n_{{ side }},
        {% for name in ["mean_before", "mean_after", "variance_before", "variance_after"] %}
        {{ source }}.{{ name }} AS {{ side }}_{{ name }},
        {% endfor %}
        {% endfor %}
        ((one.n_used - 1) * one.variance_before + (other.n_used - 1) * other.variance_before)
            / nullif(one.n_used + other.n_used - 2, 0) AS pooled_variance,
        -- Rounding leaves a trace of variance in a term that is constant in this cell.
        1e-11 * greatest(one.mean_before * one.mean_before, other.mean_before * other.mean_before) AS negligible,
        sqrt(one.variance_after * one.weight_spread + other.variance_after * other.weight_spread){{ inflation }} AS mean_noise,
        sqrt(one.square_noise * one.square_noise + other.square_noise * other.square_noise){{ inflation }} AS square_noise
    FROM moments AS one
    JOIN moments AS other ON other.arm = 0 AND other.weighting_id = one.weighting_id AND other.term = one.term
        AND {{ same_cell("one", "other") }}
    WHERE one.arm > 0 AND one.focal IN (0, one.arm) AND (one.kind <> 'level' OR one.plain_1 + other.plain_1 > 0)
),
scaled AS (
    -- A term that is constant in each arm is measured by half the gap between them.
    SELECT *, CASE
        WHEN pooled_variance > negligible THEN sqrt(pooled_variance)
        WHEN pow(treated_mean_before - control_mean_before, 2) > negligible THEN abs(treated_mean_before - control_mean_before) / 2
    END AS sd
    FROM pairs
)
SELECT *,
    coalesce((treated_mean_after - control_mean_after) / sd, 0) AS smd,
    least(greatest({{ limits.SMD_BAR }}, {{ limits.NOISE_MULTIPLE }} * mean_noise / sd), {{ limits.SMD_CEILING }}) AS smd_limit,
    -- The SMD of the squared distance from the mean, whose standard deviation is sd^2 sqrt(kurtosis - 1).
    CASE WHEN kind = 'continuous' THEN (treated_variance_after - control_variance_after) / (sd * sd * sqrt(kurtosis - 1)) END AS square_smd,
    least(greatest({{ limits.SQUARE_SMD_BAR }}, {{ limits.NOISE_MULTIPLE }} * square_noise / (sd * sd * sqrt(kurtosis - 1))), {{ limits.SQUARE_SMD_CEILING }}) AS square_limit
FROM scaled
