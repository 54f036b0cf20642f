-- Sums over the values that the model reads, which do not depend on the order of the rows. A hash shows any change.
-- A checksum shows most, and means the same in a version of the engine that hashes differently.
-- Reads source. Gives fingerprints: n_rows and each digest, with one more of each for every one of outcomes.
-- A value that can no longer be computed counts as changed. TRY takes no subquery.
{% set try = "" if looks_up else "TRY" %}
{% filter sums("fingerprints") %}
SELECT {{ "group_id, " if by_group }}count(*) AS n_rows
    {%- if "hashed" in digests %}, sum(hash(row_hash)) AS hashed
    {%- for outcome in outcomes %}, sum(hash(hash(row_hash, y_{{ outcome.k }}))) AS hashed_{{ outcome.k }}{% endfor %}
    {%- endif %}
    {%- if "checksum" in digests %}, fsum(sqrt(1 + row_sum * row_sum)) AS checksum
    {%- for outcome in outcomes %},
    fsum(sqrt(1 + row_sum * row_sum) * sqrt(abs(coalesce(y_{{ outcome.k }}, 0.7e0) + 0.3e0))) AS checksum_{{ outcome.k }}
    {%- endfor %}
    {%- endif %}

FROM (
    SELECT {{ "_ipw_group" if by_group else 0 }} AS group_id
        {%- if "hashed" in digests %}, {{ try }}(hash({{ fingerprinted | commas(8) }})) AS row_hash{% endif %}
        {%- if "checksum" in digests %}, {{ try }}({{ row_sum }}) AS row_sum{% endif %}
        {%- for outcome in outcomes %}, {{ try }}({{ outcome.value }}) AS y_{{ outcome.k }}{% endfor %}

    FROM {{ "grouped" if by and (by_group or "checksum" in digests) else "source" }}
)
{{ "GROUP BY group_id" if by_group }}
{% endfilter %}
