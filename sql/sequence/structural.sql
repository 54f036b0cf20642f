-- A marginal structural model with few coefficients b (Robins, Hernán and Brumback 2000): the mean under a history is
-- z'b, or its logistic function, and the sum of w z (y - mean) is 0.
-- z is 1 and the number of treated periods or, if additive, 1 and each period's treatment.
-- Reads histories, regimes and finishers. Gives estimates and levers, as saturated.sql does.
{% set size = horizon + 1 if model == "additive" else 2 %}
{% set is_logit = model == "cumulative_logit" %}
{% set bits = "list_transform(range(" ~ horizon ~ "), lambda t: CAST((history >> t) & 1 AS DOUBLE))" %}
{% set terms = bits if model == "additive" else "[CAST(bit_count(history) AS DOUBLE)]" %}
{% macro mean(eta) %}{{ "1 / (1 + exp(-least(greatest(" ~ eta ~ ", -40), 40)))" if is_logit else eta }}{% endmacro %}
{% macro slope(mean) %}{{ mean ~ " * (1 - " ~ mean ~ ")" if is_logit else "1e0" }}{% endmacro %}
{% macro by_term(value) %}[{% for j in range(size) %}sum({{ value }} * z[{{ j + 1 }}]){{ ", " if not loop.last }}{% endfor %}]{% endmacro %}
{% macro solved(vector) %}list_transform(inverse, lambda line: list_inner_product(line, {{ vector }})){% endmacro %}

{% if is_logit %}
-- Newton's method on the sums by dose. The step below is one more, and shows whether it has converged.
{% filter sums("starts") %}
WITH RECURSIVE doses AS (
    SELECT cell_id, bit_count(history) AS dose, sum(total) AS total, sum(total_y) AS total_y FROM histories GROUP BY ALL
), newton AS (
    SELECT DISTINCT cell_id, 0 AS round, 0e0 AS a, 0e0 AS b, 1e0 AS moved FROM doses
    UNION ALL
    SELECT cell_id, round + 1, a + step_a, b + step_b, abs(step_a) + abs(step_b)
    FROM (
        SELECT *, (h_2 * g_0 - h_1 * g_1) / nullif(h_0 * h_2 - h_1 * h_1, 0) AS step_a, (g_0 - h_0 * step_a) / nullif(h_1, 0) AS step_b
        FROM (
            SELECT cell_id, round, a, b, sum(total_y - total * m) AS g_0, sum((total_y - total * m) * dose) AS g_1,
                sum(total * {{ slope("m") }}) AS h_0, sum(total * {{ slope("m") }} * dose) AS h_1, sum(total * {{ slope("m") }} * dose * dose) AS h_2
            FROM (SELECT *, {{ mean("a + b * dose") }} AS m FROM newton JOIN doses USING (cell_id) WHERE round < 25 AND moved > 1e-9)
            GROUP BY cell_id, round, a, b
        )
    )
)
SELECT cell_id, [a, b] AS start FROM newton WHERE moved <= 1e-9
{% endfilter %}
{% endif %}

{% filter sums("started") %}
SELECT *, {{ mean("list_inner_product(z, start)") }} AS m
FROM (SELECT *, [1e0] || {{ terms }} AS z{{ ", list_transform(z, lambda term: 0e0) AS start" if not is_logit }} FROM histories){{ " JOIN starts USING (cell_id)" if is_logit }}
{% endfilter %}

