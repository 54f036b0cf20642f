-- Each contrast's two means, with their variances and covariance: sums over units of influence, squared, or
-- the spread of the bootstrap's replicates. The fourth powers show whether a few units carry the result.
{% from "parts.sql" import of_arm %}
{% set correction = " * count(*) / nullif(count(*) - 1, 0)" if clustered else "" %}
WITH sums AS (
    SELECT cell_id
        {% for a in arms %}
        , sum(own_{{ a }}{{ " + rest_" ~ a if predictions else "" }}) AS rounding_{{ a }}
--if not resamples
        , sum(psi_{{ a }} * psi_{{ a }}){{ correction }} AS variance_{{ a }}
        {% if a %}
        , sum(psi_{{ a }} * psi_0){{ correction }} AS covariance_{{ a }}
        {% endif %}
--end
        {% if a %}
        , sum(gap_{{ a }} * gap_{{ a }}) AS second_{{ a }}
        , sum(gap_{{ a }} * gap_{{ a }} * (gap_{{ a }} * gap_{{ a }})) AS fourth_{{ a }}
        {% endif %}
        {% endfor %}
    FROM (
        SELECT *
            {% for a in arms %}
            , own_{{ a }} + rest_{{ a }} AS psi_{{ a }}{% if a %}, own_{{ a }} + rest_{{ a }} - (own_0 + rest_0) AS gap_{{ a }}{% endif %}

            {% endfor %}
        FROM influence
    )
    GROUP BY 1
)
SELECT cell_id, question_id, cell_group, cell_segment, arm AS contrast, lowest, highest,
    {{ of_arm("mean") }} + {{ of_arm("rounding") }} AS mean_treated,
    mean_0 + rounding_0 AS mean_control,
    {{ of_arm("mean") }} - mean_0 + ({{ of_arm("rounding") }} - rounding_0) AS difference,
    {{ of_arm("mean") }} AS centre_treated,
    mean_0 AS centre_control,
    {{ of_arm("naive") }} - naive_0 AS naive_difference,
    {{ of_arm("variance") }} AS variance_treated,
    variance_0 AS variance_control,
    {{ of_arm("covariance") }} AS covariance,
    pow({{ of_arm("second") }}, 2) / nullif({{ of_arm("fourth") }}, 0) AS carrying_units,
--if resamples
    {{ of_arm("failed") }}
--else
    0
--end
    AS failed_replicates
FROM cells
JOIN sums USING (cell_id)
--if resamples
JOIN (
    SELECT cell_id, var_samp(shift_0) AS variance_0
        {% for a in arms[1:] %}
        , var_samp(shift_{{ a }}) AS variance_{{ a }}, covar_samp(shift_{{ a }}, shift_0) AS covariance_{{ a }}
        , $replicates - count(shift_{{ a }} + shift_0) AS failed_{{ a }}
        {% endfor %}
    FROM replicates
    GROUP BY 1
) USING (cell_id)
--end
CROSS JOIN (SELECT contrast AS arm FROM contrasts)
