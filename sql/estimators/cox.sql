-- The marginal hazard ratio exp(beta): a weighted Cox model of the treatment alone (Hernan, Brumback and Robins 2000).
-- Efron's (1977) method gives m tied events a term each. Term k takes k / m of their weight out of the risk set, and
-- has their mean weight. With p = logistic(beta + the log odds of being treated in a term's risk set), beta solves
--
--     the weight of the treated events = the sum of mean weight x p
--
-- Reads curves and on_curves. Gives points, and influence and cuts as inference/pieces.sql describes them. The treated
-- arm's estimate is beta and the control's is 0, so a control's influence has its sign turned.
{% from "parts.sql" import by_contrast %}
{% set sides = [["treated", "arm > 0"], ["control", "arm = 0"]] %}
{% macro pair() %}stratum_id * {{ arms | length }} + contrast{% endmacro %}

{% filter step("points") %}
SELECT 1 AS point_id
{% endfilter %}

-- Without covariates the weights only rescale each arm, which would move the ratio from the ordinary one. So they go.
{% filter rows("paired_rows") %}
SELECT *{{ " REPLACE (base_weight AS w)" if is_ordinary }}, {{ "0e0" if is_ordinary else "w" }} AS phi FROM {{ by_contrast("on_curves") }}
{% endfilter %}

{% filter sums("risk_sets") %}
SELECT cell_id, time, tied, events_treated, events_control
    {%- for side, _ in sides %},
    sum(leaving_{{ side }}) OVER (PARTITION BY cell_id ORDER BY time DESC ROWS UNBOUNDED PRECEDING) AS at_risk_{{ side }}
    {%- endfor %}

FROM (
    SELECT {{ pair() }} AS cell_id, value AS time, CAST(sum(event) AS BIGINT) AS tied
        {%- for side, test in sides %},
        sum(CASE WHEN {{ test }} THEN w * event ELSE 0 END) AS events_{{ side }}, sum(CASE WHEN {{ test }} THEN w ELSE 0 END) AS leaving_{{ side }}
        {%- endfor %}

    FROM paired_rows
    GROUP BY ALL
)
{% endfilter %}

-- An event says nothing of the ratio once the other arm has no row at risk.
{% filter rows("tied_terms") %}
SELECT cell_id, time, events_treated / tied AS weight_treated, events_control / tied AS weight_control,
    weight_treated + weight_control AS weight, CAST(k AS DOUBLE) / tied AS gone,
    at_risk_treated - gone * events_treated AS risk_treated, at_risk_control - gone * events_control AS risk_control,
    ln(risk_treated / risk_control) AS log_odds
FROM (SELECT *, unnest(range(tied)) AS k FROM risk_sets WHERE least(at_risk_treated, at_risk_control) > 0)
{% endfilter %}

-- Pooling the terms whose log odds agree to 2^-14 moves beta by less than 1e-9, and leaves the solver few rows.
{% filter sums("pooled_terms") %}
SELECT cell_id, sum(weight_treated) AS treated_events, sum(weight_control) AS control_events,
    sum(weight * log_odds) / sum(weight) AS mean_log_odds
FROM tied_terms GROUP BY cell_id, floor(log_odds * 16384)
{% endfilter %}

-- Newton's steps, shortened from x to ln(1 + x), with which a sum of logistic curves is never overshot.
{% filter sums("log_ratios") %}
WITH RECURSIVE newton AS (
    SELECT cell_id, 0 AS iteration, 0e0 AS beta, 1e0 AS step
    FROM pooled_terms GROUP BY cell_id HAVING least(sum(treated_events), sum(control_events)) > 0
    UNION ALL
    SELECT cell_id, iteration + 1, beta + sign(step) * ln(1 + abs(step)), step
    FROM (
        SELECT cell_id, iteration, beta, sum(treated_events * q - control_events * p) / sum((treated_events + control_events) * p * q) AS step
        FROM (
            SELECT *, 1 / (1 + exp(-beta - mean_log_odds)) AS p, 1 / (1 + exp(beta + mean_log_odds)) AS q
            FROM newton JOIN pooled_terms USING (cell_id) WHERE abs(step) > 1e-7 AND iteration < 1000
        )
        GROUP BY cell_id, iteration, beta
    )
)
SELECT cell_id, beta FROM newton WHERE abs(step) <= 1e-7
{% endfilter %}

-- A row's score residual is event x jump, less the hazard that it has met (Therneau and Grambsch 2000).
{% filter sums("event_scores") %}
SELECT cell_id, time, sum(weight * p * (1 - p)) AS information
    {%- for side, _ in sides %},
    sum(weight * p * (1 - p) / risk_{{ side }}) AS hazard_{{ side }},
    avg({{ "1 - p" if loop.first else "p" }}) + sum(gone * weight * p * (1 - p) / risk_{{ side }}) AS jump_{{ side }}
    {%- endfor %}

FROM (SELECT *, 1 / (1 + exp(-beta - log_odds)) AS p FROM tied_terms JOIN log_ratios USING (cell_id))
GROUP BY ALL
{% endfilter %}

{% filter sums("residuals") %}
SELECT cell_id, time, information IS NOT NULL AS is_compared
    {%- for side, _ in sides %},
    coalesce(jump_{{ side }}, 0) AS jump_{{ side }},
    sum(coalesce(hazard_{{ side }}, 0)) OVER (PARTITION BY cell_id ORDER BY time ASC ROWS UNBOUNDED PRECEDING) AS met_{{ side }}
    {%- endfor %}

FROM risk_sets LEFT JOIN event_scores USING (cell_id, time)
{% endfilter %}

{% filter rows("influence") %}
SELECT paired_rows.* REPLACE (2 * cell_id + sign(arm) AS curve_id), phi AS phi_weight, 1 AS piece, is_compared,
    CASE arm WHEN 0 THEN event * jump_control - met_control ELSE event * jump_treated - met_treated END AS a
FROM paired_rows JOIN residuals ON cell_id = {{ pair() }} AND time = value
{% endfilter %}

{% filter sums("cuts") %}
SELECT paired.* EXCLUDE (contrast) REPLACE (2 * cell_id + sign(estimate_arm) AS curve_id), 1 AS point_id, cell_id, 1 AS piece,
    sign(estimate_arm) * beta AS estimate, 1 / information AS times_a, 0e0 AS beyond
FROM {{ by_contrast("curves") }} AS paired
JOIN (SELECT cell_id, sum(information) AS information FROM event_scores GROUP BY ALL) ON cell_id = {{ pair() }}
JOIN log_ratios USING (cell_id)
{% endfilter %}
