-- ipw_hazard_ratio. The effect is the beta of estimators/cox.sql, so the interval is symmetric in the logarithm.
-- Reads compared. Gives hazard_ratios.
{% from "results/parts.sql" import judged, least_effective %}

{% filter step("hazard_reasons") %}
SELECT *, abs(effect) / greatest(effect_error, 1e-300) AS distance, effect IS NULL AS arm_without_events,
    {{ least_effective("event_w_within", "event_w_2_within") }} AS effective_events,
    effective_events < {{ MIN_EFFECTIVE_ROWS }} AS few_compared_events,
    true AS averaged_ratio, one.n_within + other.n_within > one.events_within + other.events_within AS censored_at_all
FROM compared
{% endfilter %}

{{ judged("judged_hazards", "hazard_reasons", "hazard") }}

{% filter step("hazard_ratios") %}
SELECT *, exp(effect) * if_estimated AS estimate, effect_error * if_bounded AS std_error,
    exp(effect - z * std_error) AS ci_low, exp(effect + z * std_error) AS ci_high,
    CAST(one.events_within AS BIGINT) AS n_events_treated, CAST(other.events_within AS BIGINT) AS n_events_control
FROM judged_hazards
{% endfilter %}
