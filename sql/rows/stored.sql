-- What the fit worked out once, because it does not depend on the outcome. The guard keeps it true.
-- Gives the step of that name, for the populations asked for.
{% filter step(name) %}
SELECT * FROM {{ stored(name) }} CROSS JOIN guard WHERE _ipw_is_fresh AND population IN ({{ populations | map(attribute="id") | join(", ") }}{{ ", " ~ TRIAL_POPULATION if transported and lists_populations }})
{% endfilter %}
