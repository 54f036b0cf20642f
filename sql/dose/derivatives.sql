-- The rows of source, with two columns for each parameter of the weights: d_j, the derivative of ln w, and s_j, the
-- estimating equation less its sampling weight. duckipw/methods/dose.py has each method's.
{% macro with_derivatives(source) -%}
(
    SELECT *{% for name, values in [["d", parameters.slopes], ["s", parameters.equations]] %}{% for value in values %}, {{ value }} AS {{ name }}_{{ loop.index0 }}{{ "\n       " if loop.index is divisibleby(3) }}{% endfor %}{% endfor %}

    FROM (
        SELECT *{% for value in parameters.kept %}, {{ value }} AS kept_{{ loop.index0 }}{% endfor %}

        FROM (
            SELECT *
                {%- for value in parameters.centred %},
                {{ value }} AS centred_{{ loop.index0 }}
                {%- endfor %}

            FROM {{ source }} {{ "JOIN " ~ stored("dose_constants") ~ " USING (group_id)" if by else "CROSS JOIN (SELECT * EXCLUDE (group_id) FROM " ~ stored("dose_constants") ~ ")" }}
            WHERE scored
        )
    )
)
{%- endmacro %}

-- The list of the sums of a multiplier against d or s.
{% macro by_parameter(multiplier, name) -%}
[{{ range(parameters.slopes | length) | map("string") | fill("sum(" ~ multiplier ~ " * " ~ name ~ "_{})") | commas(5) }}]
{%- endmacro %}
