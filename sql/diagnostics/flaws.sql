-- Whether the flaws that the fit found in the table do harm, cell by cell. A model that a placeholder or a code has
-- misled balances what it reads, so balance is tested here on what it should have read.
-- Reads weighted and figures. Gives far_j and code_j for each flawed term j, and from them flaw_verdicts.sql's step.
{% from "parts.sql" import by_contrast, tally %}
{% set cell = "sample_id, population, cell_group, segment" %}
{% set analysed = "(SELECT * FROM " ~ judged_rows ~ " WHERE scored AND outcome_id = sample_id)" %}

-- The gap between the arms' means of the other values, against its sampling noise.
{% for flaw in far_values %}
{% set k = flaw.term %}
{% filter sums("far_sums_" ~ k) %}
SELECT {{ cell }}, arm, {{ tally(flaw.present ~ " AND NOT near") }} AS n_far, nullif(sum(near_w), 0) AS total, sum(near_w * x) AS first_sum,
    sum(near_w * x * x) AS second_sum, sum(near_w * near_w{{ per_copy }}) AS squares
FROM (
    SELECT *, CASE WHEN near THEN w ELSE 0 END AS near_w, CASE WHEN near THEN x_{{ flaw.term }} - ({{ flaw.middle }}) ELSE 0 END AS x
    FROM (SELECT *, {{ flaw.present }} AND {{ flaw.near }} AS near FROM {{ analysed }})
)
GROUP BY ALL
{% endfilter %}
{% filter step("far_" ~ k) %}
SELECT {{ cell }}, contrast, max(in_group) AS n_far,
    {{ flaw.is_swamped | lower }} OR abs(sum(CASE arm WHEN 0 THEN -first_sum ELSE first_sum END / total)) > {{ FLAW_NOISE_MULTIPLE }}
        * sqrt(sum(greatest(second_sum / total - pow(first_sum / total, 2), 0) * squares / pow(total, 2))) AS is_uneven
-- Segments share their group's model, and so what misled it.
FROM {{ by_contrast("(SELECT *, sum(n_far) OVER (PARTITION BY sample_id, population, cell_group) AS in_group FROM far_sums_" ~ k ~ ")", "arm") }}
GROUP BY ALL
{% endfilter %}
{% endfor %}

-- Pearson's chi-squared between the arms' weighted shares of the levels. The intercept and the slope take two degrees.
{% for flaw in numeric_codes %}
{% filter sums("code_" ~ flaw.term) %}
SELECT {{ cell }}, contrast,
    sum(gap * gap / noise) > greatest(count(*) - 2, 1) + {{ FLAW_NOISE_MULTIPLE }} * sqrt(2 * greatest(count(*) - 2, 1)) AS is_uneven
FROM (
    SELECT {{ cell }}, contrast, code, sum(CASE arm WHEN 0 THEN -weight ELSE weight END / total) AS gap,
        sum(weight) / max(both_totals) * max(noise_of_all) AS noise
    FROM (
        SELECT *, sum(squares / total / total) OVER (PARTITION BY {{ cell }}, contrast) AS noise_of_all,
            sum(weight) OVER (PARTITION BY {{ cell }}, contrast) AS both_totals
        FROM {{ by_contrast("(
            SELECT *, sum(weight) OVER (PARTITION BY " ~ cell ~ ", arm) AS total
            FROM (
                SELECT " ~ cell ~ ", arm, x_" ~ flaw.term ~ " AS code, sum(w) AS weight, sum(w * w" ~ per_copy ~ ") AS squares
                FROM " ~ analysed ~ " WHERE w > 0 GROUP BY ALL
            )
        )", "arm") }}
    )
    GROUP BY ALL
)
GROUP BY ALL
{% endfilter %}
{% endfor %}

{% with source = "figures", keys = ["sample_id", "population", "cell_group", "contrast"] %}
{% include "diagnostics/flaw_verdicts.sql" %}
{% endwith %}
