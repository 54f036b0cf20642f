-- Each term in a treated arm beside the control, before and after weighting (Austin and Stuart 2015). A term's
-- missing values are left out of its means, and have a term of their own.
-- Reads arm_sums, long_sums, terms and contrast_names.
-- Gives comparisons, for each contrast and term: both arms' means and variances, the standardised differences smd and
-- square_smd, and the limits past which they count as imbalance.
{% from "parts.sql" import same %}
{% set dense = "term <= " ~ dense_terms | length %}

{% filter step("term_sums") %}
SELECT arms.sample_id, arms.population, arms.cell_group, arms.segment, arms.arm, terms.*, n_used, n_clusters,
    {% for side in ["plain", "weighted"] %}
    arms.{{ side }}_1[1] AS {{ side }}_total, {{ side }}_squares,
    {% if long %}
    CASE WHEN terms.{{ dense }} OR kind = 'level' THEN {{ side }}_total - coalesce(arms.{{ side }}_1[missing_term + 1], 0)
        ELSE long.{{ side }}_0 END AS {{ side }}_present,
    {% else %}
    {{ side }}_total - coalesce(arms.{{ side }}_1[missing_term + 1], 0) AS {{ side }}_present,
    {% endif %}
    {% endfor %}
    {% for name in ["plain_1", "plain_2", "weighted_1", "weighted_2", "weighted_4"] + (["plain_3", "plain_4"] if own_shapes else []) %}
    coalesce(arms.{{ name }}[terms.term + 1], {{ "long." ~ name ~ ", " if long }}0) AS {{ name }}{{ "," if not loop.last }}
    {% endfor %}
FROM arm_sums AS arms CROSS JOIN terms
{% if long %}
LEFT JOIN long_sums AS long ON long.term = terms.term AND {{ same("long", "arms", ["sample_id", "population", "cell_group", "arm"]) }}
{% endif %}
WHERE arms.arm >= 0
{% endfilter %}

-- A group's kurtosis is that of its own rows, and its fourth powers are scaled to lie about its own mean.
{% if own_shapes %}
{% filter step("own_term_sums") %}
SELECT * REPLACE (round(greatest(m_4 / nullif(m_2 * m_2, 0), 1.5), 3) AS kurtosis,
    weighted_4 * coalesce(greatest(m_4, 0) / nullif(raw_4, 0), 1) AS weighted_4)
FROM (
    SELECT *, raw_2 - pow(raw_1, 2) AS m_2, raw_4 - 4 * raw_1 * raw_3 + 6 * pow(raw_1, 2) * raw_2 - 3 * pow(raw_1, 4) AS m_4
    FROM (
        SELECT *{% for k in range(1, 5) %}, sum(plain_{{ k }}) OVER cell / nullif(sum(plain_present) OVER cell, 0) AS raw_{{ k }}{% endfor %}

        FROM term_sums
        WINDOW cell AS (PARTITION BY sample_id, population, cell_group, segment, term)
    )
)
{% endfilter %}
{% endif %}

{% filter sums("moments") %}
SELECT *,
    {% for time, side in [["before", "plain"], ["after", "weighted"]] %}
    {{ side }}_1 / nullif({{ side }}_present, 0) AS mean_{{ time }},
    greatest(0, CASE kind
        WHEN 'continuous' THEN ({{ side }}_2 / nullif({{ side }}_present, 0) - mean_{{ time }} * mean_{{ time }})
            / nullif(1 - {{ side }}_squares / nullif({{ side }}_total * {{ side }}_present, 0), 0)
        ELSE mean_{{ time }} * (high - mean_{{ time }})
    END) AS variance_{{ time }},
    {% endfor %}
    variance_after * weighted_squares / nullif(pow(weighted_total, 2), 0) AS mean_noise,
    weighted_4 / nullif(pow(weighted_total, 2), 0) AS square_noise
FROM {{ "own_term_sums" if own_shapes else "term_sums" }}
{% endfilter %}

{% filter step("term_pairs") %}
SELECT one.sample_id, contrast_names.*, one.cell_group, one.segment,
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
    -- At worst, a cluster's rows all share a covariate.
    {{ "(one.n_used + other.n_used) / nullif(one.n_clusters + other.n_clusters + 0e0, 0)" if clustered else "1" }} AS design_effect,
    sqrt((one.mean_noise + other.mean_noise) * design_effect) AS mean_error,
    sqrt((one.square_noise + other.square_noise) * design_effect) AS square_error
FROM moments AS one
JOIN contrast_names ON contrast = one.arm AND contrast_names.population = one.population
JOIN moments AS other ON other.arm = 0 AND {{ same("one", "other", ["term", "sample_id", "population", "cell_group"]) }}
WHERE one.kind <> 'level' OR one.plain_1 + other.plain_1 > 0
{% endfilter %}

{% filter step("comparisons") %}
SELECT *,
    coalesce((treated_mean_after - control_mean_after) / sd, 0) AS smd,
    least(greatest({{ SMD_BAR }}, {{ NOISE_MULTIPLE }} * mean_error / sd), {{ SMD_CEILING }}) AS smd_limit,
    -- The SMD of the squared distance from the mean, whose standard deviation is sd^2 sqrt(kurtosis - 1).
    CASE WHEN kind = 'continuous' THEN (treated_variance_after - control_variance_after) / (sd * sd * sqrt(kurtosis - 1)) END AS square_smd,
    least(greatest({{ SQUARE_SMD_BAR }}, {{ NOISE_MULTIPLE }} * square_error / (sd * sd * sqrt(kurtosis - 1))),
        {{ SQUARE_SMD_CEILING }} * CASE WHEN least(n_treated, n_control) < {{ SMALL_ARM_ROWS }} THEN {{ SMALL_ARM_ALLOWANCE }} ELSE 1 END) AS square_limit
FROM (
    -- A term that is constant in each arm is measured by half the gap between them.
    SELECT *, CASE
        WHEN pooled_variance > negligible THEN sqrt(pooled_variance)
        WHEN pow(treated_mean_before - control_mean_before, 2) > negligible THEN abs(treated_mean_before - control_mean_before) / 2
    END AS sd
    FROM term_pairs
)
{% endfilter %}
