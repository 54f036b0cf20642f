-- With three arms or more, the population of a contrast includes the rows of the other arms. So the level that one of
-- its two arms lacks may be in neither, and its rows are counted over all of the population's arms.
-- Included by figures.sql. Reads one_armed and contrast_names. Gives absent_levels: for each contrast, a phrase on the largest such level.
{% set whole_cell = "sample_id, population, cell_group, segment" %}

-- A level has its rows at the high value. A flag has rows at either.
{% filter step("level_rows") %}
SELECT {{ whole_cell }}, any_value(covariate) AS covariate, any_value(CASE WHEN is_high THEN {{ high_name }} ELSE {{ low_name }} END) AS value,
    list(contrast) FILTER (treated_rows > 0) AS present_in, max(control_rows) AS in_control,
    CASE any_value(estimand) WHEN 'ATT' THEN sum(treated_rows) WHEN 'ATU' THEN max(control_rows)
        ELSE sum(treated_rows) + max(control_rows) END AS in_population
FROM (
    SELECT *{% for side in ["treated", "control"] %},
        coalesce(round(n_{{ side }} * CASE WHEN is_high THEN {{ side }}_level ELSE high - {{ side }}_level END / high), 0) AS {{ side }}_rows
    {%- endfor %}

    FROM one_armed JOIN (VALUES (true), (false)) AS sides (is_high) ON is_high OR kind = 'binary' OR other_level IS NOT NULL
    WHERE kind <> 'continuous' AND high > 0
)
GROUP BY {{ whole_cell }}, term, is_high
{% endfilter %}

{% filter step("absent_levels") %}
SELECT {{ whole_cell }}, contrast, max_by({{ sentence("level_absent", rows="CAST(in_population AS BIGINT)",
    arm="CASE in_control WHEN 0 THEN control ELSE treated END") }}, in_population) AS absent_level
FROM level_rows JOIN contrast_names USING (population)
WHERE in_population > 0 AND (in_control = 0 OR NOT coalesce(list_contains(present_in, contrast), false))
GROUP BY ALL
{% endfilter %}
