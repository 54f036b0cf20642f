-- The marginal structural model (Robins, Hernan and Brumback 2000): weighted least squares of the outcome on the
-- dose's terms b, so beta = G^-1 sum(w b y) with G = sum(w b b'). The prognostic score m gets the same fit, and as no
-- dose moves m, whatever curve it has is bias.
-- Reads weighted. Gives:
--   curves      one for each outcome, group and segment, with inverse (G^-1) and beta as lists
--   residuals   the rows, with their curve_id and e = y - b'beta. Were the weights known, a row would add G^-1 b w e
--   dose_bins   sums over narrow ranges of the dose
--   loadings    for each dose asked for and each curve in its cell, the list a by which a sum of b w e moves the
--               estimate. Its estimate_arm is 1 for the mean and 0 for the slope. Pooled groups count by their size
{% from "parts.sql" import same %}
{% set terms = range(basis | length) | list %}
{% macro with_terms(multiplier) %}[{% for k in terms %}sum({{ multiplier }} * b_{{ k }}){{ ", " if not loop.last }}{% endfor %}]{% endmacro %}
{% macro on_curve(name) %}({% for k in terms %}{{ name }}_{{ k }} * b_{{ k }}{{ " + " if not loop.last }}{% endfor %}){% endmacro %}
{% macro times(matrix, vector) %}list_transform({{ matrix }}, lambda line: list_inner_product(line, {{ vector }})){% endmacro %}

{% filter sums("prognoses") %}
SELECT outcome_id, prognoses.* FROM {{ stored("dose_prognoses") }} AS prognoses JOIN outcome_names ON fitted_outcome = lower(outcome)
{% endfilter %}

{% filter rows("dosed") %}
SELECT weighted.*, coalesce({{ prognosis }}, 0) AS m
    {%- for term in basis %},
    {{ term }} AS b_{{ loop.index0 }}
    {%- endfor %}

FROM weighted LEFT JOIN prognoses USING (outcome_id, group_id){% if by and curves %} JOIN {{ stored("ramps") }} USING (group_id){% endif %}

{% endfilter %}

{% filter sums("normal_equations") %}
SELECT outcome_id, cell_group, group_id, segment, sum(base_weight) AS size, sum(base_weight * m) / nullif(size, 0) AS mean_m,
    fsum(base_weight * (1 + abs(u)) * abs(y)) AS outcome_size, count(*) - count(y) AS n_missing, isfinite(sum(w * y * y)) AS is_finite,
    {{ with_terms("w * y") }} AS b_y, {{ with_terms("w * m") }} AS b_m,
    [{% for j in terms %}[{% for k in terms %}sum(w * b_{{ [j, k] | min }} * b_{{ [j, k] | max }}){{ ", " if not loop.last }}{% endfor %}]{{ ",\n     " if not loop.last }}{% endfor %}] AS gram
FROM dosed GROUP BY outcome_id, cell_group, group_id, segment
{% endfilter %}

-- The sweep operator (Goodnight 1979) leaves -G^-1. A term that adds nothing to those before it is set to 0.
{% filter step("swept_0") %}
SELECT *, gram AS matrix FROM normal_equations JOIN (SELECT outcome_id, sample_id, outcome FROM outcome_names) USING (outcome_id)
WHERE CASE WHEN n_missing > 0 OR NOT is_finite THEN error({{ sentence("unusable_outcome", what="outcome",
    fault="coalesce('NULL in ' || nullif(n_missing, 0) || ' rows', 'NaN or infinite in some rows')") }}) ELSE true END
{% endfilter %}
{% for p in range(1, terms | length + 1) %}
{% filter step("swept_" ~ p) %}
SELECT * EXCLUDE (top, r) REPLACE (list_transform(matrix, lambda line, i: list_transform(line, lambda v, j: CASE
    WHEN i = {{ p }} AND j = {{ p }} THEN -r WHEN {{ p }} IN (i, j) THEN v * r ELSE v - top[i] * top[j] * r END)) AS matrix)
FROM (SELECT *, matrix[{{ p }}] AS top, CASE WHEN top[{{ p }}] > 1e-11 * gram[{{ p }}][{{ p }}] THEN 1 / top[{{ p }}] ELSE 0 END AS r FROM swept_{{ p - 1 }})
{% endfilter %}
{% endfor %}

