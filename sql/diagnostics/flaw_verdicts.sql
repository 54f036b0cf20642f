-- What to say of the table's flaws. duckipw/status/flaws.toml has the sentences.
-- Reads `source`, and by its keys far_j and code_j, which say whether the flaw in term j is_uneven after weighting.
-- Gives flawed: the source, with flaw_reasons, flaw_status and flaw_message.
{% from "parts.sql" import same %}
{% from "diagnostics/parts.sql" import of_the_fit %}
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

FROM {{ source }} AS figures
{% for name, found in [["far_", far_values], ["code_", numeric_codes]] %}{% for flaw in found %}
LEFT JOIN {{ name }}{{ flaw.term }} ON {{ same(name ~ flaw.term, "figures", keys) }}
{% endfor %}{% endfor %}
{% endfilter %}

{% filter step("flawed") %}
SELECT *, {{ judgement("flaw", of_the_fit, "flaw_") }}
FROM (
    SELECT *, far_text IS NOT NULL AS far_values, code_text IS NOT NULL AS numeric_code, later_text IS NOT NULL AS later_covariate,
        repeat_text IS NOT NULL AS repeated_rows, doubt_text IS NOT NULL AS doubtful_covariate
    FROM flaw_texts
)
{% endfilter %}
