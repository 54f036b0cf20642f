-- Each arm's weighted mean, for each question in each cell. Later steps centre on it, and errors.sql takes
-- out its rounding error, so that a large offset costs no accuracy.
{% from "parts.sql" import cell, weighted %}
WITH sums AS (
    SELECT question_id, {{ cell() }},
        {% for a in arms %}
        nullif(sum(w_{{ a }}), 0) AS weight_sum_{{ a }},
        {% for value in ["y", "per"] %}
--if {{ "estimates" if value == "y" else "has_per" }}
        fsum(w_{{ a }} * {{ value }}) AS {{ value }}_sum_{{ a }},
        {% if predictions %}
--if aipw
        fsum(w_{{ a }} * {{ value }}_hat_{{ a }}) AS {{ value }}_hat_sum_{{ a }},
        fsum(target * {{ value }}_hat_{{ a }}) / nullif(sum(target), 0) AS {{ value }}_hat_mean_{{ a }},
--end
        {% endif %}
--end
        {% endfor %}
        fsum(CAST(arm = {{ a }} AS DOUBLE) * share * y) / nullif(sum(CAST(arm = {{ a }} AS DOUBLE) * share{{ " * observed" if censoring else "" }}
--if has_per
            * per
--end
        ), 0) AS naive_{{ a }},
        {% endfor %}
--if aipw
        nullif(sum(target), 0) AS target_sum,
--end
        min(y) AS lowest,
        max(y) AS highest,
        count(*) - count(y
--if has_per
            + per
--end
        ) AS n_missing
    FROM ({{ weighted("questions") }})
    GROUP BY ALL
),
averages AS (
    SELECT *
        {% for a in arms %}
        {% for value in ["y", "per"] %}
--if {{ "estimates" if value == "y" else "has_per" }}
        , {{ "nullif(" if value == "per" else "(" }}{{ value }}_sum_{{ a }} / weight_sum_{{ a }}
        {% if predictions %}
--if aipw
            + ({{ value }}_hat_mean_{{ a }} - {{ value }}_hat_sum_{{ a }} / weight_sum_{{ a }})
--end
        {% endif %}
        {{ ", 0)" if value == "per" else ")" }}
--else
        , 1
--end
        AS {{ value }}_mean_{{ a }}
        {% endfor %}
        {% endfor %}
    FROM sums JOIN questions USING (question_id)
)
SELECT *, CAST(row_number() OVER (ORDER BY question_id, cell_group, cell_segment) AS INTEGER) AS cell_id
    {% for a in arms %}
    , y_mean_{{ a }} / per_mean_{{ a }} AS mean_{{ a }}, 1 / (weight_sum_{{ a }} * per_mean_{{ a }}) AS unit_{{ a }}
    {% endfor %}
FROM averages
WHERE CASE
    WHEN n_missing > 0 OR NOT isfinite(y_sum_0
--if has_per
        + per_sum_0
--end
    ) THEN error(concat('The outcome ', outcome,
--if has_per
        ' or its denominator ', $per_name,
--end
        CASE WHEN n_missing > 0 THEN concat(' is NULL in ', n_missing, ' rows') ELSE ' is NaN or infinite in some rows. Correct infinite values' END,
        {% if censoring %}
        '. These censoring weights serve the rows that the fit''s own outcome has. Fit this one too, under another name.'))
        {% else %}
        '. Pass missing_outcome := ''zero'' if a missing value means nothing happened, or missing_outcome := ''drop'' to leave those rows out.'))
        {% endif %}
    ELSE true
END
-- Never reached; it tells the planner that this is the small side of every join.
LIMIT $most_cells
