-- Whether the table still holds what was fitted. Rows are filtered on the answer, because an unused column is pruned.
-- Reads fingerprints. Gives guard: one row, which is true, or an error.
{% macro differs(name) -%}
{% if digests == ["hashed"] -%}
{{ name }} IS DISTINCT FROM {{ fingerprint[name] }}
{%- else -%}
NOT coalesce(abs({{ name }} - {{ fingerprint[name] }}) <= 1e-14 * {{ fingerprint[name] }}, false)
{%- endif %}
{%- endmacro %}
{% filter sums("guard") %}
SELECT CASE{{ shadow_check }}
    WHEN n_rows <> {{ n_rows }} THEN error({{ sentence("stale_rows", fit=fit_label, fitted_rows=n_rows) }})
    WHEN {{ differs(digests[0]) }} THEN error({{ sentence("stale_values", fit=fit_label) }})
    {% for outcome in outcomes %}
    WHEN {{ differs(digests[0] ~ "_" ~ outcome.k) }}
    {% if outcome.settings %}
        THEN error({{ sentence("other_settings", outcome=outcome.name, settings=outcome.settings) }})
    {% else %}
        AND EXISTS (FROM outcome_names, arguments WHERE {{ outcome.k }} IN (outcome_model, per_model))
        THEN error({{ sentence("stale_outcome", outcome=outcome.name) }})
    {% endif %}
    {% endfor %}
    {% if segmented %}
    WHEN n_segments > {{ MAX_SEGMENTS }} THEN error({{ sentence("many_segments") }})
    WHEN merged THEN error({{ sentence("merged_segments") }})
    {% endif %}
    ELSE true
END AS _ipw_is_fresh
FROM fingerprints{{ ", segment_count" if segmented }}
{% endfilter %}
