-- The variance as the spread of the bootstrap's replicates.
-- Reads replicates and bucket_variances. Gives variances, as sandwich.sql describes them.
{% filter step("variances") %}
SELECT spread.*, rounding_treated, rounding_control, carrying_units
FROM (
    SELECT cell_id, contrast, var_samp(shift_treated) AS variance_treated, var_samp(shift_control) AS variance_control,
        covar_samp(shift_treated, shift_control) AS covariance, count(*) - count(shift_treated + shift_control) AS failed_replicates
    FROM replicates
    GROUP BY ALL
) AS spread
JOIN bucket_variances USING (cell_id, contrast)
{% endfilter %}
