-- ipw_policy and ipw_uplift. A gain has the worst status among the sides on which the two policies differ. Its
-- interval keeps whatever widened theirs, such as a sparse outcome, added in squares (Zou and Donner 2008).
-- Reads effects, which has a row for each side, gain_parts and variances. Gives policies.
{% from "parts.sql" import same %}
{% from "decisions/parts.sql" import deviate, severity %}
{% from "inference/student.sql" import multiplier %}
{% set keys = "outcome_id, population, cell_group, segment, rule_id, contrast" %}
{% set undecided = "unranked" if ranked else "rule_is_null" %}
{% set plain_variance = "greatest(0, variance_treated + variance_control - 2 * covariance)" %}

-- A group that could not be fitted has no parts, and each of its sides says why.
{% filter sums("judged_sides") %}
SELECT effects.* REPLACE (effects.segment.own AS segment), effects.segment.rule_id, benchmarks.benchmark, benchmarks.side,
    gain_id, gain, whole, share_treated, side_cost, n_undecided, side_variance, margin * share AS loading,
    benchmarks.on_treated + benchmarks.on_control > 0 AS adds,
    count(gain_id) OVER question = 0 OR benchmarks.differs AND coalesce(side_size > 0, false) AS matters,
    {{ severity("status") }} AS severity
FROM effects JOIN benchmarks ON benchmarks.side = effects.segment.side
LEFT JOIN (SELECT * FROM gain_parts WHERE whole > 0) AS parts
    ON parts.benchmark = benchmarks.benchmark AND {{ same("parts", "effects", ["outcome_id", "population", "cell_group", "contrast"]) }}
LEFT JOIN (SELECT cell_id AS side_id, contrast AS side_contrast, {{ plain_variance }} AS side_variance FROM variances)
    ON side_id = effects.cell_id AND side_contrast = effects.contrast
WINDOW question AS (PARTITION BY effects.outcome_id, effects.population, effects.cell_group, effects.segment.own)
{% endfilter %}

{% macro widening(square, plain) %}coalesce(sum(loading * loading * greatest(0, {{ square }} - {{ plain }})) FILTER (matters), 0){% endmacro %}
{% filter step("gain_sums") %}
SELECT {{ keys }}, benchmark, estimand, outcome, treated, control, se_method,
    max(gain_id) AS cell_id, max(gain) AS gain, max(whole) AS whole, max(share_treated) AS share_treated,
    count_if(matters) = 0 AS is_same, count_if(matters AND estimate IS NULL) = 0 AS has_estimate,
    count_if(matters AND ci_low IS NULL) = 0 AS has_interval, sum(n_undecided) AS n_undecided,
    {% for name in ["n_treated", "n_control", "n_excluded"] %}
    CAST(coalesce(sum({{ name }}) FILTER (matters), 0) AS BIGINT) AS {{ name }},
    {% endfor %}
    {% for name in ["ess_treated", "ess_control", "max_abs_smd"] %}max({{ name }}) FILTER (matters) AS {{ name }}, {% endfor %}

    sum(CASE side WHEN 1 THEN side_cost ELSE 0 * whole END) AS cost, sum(loading * bias) FILTER (matters) AS bias,
    {{ widening("pow(std_error, 2)", "side_variance") }} AS more_variance,
    {{ widening("pow(estimate - CASE WHEN adds THEN ci_low ELSE ci_high END, 2)", "z * z * side_variance") }} AS more_below,
    {{ widening("pow(estimate - CASE WHEN adds THEN ci_high ELSE ci_low END, 2)", "z * z * side_variance") }} AS more_above,
    first({'status': status, 'message': message, 'reasons': reasons} ORDER BY severity DESC, side DESC) FILTER (matters) AS worst
FROM judged_sides
GROUP BY {{ keys }}, benchmark, estimand, outcome, treated, control, se_method
{% endfilter %}

{% filter sums("gains") %}
SELECT *, 2 * {{ normal_tail("x") }} AS p_value
FROM (
    SELECT gain_sums.*, {{ multiplier() }},
        CASE WHEN is_same THEN 0 WHEN has_interval THEN {{ plain_variance }} + 0 * variance_treated END AS variance,
        CASE WHEN has_estimate THEN gain END AS estimate, sqrt(variance + more_variance) AS std_error,
        CASE WHEN is_same THEN 0 ELSE sqrt(z * z * variance + more_below) END AS below,
        CASE WHEN is_same THEN 0 ELSE sqrt(z * z * variance + more_above) END AS above,
        estimate - below AS ci_low, estimate + above AS ci_high,
        {{ deviate("estimate", "below", "above") }} + 0 * ci_low AS x,
        coalesce(worst.status, 'ok') AS status, coalesce(worst.reasons, []) AS side_reasons,
        CASE WHEN is_same THEN {{ sentence("same_policy") }}
            ELSE concat_ws(' ', worst.message, CASE WHEN worst.status <> 'ok' THEN {{ sentence("judged_within") }} END) END AS side_message
    FROM gain_sums CROSS JOIN (SELECT normal_z FROM critical) LEFT JOIN variances USING (cell_id, contrast)
)
{% endfilter %}

{% filter step("policies") %}
SELECT nobody.*, nobody.estimate * nobody.whole AS total, nobody.ci_low * nobody.whole AS total_ci_low, nobody.ci_high * nobody.whole AS total_ci_high,
    CASE WHEN nobody.n_undecided > 0 THEN list_append(nobody.side_reasons, '{{ undecided }}') ELSE nobody.side_reasons END AS reasons,
    concat_ws(' ', nobody.side_message,
        CASE WHEN nobody.n_undecided > 0 THEN {{ sentence(undecided, n_undecided="nobody.n_undecided") }} END) AS message,
    {% if ranked %}
    nobody.rule_id AS bin, CASE WHEN isfinite(cutoff) THEN cutoff END AS cutoff
FROM gains AS nobody LEFT JOIN cutoffs ON {{ same("cutoffs", "nobody", ["rule_id", "outcome_id", "population", "cell_group"]) }}
    {% else %}
    {% for other in ["everybody", "today"] %}
    {{ other }}.estimate AS vs_{{ other }}, {{ other }}.side_message AS vs_{{ other }}_message, {{ other }}.side_reasons AS vs_{{ other }}_reasons,
    {% for name in ["std_error", "ci_low", "ci_high", "status"] %}{{ other }}.{{ name }} AS vs_{{ other }}_{{ name }}, {% endfor %}

    {% endfor %}
    rule
FROM gains AS nobody JOIN rules USING (rule_id)
{% for other in ["everybody", "today"] %}
LEFT JOIN gains AS {{ other }} ON {{ other }}.benchmark = '{{ other }}'
    AND {{ same(other, "nobody", ["rule_id", "outcome_id", "population", "cell_group", "contrast"]) }}
{% endfor %}
WHERE nobody.benchmark = 'nobody'
    {% endif %}
{% endfilter %}
