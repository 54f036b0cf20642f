-- Reads asked. Gives segment_count: n_segments, counted no further than the limit.
{% filter sums("segment_count") %}
SELECT count(*) AS n_segments FROM (SELECT DISTINCT _ipw_asked_segment FROM asked LIMIT {{ MAX_SEGMENTS + 1 }})
{% endfilter %}
