-- The Kolmogorov-Smirnov distance of each continuous term: the largest gap between the arms' weighted
-- distribution functions, taken after ties.
{% from "parts.sql" import cell, weighted, weight %}
{% set continuous = numeric | selectattr("continuous") | list %}
WITH long AS (
--if others
    SELECT weighting_id, cell_group, cell_segment, arm, share, w, term, x
    FROM other_values JOIN (SELECT position, term FROM other_terms WHERE kind = 'continuous') USING (position)
    WHERE level IS NULL
--else
    SELECT weighting_id, {{ cell() }}, arm, share, {{ weight() }} AS w, term,
        CASE term WHEN 0 THEN NULL
            {% for term in continuous %}
            WHEN {{ term.j }} THEN {{ "CASE WHEN x_" ~ term.missing ~ " = 0 THEN x_" ~ term.j ~ " END" if term.missing else "x_" ~ term.j }}
            {% endfor %}
        END AS x
    FROM ({{ weighted("weightings") }})
    CROSS JOIN (VALUES {% for term in continuous %}({{ term.j }}){{ "" if loop.last else ", " }}{% else %}(0){% endfor %}) AS listed (term)
--end
),
signed AS (
    -- Each arm's weights as shares that sum to 1, the control's negative.
    SELECT *, share / nullif(sum(share) OVER one_arm, 0) * sign AS step_before, w / nullif(sum(w) OVER one_arm, 0) * sign AS step_after
    FROM (
        SELECT weighting_id, cell_group, cell_segment, contrast, term, x, CASE arm WHEN 0 THEN -1 ELSE 1 END AS sign,
            sum(share) AS share, sum(w) AS w
        FROM long JOIN contrasts ON {{ "true" if arms | length == 2 else "arm IN (0, contrast)" }}
        WHERE x IS NOT NULL
        GROUP BY 1, 2, 3, 4, 5, 6, 7
    )
    WINDOW one_arm AS (PARTITION BY weighting_id, cell_group, cell_segment, contrast, term, sign)
)
SELECT weighting_id AS ks_weighting, cell_group AS ks_group, cell_segment AS ks_segment, contrast AS ks_contrast, term AS ks_term,
    max(abs(gap_before)) AS ks_before, max(abs(gap_after)) AS ks_after
FROM (
    SELECT *, sum(step_before) OVER so_far AS gap_before, sum(step_after) OVER so_far AS gap_after
    FROM signed
    WINDOW so_far AS (PARTITION BY weighting_id, cell_group, cell_segment, contrast, term ORDER BY x)
)
GROUP BY 1, 2, 3, 4, 5
