-- What every design's verdicts and ipw_diagnostics share.

-- The reasons, status and message that a verdict starts from: those of the group's fit, which may have failed.
{% set of_the_fit = ["CASE WHEN failure IS NULL THEN [] ELSE [failure] END", "coalesce(failure_status, 'ok')", "failure_message"] %}
{% set of_the_flaws = ["flaw_reasons", "flaw_status", "flaw_message"] %}

-- One row of ipw_diagnostics. Where it fails, it has the status of the reason.
{% macro check(metric, value, threshold="NULL", fails="false", reason=none) -%}
{metric: '{{ metric }}', value: CAST({{ value }} AS DOUBLE), threshold: CAST({{ threshold }} AS DOUBLE),
            status: coalesce(failure_status, CASE WHEN {{ fails }} THEN '{{ status_of(reason) if reason else "ok" }}' ELSE 'ok' END)}
{%- endmacro %}
{% macro at_least(metric, value, threshold, reason) %}{{ check(metric, value, threshold, value ~ " < " ~ threshold, reason) }}{% endmacro %}
{% macro at_most(metric, value, threshold, reason) %}{{ check(metric, value, threshold, value ~ " > " ~ threshold, reason) }}{% endmacro %}

-- A row, and a comma, for each kind of flaw that the fit found.
{% macro flaw_checks(judged="true") -%}
{% for reason, applies in {"far_values": far_values, "numeric_code": numeric_codes, "later_covariate": recorded_after, "repeated_rows": repeated_rows} | items if applies %}
{{ at_most("has_" ~ reason, "CAST(" ~ reason ~ " AND " ~ judged ~ " AS INTEGER)", 0, reason) }},
{% endfor %}
{%- endmacro %}
