-- All that an estimate needs of a unit, whatever the outcome. Reads factors. Gives paths, a row for each unit:
--   history              its treatments as bits, the first period in the lowest
--   finishes             whether it stays to the end, and so has an outcome
--   inverse, stabiliser  the products over its periods of 1 / p and of q
--   s_b_j                the sum over its periods of model b's residual x term j: its part in that model's equation
--   inverse_k            the product of 1 / p over the last k periods only
--   tail_a               the product of q / p for the arm a, whichever the unit was in
--   kept                 the product of its chances of staying
{% filter step("paths") %}
SELECT group_id, unit_key, max(sampling_weight) AS sampling_weight,{{ " max(cluster) AS cluster," if clustered }}
    bit_or(CAST(arm AS BIGINT) << (period - 1)) AS history, max(period) AS last_period,
    {{ "NOT bool_or(stays = 0)" if leaves else "true" }} AS finishes,
    exp(least(-sum(ln(p_own * p_kept + 1e-300)), 150)) AS inverse, product(q_own) AS stabiliser,
    product(ratio_0) AS tail_0, product(ratio_1) AS tail_1, product(p_kept) AS kept
    {%- for k in shorter_horizons %},
    1 / greatest(product(CASE WHEN period > {{ horizon - k }} THEN p_own * p_kept END), 1e-60) AS inverse_{{ k }}
    {%- endfor %}
    {%- for equation in equations %}{% for term in equation.terms %},
    sum(residual_{{ equation.block }} * {{ term }}) AS s_{{ equation.block }}_{{ equation.used[loop.index0] }}
    {%- endfor %}{% endfor %}

FROM (
    SELECT *{% for equation in equations %}, {{ equation.residual }} AS residual_{{ equation.block }}{% endfor %},
        -- An arm that the earlier treatments rule out has no ratio.
        CASE WHEN numerator > 1 - 1e-6 THEN 1 ELSE (1 - numerator) / greatest(fitted_0, 1e-4) END AS ratio_0,
        CASE WHEN numerator < 1e-6 THEN 1 ELSE numerator / greatest(fitted_1, 1e-4) END AS ratio_1
    FROM factors WHERE scored
)
GROUP BY ALL
{% endfilter %}
