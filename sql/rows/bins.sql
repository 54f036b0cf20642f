-- Cuts the last segment column into bins, at the given points or at its quantiles. A bin includes its upper end.
-- Reads unbinned and binning. Gives asked, in which that part of the segment is a bin's place and label.
{% from "rows/quantiles.sql" import distribution %}
{% from "parts.sql" import number %}

{% filter rows("measured") %}
SELECT *, CASE WHEN typeof(_ipw_asked_segment.s0) SIMILAR TO '.*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*'
    THEN nullif(TRY_CAST(_ipw_asked_segment.s0 AS DOUBLE), CAST('nan' AS DOUBLE)) ELSE error({{ sentence("unbinnable") }}) END AS _ipw_measure
FROM unbinned
{% endfilter %}

{% filter sums("segment_quantiles") %}
SELECT value, up_to = mass OR up_to = whole AS is_extreme,
    up_to < whole AND floor(up_to * n_bins / whole + 1e-9) > floor((up_to - mass) * n_bins / whole + 1e-9) AS is_cut
FROM {{ distribution("(FROM measured, binning WHERE n_bins > 0 AND isfinite(_ipw_measure))", "n_bins", "_ipw_measure", copies) }}
WHERE is_cut OR is_extreme
{% endfilter %}

-- Quantiles are rounded to two digits of the narrowest bin's width, which makes labels that can be read.
{% filter sums("segment_bins") %}
SELECT row_number() OVER (ORDER BY high ASC) AS place, lag(high, 1, CAST('-inf' AS DOUBLE)) OVER (ORDER BY high ASC) AS low, high
FROM (
    SELECT round(value, CAST(1 - floor(log10(narrowest)) AS INTEGER)) AS high
    FROM (SELECT *, min(width) OVER () AS narrowest FROM (SELECT *, value - lag(value) OVER (ORDER BY value ASC) AS width FROM segment_quantiles))
    WHERE is_cut
    UNION SELECT unnest(given_cuts) FROM binning
    UNION SELECT CAST('inf' AS DOUBLE)
)
{% endfilter %}

{% filter rows("asked") %}
SELECT measured.* REPLACE (struct_update(_ipw_asked_segment, s0 := _ipw_bin) AS _ipw_asked_segment)
FROM measured LEFT JOIN (
    SELECT low AS _ipw_low, high AS _ipw_high, {'place': place, 'label': coalesce(nullif(concat_ws(' ',
        CASE WHEN isfinite(low) THEN 'over ' || {{ number("low + 0") }} END,
        CASE WHEN isfinite(high) THEN 'up to ' || {{ number("high + 0") }} END), ''), 'all')} AS _ipw_bin
    FROM segment_bins
) ON greatest(_ipw_measure, -1e308) > _ipw_low AND _ipw_measure <= _ipw_high
{% endfilter %}
