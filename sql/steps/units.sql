-- The table's rows under our names: p_a is arm a's probability, x_j is numeric term j plus its offset, and
-- level_c is the term that is 1 for category c. Arm 0 is the control, and -1 has no treatment value.
{% from "parts.sql" import prints %}
SELECT
    {{ "_ipw_group" if by else "0" }} AS group_id,
    CAST({{ limits.MIN_EXPECTED_COUNTERPARTS }} AS DOUBLE) / {{ "_ipw_rows" if by else n_rows }} AS stranded_below,
    {{ arm }} AS arm,
    {{ sample_weight }} AS sample_weight,
    {{ score }} AS score,
    {{ "true" if all_scored else score ~ " IS NOT NULL AND " ~ arm ~ " >= 0" }} AS scored,
    {% for probability in probabilities %}
    {{ probability }} AS p_{{ loop.index0 }},
    {% endfor %}
    {% if link %}
    {{ link }} AS link,
    {% endif %}
    {% if censoring %}
    CAST({{ censoring.observed }} AS DOUBLE) AS observed,
    {{ censoring.probability }} AS p_observed,
    {% endif %}
    {% for outcome in predictions %}
    {% set k = loop.index0 %}
    {% for prediction in outcome %}
    {{ prediction }} AS predicted_{{ k }}_{{ loop.index0 }},
    {% endfor %}
    {% endfor %}
    {% for term in numeric %}
    {{ term.sql }} AS x_{{ term.j }},
    {% endfor %}
    {% for category in categories %}
    {{ category }} AS level_{{ loop.index0 }},
    {% endfor %}
    {% if clustered %}
    {{ unit }} AS unit,
    {% else %}
--if resamples
    {{ unit }} AS unit,
--end
    {% endif %}
--if reads_outcomes
    $outcome_columns,
--if has_per
    $per_column AS raw_per,
--else
    1e0 AS raw_per,
--end
--end
--if others
    $other_columns,
--end
--if is_weights or is_influence
    struct_pack(*COLUMNS(lambda name: lower(name) NOT IN ('ipw_weight', '_ipw_group', '_ipw_rows')
        AND NOT starts_with(name, '_ipw_by_'))) AS record,
--end
    {% if prints_with_sums %}
--if is_store_arm_sums
    {{ prints() }}
--end
    {% endif %}
--if segmented
    $segment_column AS segment
--else
    0 AS segment
--end
FROM source
{% if by %}
JOIN {{ groups_join[0] }} ON {{ groups_join[1] }}
{% endif %}
