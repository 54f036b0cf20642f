{# Days are counted on the local clock. Only the windows' edges are converted, never the events. #}

{% macro local(time, kind) -%}
{% if kind == "zoned" %}timezone({{ zone }}, {{ time }}){% else %}CAST({{ time }} AS TIMESTAMP){% endif %}
{%- endmacro %}

{# The start plus some days, to compare with a column of this kind. A date on the start's day is not before it. #}
{% macro edge(days, kind) -%}
{% set shifted = "local_start" ~ (" + to_days(" ~ days ~ ")" if days else "") %}
{% if kind == "zoned" and not days and kinds.start == "zoned" %}start
{%- elif kind == "zoned" %}timezone({{ zone }}, {{ shifted }})
{%- elif kind == "date" %}CAST({{ shifted }} AS DATE)
{%- else %}{{ shifted }}{% endif %}
{%- endmacro %}

{% macro days_between(earlier, later) -%}
(epoch_us({{ later }}) - epoch_us({{ earlier }})) / 86400e6
{%- endmacro %}

{% macro day_number(time) -%}
epoch_us({{ time }}) // 86400000000
{%- endmacro %}
