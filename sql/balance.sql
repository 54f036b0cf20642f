-- ipw_balance. One unweighted standard deviation serves before and after; where the one asked for is zero, the
-- pooled one stands in, and denominator says so.
{% from "parts.sql" import cell_columns, join_groups %}
, asked AS (
    SELECT comparisons.*, outcome, treated, control, CASE '$denominator'
        WHEN 'pooled' THEN pooled_variance
        WHEN 'average' THEN (treated_variance_before + control_variance_before) / 2
        WHEN 'treated' THEN treated_variance_before
        ELSE control_variance_before
    END AS asked_variance
    FROM comparisons JOIN weightings USING (weighting_id) JOIN contrasts USING (contrast)
    -- Pooled groups are listed only where they are out of balance.
    WHERE position >= 0 OR abs(smd) > smd_limit
),
scaled AS (
    SELECT *, CASE WHEN asked_variance > negligible THEN sqrt(asked_variance) ELSE sd END AS unit FROM asked
)
SELECT {{ cell_columns() }}
    covariate,
    level,
    {% for time in ["before", "after"] %}
    CASE WHEN unit IS NULL THEN 0 * treated_mean_{{ time }} ELSE (treated_mean_{{ time }} - control_mean_{{ time }}) / unit END AS smd_{{ time }},
    {% endfor %}
    {% for time in ["before", "after"] %}
    centre + treated_mean_{{ time }} / factor AS mean_treated_{{ time }},
    centre + control_mean_{{ time }} / factor AS mean_control_{{ time }},
    {% endfor %}
    {% for time in ["before", "after"] %}
    (treated_mean_{{ time }} - control_mean_{{ time }}) / factor AS difference_{{ time }},
    {% endfor %}
    {% for time in ["before", "after"] %}
    CASE WHEN kind = 'continuous' AND control_variance_{{ time }} > negligible
        THEN treated_variance_{{ time }} / control_variance_{{ time }} END AS variance_ratio_{{ time }},
    {% endfor %}
    CASE
        WHEN asked_variance > negligible THEN '$denominator'
        WHEN pooled_variance > negligible THEN 'pooled'
        WHEN sd IS NOT NULL THEN 'half the gap'
        ELSE 'none: constant'
    END AS denominator,
    unit / factor AS denominator_value,
--if wants_ks
    {% for time in ["before", "after"] %}
    coalesce(ks_{{ time }}, abs(treated_mean_{{ time }} - control_mean_{{ time }}) / greatest(high, 1e-300)) AS ks_{{ time }},
    {% endfor %}
--end
    square_smd AS smd_of_square_after,
    abs(smd) <= smd_limit AND coalesce(abs(square_smd) <= square_limit, true) AS balanced,
    estimand,
--if drops
    outcome,
--end
    treated,
    control
FROM scaled
--if wants_ks
LEFT JOIN distances ON ks_weighting = weighting_id AND ks_contrast = contrast AND ks_term = term
    AND ks_group = cell_group AND ks_segment IS NOT DISTINCT FROM cell_segment
--end
{{ join_groups() }}
ORDER BY cell_group, cell_segment, weighting_id, contrast, position, term
