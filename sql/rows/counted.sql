-- Rows with counts. A row's weights are those of all its copies together, so a sum needs no change, and a sum of
-- squares is divided by the frequency. A query that needs the copies apart, as the bootstrap does, repeats the rows.
-- Reads counted_units. Gives units, with copy_id if they are repeated.
{% filter rows("units") %}
{% if rows == "all" %}
SELECT * FROM counted_units
{% elif rows == "counted" %}
SELECT * FROM counted_units WHERE frequency > 0
{% else %}
SELECT * REPLACE (1e0 AS frequency, sampling_weight / frequency AS sampling_weight, base_weight / frequency AS base_weight),
    unnest(range(CAST(frequency AS BIGINT))) AS copy_id
FROM counted_units
{% if n_represented > MAX_REPEATED_ROWS %}
WHERE error({{ sentence("many_copies", rows=n_represented) }})
{% endif %}
{% endif %}
{% endfilter %}
