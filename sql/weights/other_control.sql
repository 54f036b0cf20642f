-- Every step takes arm 0 for the control. To compare with another arm, the two swap numbers once the weights are made.
-- They swap back in the influence, since the model's equations are in the fit's own numbers.
-- Reads other_control, and the step `amended` as the fit numbers it. Gives that step.
{% from "parts.sql" import swapped %}
{% macro of_other(a, values) %}[{{ values | join(", ") }}][{{ swapped(a) }} + 1]{% endmacro %}
{% set k = arms | length %}

{% if amended == "contrast_names" %}
{% filter step(amended) %}
SELECT * REPLACE ({{ of_other("contrast", labels) }} AS treated, {{ of_other(0, labels) }} AS control)
FROM fitted_contrast_names CROSS JOIN other_control
{% endfilter %}
{% else %}
{% filter rows(amended) %}
SELECT * REPLACE (
    {{ swapped("arm") }} AS arm, {{ swapped("focal") }} AS focal,
    CASE {{ swapped("focal") }}{% for p in populations %} WHEN {{ p.focal }} THEN {{ p.id }}{% endfor %} ELSE population END AS population,
    {% if predicted %}
    [{% for j in range(predicted) %}predictions[{{ j - j % k + 1 }} + {{ swapped(j % k) }}]{{ ", " if not loop.last }}{% endfor %}] AS predictions,
    {% endif %}
    {% for a in arms %}
    CASE {{ swapped(a) }}{% for b in arms %} WHEN {{ b }} THEN fitted_{{ b }}{% endfor %} END AS fitted_{{ a }}{{ "," if not loop.last }}
    {% endfor %}
)
{% if amended == "weighted" %}
FROM (SELECT * EXCLUDE (control_arm) FROM fitted_weighted) CROSS JOIN other_control
WHERE CASE asked_estimand WHEN 'att' THEN focal NOT IN (-1, control_arm) WHEN 'atu' THEN focal = control_arm ELSE true END
{% else %}
FROM fitted_influence
{% endif %}
{% endfilter %}
{% endif %}
