-- The rows that the models were fitted on, which the fit keeps: a unit's periods, with their lags and probabilities.
-- Gives fitted_rows, for rows/units.sql to read. The segment is the period.
{% filter rows("fitted_rows") %}
SELECT *, {{ "_ipw_group" if by else "0" }} AS _ipw_asked_cell_group, {{ unit_key }} AS _ipw_asked_unit_key, {{ period }} AS _ipw_asked_period,
    {{ period }} AS _ipw_asked_segment, 1 AS _ipw_asked_outcome_id, 0e0 AS _ipw_asked_raw_y, 1e0 AS _ipw_asked_raw_per
FROM {{ own_rows }}{{ " JOIN " ~ groups_join[0] ~ " ON " ~ groups_join[1] if by }}
{% endfilter %}
