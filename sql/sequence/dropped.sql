-- Whether the units that are dropped for a missing outcome undo the balance. If neither a treatment nor anything that it
-- changes decides who is dropped, that is unrelated to a unit's part s in each equation of the treatment's model.
-- Reads ends, paths and cells. Gives selections: for each cell that drops units, uneven_drops, by a score test.
{% from "parts.sql" import same %}
{% filter sums("selections") %}
{% if drops %}
{% set sums = equations[0].used | map("string") | list | fill("s_0_{}") %}
SELECT cell_id, greatest({{ sums | fill("abs(sum({})) / (sqrt(sum({} * {})) + 1e-9 * sum(size))") | commas(4) }}) > {{ bar }} AS uneven_drops
FROM (
    SELECT cell_id, sum(sampling_weight) AS size, {{ sums | fill("sum(sampling_weight * excess * ({} - mean_{})) AS {}") | commas(8) }}
    FROM (
        SELECT cell_id, paths.*, CAST(y IS NULL AS DOUBLE) - n_missing / (n_missing + n_units + 0e0) AS excess,
            {{ sums | fill("avg({}) OVER whole AS mean_{}") | commas(12) }}
        FROM ends JOIN paths USING (unit_id)
        JOIN cells ON {{ same("ends", "cells", ["outcome_id", "cell_group"]) }}
        WHERE n_missing > 0 WINDOW whole AS (PARTITION BY cell_id)
    )
    GROUP BY cell_id, {{ "cluster" if clustered else "unit_id" }}
)
GROUP BY cell_id
{% else %}
SELECT 0 AS cell_id, false AS uneven_drops WHERE false
{% endif %}
{% endfilter %}
