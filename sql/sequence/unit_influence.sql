-- Reads member_influence. Gives unit_influence, as inference/unit_influence.sql does: summed within clusters or buckets.
{% filter rows("unit_influence") %}
{% if unit %}
SELECT cell_id, contrast, {{ unit }} AS unit, sum(COLUMNS('(?i)^(own|mass|rest)_')) FROM member_influence GROUP BY 1, 2, 3
{% else %}
SELECT * FROM member_influence
{% endif %}
{% endfilter %}
