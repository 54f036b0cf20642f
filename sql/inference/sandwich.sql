-- The variance of an M-estimator whose rows are independent (Stefanski and Boos 2002), in one scan.
--
-- A row's whole influence is psi = phi + g' H^-1 s, where s is its estimating equation, H minus the derivative of sum(s), and
-- g the estimate's gradient in the coefficients. With c = sum(phi s), and the stored V = H^-1 sum(s s') H^-1,
--
--     sum(psi^2) = sum(phi^2) + 2 g' H^-1 c + g' V g = sum(phi^2) + 2 g' t,   where t = H^-1 c + V g / 2
--
-- and two estimates' covariance is sum(phi_1 phi_0) + g_1' t_0 + g_0' t_1. Without blocks, the weights count as known.
-- Below, known_weights has the first terms and estimated_weights the others. _1 is the treated arm, and _0 the control.
-- Reads derivatives, or else influence; or influence_sums, where pieces.sql has summed them.
-- Gives variances, as every kind of inference does, for each cell_id and contrast:
--   variance_treated, variance_control, covariance
--   rounding_treated, rounding_control   sum(phi), which is what rounding took from the estimate
--   carrying_units                       (sum of squares)^2 / (sum of fourth powers) of the contrast's influence
{% from "parts.sql" import constant, in_contrasts %}
{% from "inference/term_sums.sql" import term_sums %}
{% macro fourth(x) %}{{ x }} * {{ x }} * ({{ x }} * {{ x }}){{ " / pow(frequency, 3)" if counted }}{% endmacro %}
{# An arm without any outcome has NULL sums, which list_inner_product refuses before a status can name the cause. #}
{% macro or_zeros(sums) %}list_transform({{ sums }}, lambda v: coalesce(v, 0)){% endmacro %}
{% macro of(side, value) %}sum(CASE estimate_arm WHEN 0 THEN {{ "0 ELSE " ~ value if side else value ~ " ELSE 0" }} END){% endmacro %}

-- Two arms' estimates have rows in common only where each row is predicted under both.
{% set moments %}
sum(phi) AS rounding, sum(phi * phi{{ per_copy }}) AS squares, sum({{ fourth("phi") }}) AS fourths,
    {%- if shares_rows %}

    sum(phi * phi_control{{ per_copy }}) AS products, sum({{ fourth("(phi - phi_control)") }} - {{ fourth("phi_control") }}) AS contrast_fourths
    {%- else %} 0 AS products{% endif %}
{%- endset %}

{% if blocks %}
{% if summed is undefined %}
{{ term_sums("influence_sums", "derivatives", "cell_id, estimate_arm, group_id, slot, block", {"g": "slope", "c": "phi_s"}, moments) }}
{% endif %}

-- One row for each coefficient, which row_block and row_term name, with its entries of g and of t.
{% filter step("coefficient_sums") %}
SELECT cell_id, {{ constant("contrast", arms[1:]) or "contrast, " }}{{ of(1, "g_row") }} AS g_1, {{ of(1, "t") }} AS t_1,
    {{ of(0, "g_row") }} AS g_0, {{ of(0, "t") }} AS t_0
FROM (
    SELECT *, CASE block WHEN row_block THEN g[row_term + 1] ELSE 0 END AS g_row,
        list_inner_product(inverse_hessian, {{ or_zeros("c") }}) + list_inner_product(covariance, {{ or_zeros("g") }}) / 2 AS t
    FROM influence_sums JOIN {{ stored("covariance") }} USING (group_id, block)
){{ in_contrasts() }} GROUP BY cell_id, contrast, group_id, row_block, row_term
{% endfilter %}

{% filter step("estimated_weights") %}
SELECT cell_id, contrast, 2 * sum(g_1 * t_1) AS fitted_1, 2 * sum(g_0 * t_0) AS fitted_0, sum(g_1 * t_0 + g_0 * t_1) AS fitted_10
FROM coefficient_sums GROUP BY ALL
{% endfilter %}
{% elif summed is undefined %}
{% filter sums("influence_sums") %}
SELECT cell_id, estimate_arm, 0 AS slot, {{ moments }}
FROM influence GROUP BY ALL
{% endfilter %}
{% endif %}

{% filter step("known_weights") %}
SELECT cell_id, {{ constant("contrast", arms[1:]) or "contrast, " }}{{ of(1, "rounding") }} AS rounding_treated,
    {{ of(0, "rounding") }} AS rounding_control, {{ of(1, "products") }} AS products_10,
    {{ of(1, "squares") }} AS squares_1, {{ of(0, "squares") }} AS squares_0,
    {% if shares_rows %}
    pow(sum(squares) - 2 * products_10, 2) / nullif({{ of(1, "contrast_fourths") }} + {{ of(0, "fourths") }}, 0) AS carrying_units
    {% else %}
    pow(sum(squares), 2) / nullif(sum(fourths), 0) AS carrying_units
    {% endif %}
FROM influence_sums{{ in_contrasts() }} WHERE slot = 0 GROUP BY cell_id, contrast
{% endfilter %}

{% filter step("variances") %}
SELECT cell_id, contrast, rounding_treated, rounding_control, carrying_units, 0 AS failed_replicates,
    {% if blocks %}
    abs(squares_1 + fitted_1) AS variance_treated, abs(squares_0 + fitted_0) AS variance_control, products_10 + fitted_10 AS covariance
FROM known_weights JOIN estimated_weights USING (cell_id, contrast)
    {% else %}
    squares_1 AS variance_treated, squares_0 AS variance_control, products_10 AS covariance
FROM known_weights
    {% endif %}
{% endfilter %}
