-- The bootstrap's Newton step, for many cells that share one model. Each replicate's sum of counts x s is found once,
-- and each cell takes it along its own direction. So no row meets a segment that it is not in.
-- Reads equations, directions and reweighted, which has the replicates without this step. Gives replicates.
{% from "parts.sql" import by_contrast %}
{% from "inference/poisson.sql" import counts %}
{% from "inference/term_sums.sql" import term_sums %}

{{ term_sums("bucket_equations", "(SELECT *, " ~ unit ~ " AS bucket FROM equations)", "outcome_id, group_id, slot, bucket", {"s": "residual"}) }}

{% filter sums("equation_lists") %}
SELECT outcome_id, group_id, slot, any_value(units) AS units, list(by_bucket ORDER BY term ASC) AS by_term
FROM (
    SELECT outcome_id, group_id, slot, term, list(bucket ORDER BY bucket ASC) AS units, list(entry ORDER BY bucket ASC) AS by_bucket
    FROM (SELECT *, generate_subscripts(s, 1) AS term, unnest(s) AS entry FROM bucket_equations)
    GROUP BY ALL
)
GROUP BY ALL
{% endfilter %}

{% filter sums("drawn_equations") %}
SELECT outcome_id, group_id, slot, replicate, list_transform(by_term, lambda s: list_inner_product(s, counts)) AS drawn
FROM (
    SELECT *, {{ counts("units") }} AS counts
    FROM equation_lists CROSS JOIN streams
)
{% endfilter %}

{% filter step("replicates") %}
SELECT cell_id, contrast, replicate,
    shift_treated + coalesce(step_treated, 0) AS shift_treated, shift_control + coalesce(step_control, 0) AS shift_control
FROM reweighted
LEFT JOIN (
    SELECT cell_id, contrast, replicate,
        sum(list_inner_product(direction, drawn)) FILTER (estimate_arm > 0) AS step_treated,
        sum(list_inner_product(direction, drawn)) FILTER (estimate_arm = 0) AS step_control
    FROM {{ by_contrast("directions") }} JOIN drawn_equations USING (outcome_id, group_id, slot)
    GROUP BY ALL
) USING (cell_id, contrast, replicate)
{% endfilter %}
