-- The user's table, with a row for each unit and period. The guard reads it, and so does `asked`.
-- Gives source and grouped, as rows/source.sql does. The groups are joined later, in compared.sql.
{% set table_rows %}
SELECT * FROM {{ panel.rows }}
UNION ALL BY NAME
SELECT {{ panel.guarded.stand_ins | commas }} WHERE false
{%- endset %}
{{ table_rows | sums("source") if reads_once else table_rows | rows("source") }}

{% filter rows("grouped") %}
SELECT *, 0 AS _ipw_group FROM source
{% endfilter %}