-- The inverse of sum(w z z'), by Gauss-Jordan elimination. A cell whose histories do not tell b apart drops out.
{% filter sums("solutions") %}
WITH RECURSIVE equations AS (
    SELECT cell_id, any_value(start) AS start, list(line ORDER BY j ASC) AS gram, list(gap ORDER BY j ASC) AS gaps, max(line[1]) FILTER (j = 1) AS mass
    FROM (
        SELECT cell_id, j, any_value(start) AS start, sum(z_j * (total_y - total * m)) AS gap, {{ by_term("weight") }} AS line
        FROM (SELECT *, generate_subscripts(z, 1) AS j, unnest(z) AS z_j, z_j * total * {{ slope("m") }} AS weight FROM started)
        GROUP BY cell_id, j
    )
    GROUP BY cell_id
), sweep AS (
    SELECT cell_id, 1 AS k, gram AS inverse, mass FROM equations
    UNION ALL
    SELECT cell_id, k + 1, list_transform(inverse, lambda line, i: list_transform(line, lambda entry, j: CASE
        WHEN i = k THEN CASE WHEN j = k THEN 1 ELSE entry END / inverse[k][k]
        WHEN j = k THEN -entry / inverse[k][k] ELSE entry - line[k] * inverse[k][j] / inverse[k][k] END)), mass
    FROM sweep WHERE k <= {{ size }} AND inverse[k][k] > 1e-11 * mass
)
SELECT cell_id, inverse, list_transform({{ solved("gaps") }}, lambda step, j: start[j] + step) AS b
FROM sweep JOIN equations USING (cell_id) WHERE k > {{ size }}
{% endfilter %}

{% filter sums("fits") %}
SELECT cell_id, history, z, total, {{ mean("list_inner_product(z, b)") }} AS fitted, 1 / sum(total) OVER (PARTITION BY cell_id) AS mass_lever
FROM started JOIN solutions USING (cell_id)
{% endfilter %}

-- Lack of fit: the score test of one more term f, such as a period's own treatment or the square of the dose.
{% filter sums("further_terms") %}
SELECT *, generate_subscripts(further, 1) AS k, unnest(further) AS f
FROM (
    SELECT *, CAST(bit_count(history) AS DOUBLE) AS dose,
        [dose * dose, bit_count(history & (history >> 1)), CAST(dose = 0 AS DOUBLE), CAST(dose = {{ horizon }} AS DOUBLE)]
        {%- if model != "additive" %} || [list_sum(list_transform({{ bits }}, lambda bit, t: bit * t))] || {{ bits }}{% endif %} AS further
    FROM fits JOIN (
        SELECT cell_id, history, sum(residual) AS residual, sum(residual * residual) AS noise
        FROM (
            SELECT cell_id, history, sum(w * (y - fitted)) AS residual FROM finishers JOIN fits USING (cell_id, history)
            GROUP BY cell_id, history, {{ "cluster" if clustered else "unit_id" }}
        ) GROUP BY ALL
    ) USING (cell_id, history)
)
{% endfilter %}

{% filter step("misfits") %}
SELECT cell_id, coalesce(max(errors), 0) AS misfit
FROM (
    SELECT cell_id, k, CASE WHEN max(abs(unexplained)) > 1e-6
        THEN abs(sum(unexplained * residual)) / nullif(sqrt(sum(unexplained * unexplained * noise)), 0) END AS errors
    FROM (
        SELECT *, f - list_inner_product(z, explained) AS unexplained
        FROM further_terms JOIN (
            SELECT cell_id, k, {{ solved("sums") }} AS explained
            FROM (SELECT cell_id, k, {{ by_term("total * " ~ slope("fitted") ~ " * f") }} AS sums FROM further_terms GROUP BY ALL)
            JOIN solutions USING (cell_id)
        ) USING (cell_id, k)
    ) GROUP BY ALL
) GROUP BY ALL
{% endfilter %}

{% filter sums("estimates") %}
SELECT cell_id, contrast, misfit, {{ mean("list_inner_product(z, b)") }} AS mean,
    list_transform({{ solved("z") }}, lambda entry: entry * {{ slope("mean") }}) AS gradient
FROM (SELECT contrast, [1e0] || list_transform({{ terms }}, lambda term: term * share) AS z FROM regimes)
CROSS JOIN solutions JOIN misfits USING (cell_id)
{% endfilter %}

{% filter sums("levers") %}
SELECT cell_id, contrast, history, list_inner_product(gradient, z) AS lever, mass_lever, fitted FROM estimates JOIN fits USING (cell_id)
{% endfilter %}
