-- The Kolmogorov-Smirnov distance of each continuous term: the largest gap between the arms' weighted distribution
-- functions, taken after ties. One scan finds the gap at the edges of narrow bins. Only the few bins inside which it
-- could be larger are then sorted.
-- Reads weighted, or for columns outside the model long_values. Gives distances: ks_before and ks_after, by term.
{% from "parts.sql" import by_contrast, same %}
{% set cell = "sample_id, population, cell_group, segment" %}
{% set curve = cell ~ ", contrast, term" %}
{% set times = [["before", "base_weight"], ["after", "w"]] %}

{% filter rows("continuous_values") %}
{% if others %}
SELECT {{ cell }}, arm, base_weight, w, term, value, x, high / 16 AS spread FROM long_values WHERE kind = 'continuous'
{% else %}
SELECT {{ cell }}, arm, base_weight, w, term, spread,
    CASE term WHEN 0 THEN CAST(NULL AS DOUBLE)
        {% for term in continuous %}
        WHEN {{ term.j }} THEN {{ "CASE WHEN x_" ~ term.missing ~ " = 0 THEN x_" ~ term.j ~ " END" if term.missing else "x_" ~ term.j }}
        {% endfor %}
    END AS x, x AS value
FROM {{ judged_rows }}
CROSS JOIN (VALUES {% for term in continuous %}({{ term.j }}, {{ term.spread }}){{ ", " if not loop.last }}{% else %}(0, 1e0){% endfor %}) AS listed (term, spread)
WHERE scored AND outcome_id = sample_id
{% endif %}
{% endfilter %}

-- Each operation keeps the values' order, rounding and all. Bins widen with the distance from the centre.
{% filter rows("placed") %}
SELECT *, CAST(sign(x) * ({{ ks_bins }} - {{ ks_bins }} * spread / (spread + abs(x))) AS INTEGER) AS place FROM continuous_values
{% endfilter %}

{% filter sums("arm_bins") %}
SELECT {{ cell }}, term, place, arm, sum(base_weight) AS base_weight, sum(w) AS w, min(value) AS low, max(value) AS high
FROM placed
GROUP BY ALL
{% endfilter %}

{% filter step("bins") %}
SELECT {{ curve }}, place, min(low) < max(high) AS varies
    {%- for time, mass in times %},
    sum(CASE WHEN arm > 0 THEN {{ mass }} ELSE 0 END) AS treated_{{ time }}, sum(CASE WHEN arm = 0 THEN {{ mass }} ELSE 0 END) AS control_{{ time }}
    {%- endfor %}

FROM {{ by_contrast("arm_bins", "arm") }}
WHERE low IS NOT NULL
GROUP BY ALL
{% endfilter %}

-- start is the gap just below the bin, and a rise is what one weight adds to its arm's distribution function.
{% filter sums("edges") %}
SELECT *{% for time, _ in times %}, max(abs(start_{{ time }})) OVER (PARTITION BY {{ curve }}) AS widest_{{ time }}{% endfor %}

FROM (
    SELECT *
        {%- for time, _ in times %}{% for side in ["treated", "control"] %},
        1 / nullif(sum({{ side }}_{{ time }}) OVER whole, 0) AS {{ side }}_rise_{{ time }}
        {%- endfor %},
        ((sum(treated_{{ time }}) OVER so_far) - treated_{{ time }}) * treated_rise_{{ time }}
            - ((sum(control_{{ time }}) OVER so_far) - control_{{ time }}) * control_rise_{{ time }} AS start_{{ time }}
        {%- endfor %}

    FROM bins
    WINDOW whole AS (PARTITION BY {{ curve }}), so_far AS (PARTITION BY {{ curve }} ORDER BY place ASC ROWS UNBOUNDED PRECEDING)
)
{% endfilter %}

{% filter step("doubtful") %}
SELECT * FROM edges
WHERE varies AND ({% for time, _ in times %}greatest(abs(start_{{ time }} + treated_{{ time }} * treated_rise_{{ time }}),
    abs(start_{{ time }} - control_{{ time }} * control_rise_{{ time }})) > widest_{{ time }}{{ " OR " if not loop.last }}{% endfor %})
{% endfilter %}

{% filter step("jumps") %}
SELECT {% for name in curve | split(", ") %}doubtful.{{ name }}, {% endfor %}doubtful.place, value
    {%- for time, mass in times %},
    max(start_{{ time }}) AS start_{{ time }},
    sum({{ mass }} * CASE arm WHEN 0 THEN -control_rise_{{ time }} ELSE treated_rise_{{ time }} END) AS jump_{{ time }}
    {%- endfor %}

FROM placed JOIN doubtful ON {{ same("doubtful", "placed", ["term", "place", "sample_id", "population", "cell_group"]) }}
WHERE arm IN (0, contrast)
GROUP BY ALL
{% endfilter %}

{% filter sums("distances") %}
SELECT {{ curve }}{% for time, _ in times %}, max(abs(gap_{{ time }})) AS ks_{{ time }}{% endfor %}

FROM (
    SELECT {{ curve }}{% for time, _ in times %}, start_{{ time }} AS gap_{{ time }}{% endfor %} FROM edges
    UNION ALL
    SELECT {{ curve }}{% for time, _ in times %}, start_{{ time }} + sum(jump_{{ time }}) OVER so_far AS gap_{{ time }}{% endfor %}

    FROM jumps
    WINDOW so_far AS (PARTITION BY {{ curve }}, place ORDER BY value ASC ROWS UNBOUNDED PRECEDING)
)
GROUP BY ALL
{% endfilter %}
