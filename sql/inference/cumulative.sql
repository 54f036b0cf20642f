-- Sums by piece, as each cut sees them. For each cut and each value of the keys: the cut's columns, and for each
-- name of a sum, name_within over the pieces up to the cut and name_beyond over the others.
-- A row of source stands for the cuts from its own piece to the next that has a row.
{% macro at_cuts(source, keys, names) -%}
(
    SELECT cuts.*{% for key in keys %}, {{ key }}{% endfor %}
        {%- for name in names %},
        CASE WHEN piece < own_piece THEN 0 ELSE {{ name }}_so_far END AS {{ name }}_within, {{ name }}_all - {{ name }}_within AS {{ name }}_beyond
        {%- endfor %}

    FROM (
        SELECT *, unnest(range(CASE WHEN is_first THEN 1 ELSE own_piece END, coalesce(next_piece, (SELECT max(piece) + 1 FROM cuts)))) AS piece
        FROM (
            SELECT curve_id{% for key in keys %}, {{ key }}{% endfor %}, piece AS own_piece, lead(piece) OVER so_far AS next_piece, lag(piece) OVER so_far IS NULL AS is_first
                {%- for name in names %},
                sum({{ name }}) OVER so_far AS {{ name }}_so_far, sum({{ name }}) OVER whole AS {{ name }}_all
                {%- endfor %}

            FROM {{ source }}
            WINDOW whole AS (PARTITION BY curve_id{% for key in keys %}, {{ key }}{% endfor %}), so_far AS (whole ORDER BY piece ASC ROWS UNBOUNDED PRECEDING)
        )
    )
    JOIN cuts USING (curve_id, piece)
)
{%- endmacro %}

-- A sum of phi times something, from the sums of w, w a and w b times it, whose names end in w, a and b.
{% macro of_phi(prefix, bases) -%}
{% for base in bases %}times_{{ base }} * {{ prefix }}{{ base }}_within + {% endfor %}beyond * {{ prefix }}w_beyond
{%- endmacro %}
