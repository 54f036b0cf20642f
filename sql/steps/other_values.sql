-- One row for each row of the table and each column asked about: a number x, or a level, whose x is 1.
{% from "parts.sql" import cell, weighted, weight %}
SELECT weighting_id, {{ cell() }}, arm, share, w, position, covariate,
    CASE WHEN number IS NULL THEN coalesce(words, '(missing)') END AS level,
    coalesce(number, 1) AS x
FROM (
    SELECT *, {{ weight() }} AS w,
        nullif(CASE position $other_number END, CAST('nan' AS DOUBLE)) AS number,
        CASE position $other_text END AS words
    FROM ({{ weighted("weightings") }})
    CROSS JOIN (VALUES $other_rows) AS listed (position, covariate)
)
