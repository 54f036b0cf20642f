-- ipw_balance. One unweighted standard deviation serves before and after. Where the one asked for is zero, the pooled
-- one stands in, and denominator says so.
-- Reads comparisons and, with ks, distances. Gives balance.
{% from "parts.sql" import same %}

{% filter step("standardised") %}
SELECT comparisons.*, outcome, denominator AS asked,
    CASE denominator
        WHEN 'pooled' THEN pooled_variance
        WHEN 'average' THEN (treated_variance_before + control_variance_before) / 2
        WHEN 'treated' THEN treated_variance_before
        ELSE control_variance_before
    END AS asked_variance,
    CASE WHEN asked_variance > negligible THEN sqrt(asked_variance) ELSE sd END AS s
FROM comparisons JOIN outcome_names ON outcome_id = comparisons.sample_id CROSS JOIN (SELECT denominator FROM arguments)
-- Pooled groups are listed only where they are out of balance.
WHERE (position >= 0 OR abs(smd) > smd_limit){{ " AND population = " ~ TRIAL_POPULATION if transported }}
{% endfilter %}

{% filter step("balance") %}
SELECT standardised.*,
    {% for time in ["before", "after"] %}
    treated_mean_{{ time }} - control_mean_{{ time }} AS gap_{{ time }},
    CASE WHEN s IS NULL THEN 0 * treated_mean_{{ time }} ELSE gap_{{ time }} / s END AS smd_{{ time }},
    centre + treated_mean_{{ time }} / factor AS mean_treated_{{ time }},
    centre + control_mean_{{ time }} / factor AS mean_control_{{ time }},
    gap_{{ time }} / factor AS difference_{{ time }},
    CASE WHEN kind = 'continuous' AND control_variance_{{ time }} > negligible
        THEN treated_variance_{{ time }} / control_variance_{{ time }} END AS variance_ratio_{{ time }},
    {% if ks %}
    coalesce(distances.ks_{{ time }}, abs(gap_{{ time }}) / greatest(high, 1e-300)) AS ks_{{ time }},
    {% endif %}
    {% endfor %}
    CASE
        WHEN asked_variance > negligible THEN asked
        WHEN pooled_variance > negligible THEN 'pooled'
        WHEN sd IS NOT NULL THEN 'half the gap'
        ELSE 'none: constant'
    END AS denominator,
    s / factor AS denominator_value,
    square_smd AS smd_of_square_after,
    abs(smd) <= smd_limit AND coalesce(abs(square_smd) <= square_limit, true) AS balanced
FROM standardised
{% if ks %}
LEFT JOIN distances ON {{ same("distances", "standardised", ["term", "contrast", "sample_id", "population", "cell_group"]) }}
{% endif %}
{% endfilter %}
