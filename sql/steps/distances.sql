-- The Kolmogorov-Smirnov distance of each continuous term: the largest gap between the arms' weighted
-- distribution functions, taken after ties. One scan finds the gap at the edges of narrow bins. Only the few
-- bins inside which it could be larger are then sorted.
{% from "parts.sql" import cell, centred, same_cell, weighted, weight %}
{% set continuous = numeric | selectattr("continuous") | list %}
{% set curve = "weighting_id, cell_group, cell_segment, contrast, term" %}
{% set times = [["before", "share"], ["after", "w"]] %}
WITH long AS NOT MATERIALIZED (
--if others
    SELECT weighting_id, cell_group, cell_segment, arm, share, w, term, x, x - centre AS distance, high / 16 AS spread
    FROM other_values JOIN (SELECT position, term, centre, high FROM other_terms WHERE kind = 'continuous') USING (position)
    WHERE level IS NULL
--else
    SELECT *, x AS distance FROM (
        SELECT weighting_id, {{ cell() }}, arm, share, w, term, spread,
            CASE term WHEN 0 THEN NULL
                {% for term in continuous %}
                WHEN {{ term.j }} THEN {{ "CASE WHEN x_" ~ term.missing ~ " = 0 THEN x_" ~ term.j ~ " END" if term.missing else centred(term) }}
                {% endfor %}
            END AS x
        FROM (SELECT *, {{ weight() }} AS w FROM ({{ weighted("weightings") }}))
        CROSS JOIN (VALUES {% for term in continuous %}({{ term.j }}, {{ term.spread }}){{ "" if loop.last else ", " }}{% else %}(0, 1e0){% endfor %}) AS listed (term, spread)
    )
--end
),
placed AS NOT MATERIALIZED (
    -- Each operation keeps the values' order, rounding and all. Bins widen with the distance from the centre.
    SELECT *, CAST(sign(distance) * ({{ ks_bins }} - {{ ks_bins }} * spread / (spread + abs(distance))) AS INTEGER) AS place
    FROM long
),
bins AS (
    SELECT {{ curve }}, place, min(low) < max(high) AS varies
        {% for time, mass in times %}
        , sum(CASE WHEN arm > 0 THEN {{ mass }} ELSE 0 END) AS treated_{{ time }}
        , sum(CASE WHEN arm = 0 THEN {{ mass }} ELSE 0 END) AS control_{{ time }}
        {% endfor %}
    FROM (
        SELECT weighting_id, cell_group, cell_segment, term, place, arm, sum(share) AS share, sum(w) AS w, min(x) AS low, max(x) AS high
        FROM placed
        GROUP BY ALL
    )
    JOIN contrasts ON arm IN (0, contrast)
    WHERE low IS NOT NULL
    GROUP BY ALL
),
edges AS (
    -- start is the gap just below the bin, and a unit is what one weight adds to its arm's distribution function.
    SELECT *
        {% for time, _ in times %}
        , max(abs(start_{{ time }})) OVER whole AS widest_{{ time }}
        {% endfor %}
    FROM (
        SELECT *
            {% for time, _ in times %}
            {% for side in ["treated", "control"] %}
            , 1 / nullif(sum({{ side }}_{{ time }}) OVER whole, 0) AS {{ side }}_unit_{{ time }}
            {% endfor %}
            , ((sum(treated_{{ time }}) OVER so_far) - treated_{{ time }}) / nullif(sum(treated_{{ time }}) OVER whole, 0)
                - ((sum(control_{{ time }}) OVER so_far) - control_{{ time }}) / nullif(sum(control_{{ time }}) OVER whole, 0) AS start_{{ time }}
            {% endfor %}
        FROM bins
        WINDOW whole AS (PARTITION BY {{ curve }}), so_far AS (PARTITION BY {{ curve }} ORDER BY place ROWS UNBOUNDED PRECEDING)
    )
    WINDOW whole AS (PARTITION BY {{ curve }})
),
doubtful AS (
    SELECT * FROM edges
    WHERE varies AND ({% for time, _ in times %}greatest(abs(start_{{ time }} + treated_{{ time }} * treated_unit_{{ time }}),
        abs(start_{{ time }} - control_{{ time }} * control_unit_{{ time }})) > widest_{{ time }}{{ "" if loop.last else " OR " }}{% endfor %})
),
steps AS (
    SELECT {% for name in curve | split(", ") %}doubtful.{{ name }}, {% endfor %}doubtful.place, x
        {% for time, mass in times %}
        , max(start_{{ time }}) AS start_{{ time }}
        , sum({{ mass }} * CASE arm WHEN 0 THEN -control_unit_{{ time }} ELSE treated_unit_{{ time }} END) AS step_{{ time }}
        {% endfor %}
    FROM placed
    JOIN doubtful ON doubtful.weighting_id = placed.weighting_id AND doubtful.term = placed.term AND doubtful.place = placed.place
        AND {{ same_cell("doubtful", "placed") }}
    WHERE arm IN (0, contrast)
    GROUP BY 1, 2, 3, 4, 5, 6, 7
)
SELECT weighting_id AS ks_weighting, cell_group AS ks_group, cell_segment AS ks_segment, contrast AS ks_contrast, term AS ks_term
    {% for time, _ in times %}
    , max(abs(gap_{{ time }})) AS ks_{{ time }}
    {% endfor %}
FROM (
    SELECT {{ curve }}{% for time, _ in times %}, start_{{ time }} AS gap_{{ time }}{% endfor %} FROM edges
    UNION ALL
    SELECT {{ curve }}{% for time, _ in times %}, start_{{ time }} + sum(step_{{ time }}) OVER so_far AS gap_{{ time }}{% endfor %}

    FROM steps
    WINDOW so_far AS (PARTITION BY {{ curve }}, place ORDER BY x ROWS UNBOUNDED PRECEDING)
)
GROUP BY 1, 2, 3, 4, 5
