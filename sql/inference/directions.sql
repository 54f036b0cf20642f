-- The direction H^-1 g along which a row's estimating equation s moves an estimate.
-- Reads units, and derivatives or the gradients that pieces.sql has summed. Gives:
--   directions   cell_id, estimate_arm, outcome_id, group_id, slot, and direction, a list by term
--   equations    the rows that were fitted, once for each outcome and slot, with the residual: s = residual x terms
{% from "parts.sql" import each, pick %}
{% from "inference/term_sums.sql" import term_sums %}

{% if summed is undefined %}
{{ term_sums("gradients", "(SELECT * FROM derivatives WHERE slope <> 0)", "cell_id, estimate_arm, outcome_id, group_id, slot, block", {"g": "slope"}) }}
{% endif %}

{% filter sums("directions") %}
SELECT cell_id, estimate_arm, outcome_id, group_id, slot, list(entry ORDER BY row_term ASC) AS direction
FROM (
    -- The blocks of one model have slots in a row.
    SELECT cell_id, estimate_arm, outcome_id, group_id, gradients.slot - block + row_block AS slot, row_term,
        sum(list_inner_product(inverse_hessian, g)) AS entry
    FROM gradients JOIN {{ stored("covariance") }} USING (group_id, block)
    WHERE same_model = 1
    GROUP BY 1, 2, 3, 4, 5, 6
)
GROUP BY ALL
{% endfilter %}

{% filter rows("equations") %}
SELECT *, sampling_weight * ({% call(block, _) pick("slot", blocks) %}{{ block.residual }}{% endcall %}) AS residual
FROM {{ each("units", "slot", range(blocks | length) | list) }}
WHERE scored{{ " OR sampling_weight > 0" if transported }}
{% endfilter %}
