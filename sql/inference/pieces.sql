-- The sums that the sandwich needs, for many estimates along one curve, without a row for each row and estimate.
-- Each estimate cuts its curve, and a row lies in one piece between cuts. Its influence on the estimate is
--
--     phi = w (times_a a + times_b b)   if its piece is the cut's or an earlier one
--     phi = w beyond                    if not
--
-- So one scan sums by piece, and running totals give every estimate's sums. Some estimators have no b. Reads
--   influence   the rows, with curve_id, piece, a and b. Its phi is w, and so is that of derivatives
--   cuts        for each cell_id and estimate_arm: curve_id, piece, times_a, times_b and beyond
-- Gives cut_totals, with each of the tallies within and beyond a cut, and `name`: the influence_sums of sandwich.sql,
-- or the gradients of directions.sql.
{% from "inference/cumulative.sql" import at_cuts, of_phi %}
{% from "inference/term_sums.sql" import term_sums %}
{% set binomials = {2: [1, 2, 1], 4: [1, 4, 6, 4, 1]} %}
{% set keys = ["group_id", "slot", "block"] if blocks else [] %}

{% set totals %}
{% for total, value in piece_totals | items %}sum({{ value }}) AS {{ total }}{{ ",\n    " if not loop.last }}{% endfor %}
{% endset %}
{% if blocks %}
{{ term_sums("piece_sums", "derivatives", "curve_id, piece, group_id, slot, block", multipliers, totals) }}
{% else %}
{% filter sums("piece_sums") %}
SELECT curve_id, piece, 0 AS slot, {{ totals }}
FROM influence GROUP BY ALL
{% endfilter %}
{% endif %}

{% filter sums("cut_totals") %}
SELECT *
    {%- for moment, power in [["squares", 2], ["fourths", 4]] %},
    greatest(0, pow(beyond, {{ power }}) * w_{{ power }}_beyond
        {%- for k in range(power + 1 if "b" in bases else 1) %}

        + {{ binomials[power][k] }} * pow(times_a, {{ power - k }}){{ " * pow(times_b, " ~ k ~ ")" if k }} * ab_{{ power - k }}_{{ k }}_within
        {%- endfor %}) AS {{ moment }}
    {%- endfor %}

FROM {{ at_cuts("(SELECT curve_id, piece, sum(COLUMNS(" ~ piece_totals | list ~ ")) FROM piece_sums WHERE slot = 0 GROUP BY ALL)", [], piece_totals | list) }}
{% endfilter %}

{% if blocks %}
{% filter step("piece_terms") %}
SELECT curve_id, piece, group_id, slot, block, generate_subscripts(g_w, 1) AS term{% for list in multipliers %}, unnest({{ list }}) AS {{ list }}{% endfor %}

FROM piece_sums
{% endfilter %}
{% endif %}

-- The moments go with one of a cell's groups only, because the sandwich adds them up.
{% filter sums(name) %}
{% if blocks %}
SELECT by_term.*, outcome_id, 0e0 AS rounding, 0e0 AS products,
    CAST(group_id = min(group_id) OVER (PARTITION BY cell_id, estimate_arm) AS DOUBLE) AS once, once * squares AS squares, once * fourths AS fourths
FROM (
    SELECT cell_id, estimate_arm, group_id, slot, block
        {%- for list in ["g", "c"] if list ~ "_w" in multipliers %},
        list({{ of_phi(list ~ "_", bases) }} ORDER BY term ASC) AS {{ list }}
        {%- endfor %}

    FROM {{ at_cuts("piece_terms", keys + ["term"], multipliers | list) }}
    GROUP BY ALL
) AS by_term
JOIN cut_totals USING (cell_id, estimate_arm)
{% else %}
SELECT cell_id, estimate_arm, 0 AS slot, 0e0 AS rounding, 0e0 AS products, squares, fourths FROM cut_totals
{% endif %}
{% endfilter %}
