-- The units that stay to the end, each with the outcome of its last row. A segment is read in the first row, before
-- any treatment of the history could change it.
-- Reads asked and the stored paths. Gives cells, and finishers: unit_id, group_id, cell_id, history, y and the weight w.
{% macro row_in(period, name, columns) -%}
JOIN (
        SELECT {{ "_ipw_group" if by else "0" }} AS group_id, {{ unit_key }} AS unit_key, {{ columns }} FROM asked
        WHERE {{ time }} = (SELECT moment FROM {{ stored("periods") }} WHERE period = {{ skipped + period }})
    ) AS {{ name }} USING (group_id, unit_key)
{%- endmacro %}
{% set known = "nullif(raw_y, CAST('nan' AS DOUBLE))" %}

{% filter step("paths") %}
SELECT *, rowid AS unit_id FROM {{ stored("paths") }} WHERE sampling_weight > 0
{% endfilter %}

{% filter sums("ends") %}
SELECT unit_id, group_id, outcome_id, cell_group, {{ "segment" if segmented else "0 AS segment" }}, history,{{ " cluster," if clustered }}
    CASE WHEN zeroes THEN coalesce({{ known }}, 0) ELSE {{ known }} END AS y,
    sampling_weight * inverse * CASE WHEN stabilised THEN stabiliser ELSE 1 END AS w
FROM paths CROSS JOIN guard CROSS JOIN chosen
    {{ row_in(horizon, "latest", "_ipw_asked_outcome_id AS outcome_id, _ipw_asked_cell_group AS cell_group, _ipw_asked_raw_y AS raw_y") }}
    {{ row_in(1, "earliest", "_ipw_asked_segment AS segment") if segmented }}
WHERE _ipw_is_fresh AND finishes
{% endfilter %}

-- A group without finishers, such as one that failed, still has its rows of results.
{% filter sums("cells") %}
SELECT CAST(row_number() OVER (ORDER BY outcome_id ASC, cell_group ASC, segment ASC) AS INTEGER) AS cell_id, *
FROM (
    SELECT outcome_id, outcome, CASE WHEN pooled THEN 0 ELSE verdicts.cell_group END AS cell_group, verdicts.* EXCLUDE (cell_group)
    FROM {{ stored("verdicts") }} AS verdicts CROSS JOIN outcome_names CROSS JOIN arguments CROSS JOIN chosen CROSS JOIN guard
    WHERE _ipw_is_fresh AND (verdicts.cell_group < 0) = pooled
)
LEFT JOIN (
    SELECT outcome_id, cell_group, segment, count(y) AS n_units, count(*) - count(y) AS n_missing, bool_or(isinf(y)) AS is_infinite,
        min(y) AS lowest, max(y) AS highest, {{ "count(DISTINCT cluster)" if clustered else "NULL" }} AS n_clusters
    FROM ends GROUP BY ALL
) USING (outcome_id, cell_group)
CROSS JOIN (SELECT drops FROM chosen)
WHERE CASE WHEN is_infinite OR n_missing > 0 AND NOT drops THEN error({{ sentence("unusable_last_outcome",
    fault="CASE WHEN is_infinite THEN 'infinite' ELSE 'missing' END") }}) ELSE true END
{% endfilter %}

{% filter rows("finishers") %}
SELECT cell_id, ends.* FROM ends JOIN cells ON ends.outcome_id = cells.outcome_id AND ends.cell_group = cells.cell_group
    AND ends.segment IS NOT DISTINCT FROM cells.segment
WHERE y IS NOT NULL AND w > 0
{% endfilter %}

{% filter sums("histories") %}
SELECT cell_id, history, count(*) AS n, sum(w) AS total, sum(w * y) AS total_y, sum(w * w) AS squares FROM finishers GROUP BY ALL
{% endfilter %}

-- Gives regimes: contrast, regime, and the history. One more period goes the share 1 / T of the way from never to always.
{% set always = 2 ** horizon - 1 %}
{% filter sums("regimes") %}
SELECT CAST(row_number() OVER (ORDER BY place ASC, spelt ASC) - 1 AS INTEGER) AS contrast, coalesce(name, spelt) AS regime, *
FROM (
    SELECT *, list_aggregate(list_transform(range({{ horizon }}), lambda t: (history >> t) & 1), 'string_agg', '') AS spelt
    FROM (
        FROM (VALUES (0, 'never', CAST(0 AS BIGINT), 1e0), (1, 'always', {{ always }}, 1e0)) AS listed (place, name, history, share)
        UNION ALL
        SELECT 2, 'one_more_period', {{ always }}, 1e0 / {{ horizon }} FROM chosen WHERE model <> 'saturated'
        UNION ALL
        SELECT DISTINCT 3, NULL, history, 1e0 FROM (
            SELECT CAST('0b' || reverse(unnest(asked_histories)) AS BIGINT) AS history FROM chosen
            UNION ALL
            {% if horizon <= MAX_LISTED_HORIZON %}
            SELECT history FROM histories, chosen WHERE len(asked_histories) = 0
            {% else %}
            SELECT (CAST(1 AS BIGINT) << t) - CASE model WHEN 'additive' THEN 0 ELSE 1 END FROM chosen, range({{ horizon }}) AS periods (t)
            WHERE len(asked_histories) = 0 AND model <> 'saturated'
            {% endif %}
        ) WHERE history NOT IN (0, {{ always }})
    )
)
{% endfilter %}
