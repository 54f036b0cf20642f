-- The sum of the groups' totals and costs, over the groups that have an estimate. Its status is the worst of theirs,
-- and is not ok if much of the population is in the other groups.
-- Each half of the interval adds in squares (Zou and Donner 2008), so it keeps what widened the groups' own.
-- Reads totals and, with clusters, unit_influence. Gives summed_totals, with the columns of totals that roi.sql needs.
{% from "parts.sql" import same %}
{% from "decisions/parts.sql" import deviate, severity %}
{% set keys = "outcome_id, population, segment, contrast" %}
{% set partial = status_of("many_groups_left_out") %}
{% macro over_estimated(value) %}sum({{ value }}) FILTER (total IS NOT NULL){% endmacro %}
{% macro in_squares(value) %}CASE count(total) WHEN count(total_ci_low) THEN sqrt(sum(pow({{ value }}, 2))) END{% endmacro %}

{% filter sums("ranked_totals") %}
SELECT *, {{ severity("status") }} AS severity,
    CASE estimand WHEN 'ATT' THEN n_treated WHEN 'ATU' THEN n_control ELSE n_treated + n_control END AS members
FROM totals
{% endfilter %}

-- A cluster that is in several groups ties their errors together. The design effect is the factor on the variance.
{% if clustered %}
{% filter sums("design_effects") %}
SELECT {{ keys }}, sum(psi * psi) / nullif(sum(squares), 0) AS design_effect
FROM (
    SELECT {{ keys }}, unit, sum(part) AS psi, sum(part * part) AS squares
    FROM (
        SELECT {{ keys }}, unit, size * (own_treated + rest_treated - own_control - rest_control) AS part
        FROM unit_influence JOIN ranked_totals USING (cell_id, contrast) WHERE total IS NOT NULL
    )
    GROUP BY ALL
)
GROUP BY ALL
{% endfilter %}
{% endif %}

{% filter step("group_sums") %}
SELECT {{ keys }}, estimand, outcome, treated, control, se_method,
    count(*) AS n_groups, count(*) - count(total) AS n_left_out, count_if(total IS NOT NULL AND status <> 'ok') AS n_doubtful,
    {% for name in ["total", "cost", "size"] %}{{ over_estimated(name) }} AS summed_{{ name }}, {% endfor %}

    {% for name in ["n_treated", "n_control"] %}
    CAST(coalesce({{ over_estimated(name) }}, 0) AS BIGINT) AS {{ name }},
    {% endfor %}
    CAST(sum(n_excluded + CASE WHEN total IS NULL THEN n_treated + n_control ELSE 0 END) AS BIGINT) AS n_excluded,
    {{ in_squares("std_error * size") }} AS error,
    {{ in_squares("total - total_ci_low") }} AS below,
    {{ in_squares("total_ci_high - total") }} AS above,
    coalesce(1e0 * sum(members) FILTER (total IS NULL) / nullif(sum(members), 0), 0) AS left_out_share,
    CASE WHEN left_out_share > {{ MAX_SHARE_WITHOUT_COUNTERPART }} AND max(severity) FILTER (total IS NOT NULL) <= {{ severity("'" ~ partial ~ "'") }} THEN '{{ partial }}'
        ELSE coalesce(max_by(status, severity) FILTER (total IS NOT NULL), max_by(status, severity)) END AS status,
    list_sort(list_distinct(flatten(coalesce(list(reasons) FILTER (total IS NOT NULL), list(reasons))))) AS group_reasons,
    max(normal_z) AS normal_z
FROM (SELECT * FROM ranked_totals CROSS JOIN (SELECT normal_z FROM critical))
GROUP BY {{ keys }}, estimand, outcome, treated, control, se_method
{% endfilter %}

{% filter step("summed_totals") %}
SELECT *, 2 * {{ normal_tail("x") }} AS p_value
FROM (
    SELECT group_sums.*, 0 AS cell_group, {{ "sqrt(coalesce(design_effect, 1))" if clustered else "1" }} AS widening,
        summed_cost AS cost, summed_total AS total,
        summed_total - below * widening AS total_ci_low, summed_total + above * widening AS total_ci_high,
        summed_total / summed_size AS estimate, error * widening / summed_size AS std_error,
        total_ci_low / summed_size AS ci_low, total_ci_high / summed_size AS ci_high,
        {{ deviate("summed_total", "below * widening", "above * widening") }} + 0 * error AS x,
        CASE WHEN n_left_out > 0 THEN list_prepend('groups_not_summed', group_reasons) ELSE group_reasons END AS reasons,
        concat_ws(' ', CASE WHEN n_left_out < n_groups THEN {{ sentence("summed", n_summed="n_groups - n_left_out") }} END,
            CASE WHEN n_left_out > 0 THEN {{ sentence("groups_not_summed") }} END,
            CASE WHEN n_doubtful > 0 THEN {{ sentence("doubtful_groups") }} END) AS message
    FROM group_sums
    {% if clustered %}
    LEFT JOIN design_effects ON {{ same("design_effects", "group_sums", ["outcome_id", "population", "contrast"]) }}
    {% endif %}
)
{% endfilter %}
