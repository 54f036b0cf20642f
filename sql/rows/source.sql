-- The user's table. A fitted column that it has lost comes back as NULL, for the guard to find.
-- Gives source: the table's columns and, where single rows must be told apart, _ipw_asked_row_id.
-- Where the fit wrote no scores, with_scores adds them, as expressions of the coefficients.
{% set table_rows %}
SELECT *{% if numbered %}, {{ row_id }} AS _ipw_asked_row_id{% endif %} FROM {{ table }}{{ where }}
UNION ALL BY NAME
SELECT {{ stand_ins | commas }} WHERE false
{%- endset %}
{% set scored_rows = with_scores(table_rows) %}
{{ scored_rows | sums("source") if reads_once else scored_rows | rows("source") }}

-- Gives grouped: the same rows, with the number and the size of their group.
{% if by %}
{% filter rows("grouped") %}
SELECT * FROM source LEFT JOIN {{ groups_join[0] }} ON {{ groups_join[1] }}
{% endfilter %}
{% endif %}
