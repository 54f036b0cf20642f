-- ipw_roi. The cost is known, so each interval is that of the total effect, on another scale.
-- Reads margins and the step `source`, which has a total and a cost. Gives returns.
{% filter step("returns") %}
SELECT *
    {%- for end in ["", "_ci_low", "_ci_high"] %},
    margin * total{{ end }} - cost AS profit{{ end }}, profit{{ end }} / nullif(cost, 0) AS roi{{ end }},
    total{{ end }} / nullif(cost, 0) AS roas{{ end }}
    {%- endfor %}

FROM {{ source }} CROSS JOIN margins
{% endfilter %}
