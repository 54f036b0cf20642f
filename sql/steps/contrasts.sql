-- Each arm but the control is compared with the control.
SELECT * FROM (VALUES
    {%- for label in labels[1:] %} ({{ loop.index }}, {{ label }}, {{ labels[0] }}){{ "" if loop.last else "," }}{% endfor -%}
) AS listed (contrast, treated, control)
