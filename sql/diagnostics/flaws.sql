-- Whether the flaws that the fit found in the table do harm, cell by cell. A model that a placeholder or a code has
-- misled balances what it reads, so balance is tested here on what it should have read.
-- Reads weighted and figures. Gives flawed: the figures, with flaw_reasons, flaw_status and flaw_message.
{% from "parts.sql" import by_contrast, same, tally %}
{% set cell = "sample_id, population, cell_group, segment" %}
{% set keys = ["sample_id", "population", "cell_group", "contrast"] %}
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

{% macro sentences(name) %}nullif(concat_ws(' ', {{ caller() | trim }} NULL), '') AS {{ name }}{% endmacro %}

{% macro far_sentence(code, flaw, value) %}{% set n = "far_" ~ flaw.term ~ ".n_far" -%}
{{ sentence(code, covariate=flaw.covariate, value=value, replacement=flaw.replacement, rows=n ~ ", CASE " ~ n ~ " WHEN 1 THEN ' row' ELSE ' rows' END") }}
{%- endmacro %}

-- In a report or a published file, a message that has a rare value after = is withheld.
{% filter step("flaw_texts") %}
SELECT figures.*, 0{% for flaw in far_values %} + coalesce(far_{{ flaw.term }}.n_far, 0){% endfor %} AS n_far,
    {%+ call sentences("far_text") %}{% for flaw in far_values %}
        CASE WHEN far_{{ flaw.term }}.n_far > 0 AND far_{{ flaw.term }}.is_uneven
            THEN {{ far_sentence("far_value", flaw, ("'= ', " if flaw.is_rare else "'is ', ") ~ flaw.shown) }} END,
    {% endfor %}{% endcall %},
    {%+ call sentences("code_text") %}{% for flaw in numeric_codes %}
        CASE WHEN code_{{ flaw.term }}.is_uneven THEN {{ sentence("code_as_number", covariate=flaw.covariate) }} END,
    {% endfor %}{% endcall %},
    {%+ call sentences("repeat_text") %}{% for flaw in repeated_rows %}
        CASE WHEN (SELECT pooled FROM arguments) OR figures.cell_group IN ({{ flaw.groups | join(", ") }})
            THEN {{ sentence("repeated_identifier", column=flaw.covariate) }} END,
    {% endfor %}{% endcall %},
    {{ sentence("recorded_after", covariate=recorded_after) if recorded_after else "CAST(NULL AS VARCHAR)" }} AS later_text,
    {%+ call sentences("doubt_text") %}
    {% for flaw in far_values %}
        CASE WHEN far_{{ flaw.term }}.n_far > 0 AND far_{{ flaw.term }}.is_uneven IS NOT TRUE
            THEN {{ far_sentence("harmless_far_value", flaw, "'extreme'" if flaw.is_rare else flaw.shown) }} END,
    {% endfor %}
    {% for flaw in numeric_codes %}
        CASE WHEN NOT code_{{ flaw.term }}.is_uneven THEN {{ sentence("harmless_code", covariate=flaw.covariate) }} END,
    {% endfor %}
        {{ sentence("named_later", covariate=named_later) ~ "," if named_later }}
    {% endcall %}

FROM figures
{% for name, found in [["far_", far_values], ["code_", numeric_codes]] %}{% for flaw in found %}
LEFT JOIN {{ name }}{{ flaw.term }} ON {{ same(name ~ flaw.term, "figures", keys) }}
{% endfor %}{% endfor %}
{% endfilter %}

{% filter step("flawed") %}
SELECT *, {{ judgement("flaw", fitted, "flaw_") }}
FROM (
    SELECT *, far_text IS NOT NULL AS far_values, code_text IS NOT NULL AS numeric_code, later_text IS NOT NULL AS later_covariate,
        repeat_text IS NOT NULL AS repeated_rows, doubt_text IS NOT NULL AS doubtful_covariate
    FROM flaw_texts
)
{% endfilter %}
