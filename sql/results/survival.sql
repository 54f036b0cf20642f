-- ipw_survival: the difference between the arms of estimators/kaplan_meier.sql, with a pointwise interval.
-- Reads compared, whose _within sums are of the rows that left by the time, and _beyond of the others. Gives survival.
{% from "results/parts.sql" import judged, least_effective %}

{% filter step("survival_reasons") %}
SELECT *, abs(effect) / greatest(effect_error, 1e-300) AS distance,
    coalesce(time > least(one.highest, other.highest), true) AS past_follow_up,
    {{ least_effective("event_w_within", "event_w_2_within") }} AS effective_events,
    {{ least_effective("w_beyond", "w_2_beyond") }} AS effective_survivors,
    effective_events < {{ MIN_EFFECTIVE_ROWS }} AS few_events,
    measure = 'survival' AND effective_survivors < {{ MIN_EFFECTIVE_ROWS }} AS few_survivors,
    one.n_within + other.n_within > one.events_within + other.events_within AS censored_before
FROM compared
{% endfilter %}

{{ judged("judged_survival", "survival_reasons", "survival") }}

{% filter step("survival") %}
SELECT *, effect * if_estimated AS estimate, effect_error * if_bounded AS std_error,
    effect - z * std_error AS ci_low, effect + z * std_error AS ci_high
    {%- for side, arm in [["treated", "one"], ["control", "other"]] %},
    {{ arm }}.estimate * if_estimated AS mean_{{ side }}, sqrt(variance_{{ side }}) * if_bounded AS std_error_{{ side }},
    CAST({{ arm }}.events_within AS BIGINT) AS n_events_{{ side }}, CAST({{ arm }}.n_beyond AS BIGINT) AS n_survivors_{{ side }}
    {%- endfor %}

FROM judged_survival
{% endfilter %}
