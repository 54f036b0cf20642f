-- The sums of arm_sums.sql, for terms that come as rows. Reads long_values. Gives `name`, by term too.
{% filter sums(name) %}
SELECT sample_id, population, cell_group, segment, arm, term,
    sum(base_weight) AS plain_0, sum(base_weight * x) AS plain_1, sum(base_weight * x * x) AS plain_2,
    sum(w) AS weighted_0, sum(w * x) AS weighted_1, sum(w * x * x) AS weighted_2, sum(w * x * x * (w * x * x){{ per_copy }}) AS weighted_4
    {%- if own_shapes %}, sum(base_weight * x * x * x) AS plain_3, sum(base_weight * x * x * x * x) AS plain_4{% endif %}

FROM long_values
GROUP BY ALL
{% endfilter %}