{% filter sums("curves") %}
SELECT outcome_id, sample_id, outcome, cell_group, group_id, segment, size, mean_m, cause, missed, row_number() OVER () AS curve_id,
    list_transform(matrix, lambda line: list_transform(line, lambda v: -v)) AS inverse,
    {{ times("inverse", "b_y") }} AS beta, {{ times("inverse", "b_m") }} AS beta_m,
    size / nullif(sum(size) OVER (PARTITION BY outcome_id, group_id), 0) AS share_of_group,
    len(list_filter(matrix, lambda line, i: line[i] <> 0)) AS rank, abs(outcome_size) / nullif(size, 0) AS magnitude,
    (abs(sum(outcome_size) OVER (PARTITION BY outcome_id, group_id) - fitted_size) <= 1e-10 * fitted_size) IS TRUE AS is_checked
FROM swept_{{ terms | length }} LEFT JOIN prognoses USING (outcome_id, group_id) LEFT JOIN {{ stored("dose_misfits") }} USING (group_id)
{% endfilter %}

{% filter rows("residuals") %}
SELECT dosed.*, curve_id, y - {{ on_curve("beta") }} AS e, e - m + {{ on_curve("beta_m") }} AS unexplained, w * e AS w_e
FROM dosed JOIN (
    SELECT curve_id, outcome_id, group_id, segment{% for name in ["beta", "beta_m"] %}{% for k in terms %}, {{ name }}[{{ k + 1 }}] AS {{ name }}_{{ k }}{% endfor %}{% endfor %}

    FROM curves
) AS fitted ON {{ same("dosed", "fitted", ["outcome_id", "group_id"]) }}
{% endfilter %}

-- Doses of 0 that stand apart have the bin NULL.
{% filter sums("dose_bins") %}
SELECT curve_id, {% if zero_apart %}CASE WHEN dose <> 0 THEN {% endif %}floor(16 * least(greatest(u, -256), 256)){{ " END" if zero_apart }} AS bin,
    min(dose) AS lowest, max(dose) AS highest, min(u) AS u_low, max(u) AS u_high, count(*) AS n, sum(w) AS total, sum(w * w) AS w_2,
    sum(w_e * w_e) AS w_e_2, sum(w_e * w_e * (w_e * w_e)) AS w_e_4, sum(w * unexplained) AS w_r, sum(w * unexplained * (w * unexplained)) AS w_r_2,
    {{ with_terms("w") }} AS w_b, {{ with_terms("w_e") }} AS w_e_b,
    [{% for j in terms %}[{% for k in terms %}sum(w_e * w_e * b_{{ [j, k] | min }} * b_{{ [j, k] | max }}){{ ", " if not loop.last }}{% endfor %}]{{ ",\n     " if not loop.last }}{% endfor %}] AS meat
FROM residuals WHERE w > 0 GROUP BY ALL
{% endfilter %}

{% filter sums("loadings") %}
SELECT * EXCLUDE (inverse, beta, beta_m), dense_rank() OVER (ORDER BY outcome_id ASC NULLS LAST, cell_group ASC NULLS LAST, segment ASC NULLS LAST, dose ASC NULLS LAST) AS cell_id,
    coalesce(size / nullif(sum(size) OVER (PARTITION BY outcome_id, cell_group, segment, dose, estimate_arm), 0), 0) AS share,
    share * list_inner_product(b, beta) AS estimate, share * (list_inner_product(b, beta_m) - estimate_arm * mean_m) AS bias,
    list_transform(inverse, lambda line: share * list_inner_product(line, b)) AS a
FROM curves, (
    SELECT dose, {{ scaled_dose }} AS u, {{ "dose = 0" if zero_apart else "false" }} AS is_zero, {{ "is_zero" if is_spline else "false" }} AS has_no_slope,
        {{ is_spline | lower }} AS is_spline, unnest([1, 0]) AS estimate_arm, unnest([[{{ basis | join(",\n            ") }}], [{{ basis_slopes | join(",\n            ") }}]]::DOUBLE[][]) AS b
    FROM (SELECT DISTINCT unnest(asked_doses) AS dose FROM doses_named)
)
{% endfilter %}
