-- Each arm but the control is compared with the control, in every population that is not another arm's.
-- Gives contrast_names: population, estimand, focal, contrast, and the treatment's values treated and control.
{% filter step("contrast_names") %}
SELECT *
FROM (VALUES {% for p in populations %}({{ p.id }}, '{{ p.estimand }}', {{ p.focal }}){{ ", " if not loop.last }}{% endfor %}) AS populations (population, estimand, focal)
JOIN (VALUES {% for label in labels[1:] %}({{ loop.index }}, {{ label }}, {{ labels[0] }}){{ ", " if not loop.last }}{% endfor %}) AS arms (contrast, treated, control)
    ON focal IN (-1, 0, contrast)
{% if transported %}
UNION ALL SELECT {{ TRIAL_POPULATION }}, 'ATE', 1, 1, {{ trial_labels | join(", ") }}
{% endif %}
{% endfilter %}
