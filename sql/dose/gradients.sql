-- How a curve depends on the weights' parameters. With phi = a'b w e, the sums g = sum(phi d) and c = sum(phi s) of
-- inference/sandwich.sql are linear in a, so one scan serves every dose.
-- A curve that is alone is summed without a GROUP BY, in half the time.
-- Reads residuals and loadings. Gives gradients: g and c, for each estimate and group.
{% from "dose/derivatives.sql" import by_parameter, with_derivatives %}
{% set terms = range(basis | length) | list %}
{% set lists = {"g": "d"} if clustered else {"g": "d", "c": "s"} %}

{% filter sums("term_gradients") %}
SELECT {{ "1 AS " if alone }}curve_id
    {%- for list, name in lists | items %}{% for k in terms %},
    {{ by_parameter(list ~ "_by_" ~ k, name) }} AS {{ list }}_{{ k }}
    {%- endfor %}{% endfor %}

FROM (
    SELECT *{% for k in terms %}, w_e * b_{{ k }} AS g_by_{{ k }}, sampling_weight * g_by_{{ k }} AS c_by_{{ k }}{% endfor %}

    FROM {{ with_derivatives("residuals") }}
)
{{ "GROUP BY ALL" if not alone }}
{% endfilter %}

{% filter step("gradients") %}
SELECT cell_id, estimate_arm, curve_id, group_id
    {%- for list in lists %},
    list_transform(list_zip({% for k in terms %}{{ list }}_{{ k }}{{ ", " if not loop.last }}{% endfor %}), lambda v: {% for k in terms %}a_{{ k }} * v[{{ k + 1 }}]{{ " + " if not loop.last }}{% endfor %}) AS {{ list }}
    {%- endfor %}

FROM (SELECT cell_id, estimate_arm, curve_id, group_id{% for k in terms %}, a[{{ k + 1 }}] AS a_{{ k }}{% endfor %} FROM loadings) JOIN term_gradients USING (curve_id)
{% endfilter %}
