-- ipw_calibration and ipw_overlap. In a well calibrated model, each bin's share treated is near its mean score. And
-- weighting should give both arms the same share of their weight in each bin.
-- Reads weighted. Gives score_bins.
{% from "parts.sql" import pairwise, tally %}

{% filter sums("binned") %}
SELECT population, cell_group, segment, contrast, CAST(least(floor(pair_score * bins), bins - 1) AS INTEGER) + 1 AS bin,
    {{ tally() }} AS n, CAST({{ tally("is_treated = 1") }} AS BIGINT) AS n_treated, CAST({{ tally("is_treated = 0") }} AS BIGINT) AS n_control,
    sum(sampling_weight * pair_score) / nullif(sum(sampling_weight), 0) AS mean_score,
    sum(sampling_weight * is_treated) / nullif(sum(sampling_weight), 0) AS share_treated,
    sum(is_treated * w) AS weight_treated, sum((1 - is_treated) * w) AS weight_control
FROM {{ pairwise("populations" if transported else "weighted") }} CROSS JOIN (SELECT bins FROM arguments)
GROUP BY ALL
{% endfilter %}

{% filter step("score_bins") %}
SELECT *, (bin - 1e0) / bins AS score_low, (bin + 0e0) / bins AS score_high
FROM binned JOIN contrast_names USING (population, contrast) CROSS JOIN arguments
{% endfilter %}
