-- The user's table. A column that it has lost comes back as NULL, for the guard to find.
SELECT *
{% if needs_row %}
--if resamples
    , {{ row_id }} AS _ipw_row
--end
{% endif %}
FROM {{ table }}
UNION ALL BY NAME
SELECT {{ stand_ins | join(", ") }}
{% if modelled_stand_ins %}
--if aipw
    , {{ modelled_stand_ins | join(", ") }}
--end
{% endif %}
WHERE false
