-- Reads asked. Gives segment_count: n_segments, counted no further than the limit, and whether the reader's default
-- collation has merged any.
{% filter sums("segment_count") %}
SELECT count(*) AS n_segments, max(spellings) > 1 AS merged
FROM (
    SELECT count(*) AS spellings
    FROM (
        SELECT DISTINCT _ipw_asked_segment AS segment,
            CASE WHEN current_setting('default_collation') <> '' THEN encode(CAST(_ipw_asked_segment AS VARCHAR)) END AS spelling
        FROM asked LIMIT {{ MAX_SEGMENTS + 1 }}
    )
    GROUP BY segment
)
{% endfilter %}
