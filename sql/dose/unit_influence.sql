-- Each unit's influence on each estimate. A replicate of the bootstrap is linear in it.
-- Reads loadings, unit_residuals and, if corrected, unit_corrections. Gives unit_influence, as inference/ reads it.
{% filter rows("unit_influence") %}
SELECT cell_id, 1 AS contrast, unit
    {%- for side, arm in [["treated", 1], ["control", 0]] %},
    sum(CASE estimate_arm WHEN {{ arm }} THEN list_inner_product(a, w_e_b) ELSE 0 END) AS rest_{{ side }}, 0e0 AS own_{{ side }}, 1e0 AS mass_{{ side }}
    {%- endfor %}

FROM (FROM unit_residuals{{ " UNION ALL FROM unit_corrections" if corrected }}) JOIN (SELECT curve_id, cell_id, estimate_arm, a FROM loadings) USING (curve_id)
GROUP BY cell_id, unit
{% endfilter %}
