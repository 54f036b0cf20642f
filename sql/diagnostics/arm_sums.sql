-- All that balance and status need of the rows, in one scan.
-- Reads weighted. Gives `name`, for each sample_id, population, cell_group, segment and arm: counts, sums of weights,
-- and lists by dense term, the intercept first. plain_k sums base_weight x^k, and weighted_k sums w x^k, except that
-- weighted_4 sums (w x^2)^2. implied_squares is, by arm, this row's part of the sum of w^2 that the scores lead one to
-- expect there. plain_curves and weighted_curves sum the further terms of the bias check.
{% from "parts.sql" import tally %}
{% macro by_term(name, first, pattern, every=false) -%}
[{{ first }}{% for term in dense_terms %}, {{ pattern | replace("{}", term) if every or term in continuous_terms else "0" }}{% endfor %}] AS {{ name }}
{%- endmacro %}

-- A row violates positivity if its whole group, filled with rows like it, would put next to none in the other arm.
{% macro violates(a) %}(fitted_0 < least_probability OR fitted_{{ a }} < least_probability){% endmacro %}

{% filter rows("audited") %}
SELECT *, {{ MIN_EXPECTED_COUNTERPARTS }}e0 / {{ "group_size" if by else n_represented }} AS least_probability
    {%- for curve in curves %},
    {{ curve }} AS curve_{{ loop.index0 }}
    {%- endfor %}

FROM {{ judged_rows }}{{ " LEFT JOIN " ~ stored("ramps") ~ " USING (group_id)" if by and curves }}
WHERE outcome_id = sample_id
{% endfilter %}

{% filter sums(name) %}
SELECT sample_id, population, cell_group, segment, arm,
    {{ tally() }} AS n_rows,
    {{ tally(none if scored == "true" else "scored") }} AS n_scored,
    {{ tally("base_weight > 0 AND observed = 1" if censored else "base_weight > 0") }} AS n_used,
    {{ "count(DISTINCT CASE WHEN base_weight > 0 THEN cluster END)" if clustered else "0" }} AS n_clusters,
    {{ tally(is_clipped) if clipped else "0" }} AS n_clipped,
    {{ tally("is_capped = 1") if capped else "0" }} AS n_capped,
    {% if censored %}
    -- Rows like which none has an outcome, and their share of the arm's weight before censoring weights.
    {{ tally("base_weight > 0 AND p_observed < least_probability") }} AS n_unfollowed,
    sum(CASE WHEN p_observed < least_probability THEN base_weight * h / p_own ELSE 0 END)
        / nullif(sum(base_weight * h / p_own), 0) AS unfollowed_share,
    {% else %}
    0 AS n_unfollowed, 0e0 AS unfollowed_share,
    {% endif %}
    [{% for a in arms[1:] %}{{ tally(violates(a)) }}{{ ", " if not loop.last }}{% endfor %}] AS n_violating,
    [{% for a in arms[1:] %}sum(CASE WHEN {{ violates(a) }} THEN target ELSE 0 END){{ ", " if not loop.last }}{% endfor %}] AS target_violating,
    sum(target) AS target_sum,
    [{% for a in arms %}sum(base_weight * target * {{ "1" if name == "odds_sums" else "h" }} / {{ p[a] }}{{ per_copy }}){{ ", " if not loop.last }}{% endfor %}] AS implied_squares,
    {% for side, weight in [["plain", plain], ["weighted", "w * "]] if curves %}
    [{% for _ in curves %}sum({{ weight }}curve_{{ loop.index0 }}){{ ", " if not loop.last }}{% endfor %}] AS {{ side }}_curves,
    {% endfor %}
    sum(base_weight * base_weight{{ per_copy }}) AS plain_squares, sum(w * w{{ per_copy }}) AS weighted_squares,
    sum(base_weight * w{{ per_copy }}) AS products, max(base_weight{{ per_copy }}) AS plain_largest,
    max(w{{ per_copy }}) AS weighted_largest, max((base_weight + w){{ per_copy }}) AS both_largest,
    {% if own_shapes %}
    {{ by_term("plain_3", "0", "sum(" ~ plain ~ "{} * {} * {})") }},
    {{ by_term("plain_4", "0", "sum(" ~ plain ~ "{} * {} * {} * {})") }},
    {% endif %}
    {{ by_term("plain_1", "sum(base_weight)", "sum(" ~ plain ~ "{})", every=true) }},
    {{ by_term("plain_2", "0", "sum(" ~ plain ~ "{} * {})") }},
    {{ by_term("weighted_1", "coalesce(sum(w), 0)", "sum(w * {})", every=true) }},
    {{ by_term("weighted_2", "0", "sum(w * {} * {})") }},
    {{ by_term("weighted_4", "0", "sum(w * {} * {} * (w * {} * {})" ~ per_copy ~ ")") }}
FROM audited
GROUP BY ALL
{% endfilter %}

-- A cluster can be in both arms, so a cell's clusters are counted apart.
{% if clustered %}
{% filter sums("cluster_counts") %}
SELECT sample_id, cell_group, segment, count(DISTINCT cluster) AS n_clusters FROM audited WHERE base_weight > 0 GROUP BY ALL
{% endfilter %}
{% endif %}
