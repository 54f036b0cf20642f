-- What term_sums.sql gives, for columns outside the model.
{% from "parts.sql" import same_cell %}
SELECT totals.weighting_id, estimand, focal, totals.cell_group, totals.cell_segment, totals.arm, terms.*,
    n_used, n_clusters, keep, tilt, plain_sum, plain_spread, weight_sum, weight_spread,
    CASE kind WHEN 'level' THEN plain_sum ELSE sums.plain_0 END AS plain_0,
    CASE kind WHEN 'level' THEN weight_sum ELSE sums.tilted_0 END AS tilted_0
    {% for name in ["plain_1", "plain_2", "tilted_1", "tilted_2", "tilted_4"] %}
    , coalesce(sums.{{ name }}, 0) AS {{ name }}
    {% endfor %}
FROM totals
CROSS JOIN (SELECT * FROM other_terms WHERE shown) AS terms
LEFT JOIN (
    SELECT weighting_id, cell_group, cell_segment, arm, term,
        {% for side, weight in [["plain", "share"], ["tilted", "w"]] %}
        sum({{ weight }}) AS {{ side }}_0,
        sum({{ weight }} * (x - centre)) AS {{ side }}_1,
        sum({{ weight }} * (x - centre) * (x - centre)) AS {{ side }}_2,
        {% endfor %}
        sum(pow(w * (x - centre) * (x - centre), 2)) AS tilted_4
    FROM other_values
    JOIN other_terms ON other_terms.position = other_values.position AND other_terms.level IS NOT DISTINCT FROM other_values.level
    GROUP BY 1, 2, 3, 4, 5
) AS sums ON sums.weighting_id = totals.weighting_id AND sums.arm = totals.arm AND sums.term = terms.term
    AND {{ same_cell("sums", "totals") }}
WHERE totals.arm >= 0
