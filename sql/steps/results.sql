-- Each contrast on the scale asked for, with its standard error by the delta method, and its final status.
{% from "parts.sql" import same_cell, on_scale %}
{% macro delta(treated, control) -%}
sqrt(greatest(0, variance_treated / pow({{ treated }}, 2) + variance_control / pow({{ control }}, 2) - 2 * covariance / ({{ treated }} * {{ control }})))
{%- endmacro %}
{% set freedom = "least(greatest(2 * carrying_units, 2), 1e6)" %}
WITH critical AS (
--if usual_level
    SELECT 1.959963984540054e0 AS z
--else
    -- A rough normal quantile, then a third-order correction from the exact tail.
    SELECT x + miss * (1 + miss * (x / 2 + miss * (2 * x * x + 1) / 6)) AS z
    FROM (
        SELECT x, ({{ normal_tail("x") }} - tail) * sqrt(2 * pi()) * exp(x * x / 2) AS miss
        FROM (
            SELECT tail, abs(t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))) AS x
            FROM (SELECT tail, sqrt(-2 * ln(tail)) AS t FROM (SELECT (1 - CAST('$level' AS DOUBLE)) / 2 AS tail))
        )
    )
--end
),
compared AS (
    SELECT question_id, verdicts.cell_group, verdicts.cell_segment, verdicts.contrast, questions.estimand, focal, outcome,
        treated, control, verdict, reasons, n_treated, n_control, n_excluded, ess_treated, ess_control, max_abs_smd,
        target_size, cell_id, mean_treated, mean_control, centre_treated, centre_control, naive_difference,
        variance_treated, variance_control, carrying_units, failed_replicates, highest,
        {% if clustered %}
        -- Student's t by Wallace's formula, on Satterthwaite's degrees of freedom: clusters are often few or uneven.
        {{ freedom }} AS freedom,
        sqrt({{ freedom }} * (exp(pow(z * (8 * {{ freedom }} + 3) / (8 * {{ freedom }} + 1), 2) / {{ freedom }}) - 1)) AS
        {% endif %}
        z,
        {{ on_scale("mean_treated", "mean_control", "difference") }} AS effect,
--if on_difference
        {{ delta("1", "1") }}
--end
--if on_ratio
        {{ delta("nullif(mean_treated, 0)", "nullif(mean_control, 0)") }}
--end
--if not on_difference and not on_ratio
        {{ delta("nullif(mean_treated * (1 - mean_treated), 0)", "nullif(mean_control * (1 - mean_control), 0)") }}
--end
        AS effect_error,
        CASE WHEN least(mean_treated, mean_control) > 0 THEN {{ delta("mean_treated", "mean_control") }} END AS log_ratio_error,
        lowest >= 0 AND least(mean_treated, mean_control) > 0 AND greatest(variance_treated * ess_treated / nullif(pow(mean_treated, 2), 0),
            variance_control * ess_control / nullif(pow(mean_control, 2), 0)) > {{ limits.SPARSE_VARIATION ** 2 }} AS sparse,
        -- An arm whose outcome never varies seems to have no error. This is the variance that it would have with the other's spread.
        CASE
            WHEN variance_treated <= 1e-24 * mean_treated * mean_treated THEN variance_control * ess_control / ess_treated
            WHEN variance_control <= 1e-24 * mean_control * mean_control THEN variance_treated * ess_treated / ess_control
        END AS borrowed_variance,
        difference,
        failed_replicates > {{ limits.MAX_FAILED_REPLICATE_SHARE }} * $replicates AS withheld
    FROM questions
    JOIN verdicts USING (weighting_id)
    LEFT JOIN (SELECT * EXCLUDE (question_id), question_id AS answered FROM errors) AS errors
        ON answered = question_id AND errors.contrast = verdicts.contrast AND {{ same_cell("errors", "verdicts") }}
    CROSS JOIN critical
),
judged AS (
    SELECT *, CASE
        WHEN verdict NOT IN ('ok', 'imbalanced', 'weak_overlap') THEN verdict
        WHEN NOT coalesce(isfinite(effect + effect_error), false) THEN 'failed'
        WHEN verdict = 'ok' AND (withheld OR fragile OR eventless) THEN 'weak_overlap'
        ELSE verdict
    END AS status
    FROM (
        SELECT *,
            carrying_units < CASE WHEN sparse THEN {{ limits.MIN_CARRYING_UNITS_SPARSE }} ELSE {{ limits.MIN_CARRYING_UNITS }} END AS fragile,
            coalesce(difference * difference <= {{ limits.MIN_EXPECTED_EVENTS }} * borrowed_variance + 1e-24 * mean_control * mean_control, false) AS eventless,
            -- A 0/1 outcome has no large values to miss.
            sparse AND highest <> 1 AND carrying_units < {{ limits.WIDEN_BELOW_CARRYING_UNITS }} AND '$scale' = 'difference' AS widened
        FROM compared
    )
)
SELECT *,
    CASE WHEN status IN ('ok', 'imbalanced', 'weak_overlap') THEN 1 END AS if_estimated,
    CASE WHEN status IN ('ok', 'imbalanced', 'weak_overlap') AND NOT withheld THEN 1 END AS if_bounded,
    CASE
        WHEN status = 'failed' AND verdict <> 'failed' THEN CASE
            WHEN mean_treated + mean_control IS NULL THEN 'The weights or the per column sum to zero in an arm, so it has no mean. Add rows, or use another column.'
            WHEN effect IS NULL THEN 'A ratio needs both means above 0, and an odds ratio below 1 too. Use scale := ''difference''.'
            ELSE 'The sums overflow. Rescale the outcome, or refit with trim.'
        END
        WHEN status NOT IN ('ok', 'imbalanced', 'weak_overlap') THEN reasons
        ELSE concat_ws(' ',
            CASE WHEN status = 'ok' THEN 'The arms overlap, and are balanced on the measured covariates.' END,
            nullif(reasons, ''),
            CASE WHEN fragile THEN concat('A few {{ "clusters" if clustered else "rows" }} carry the result (about ',
                CAST(round(carrying_units) AS INTEGER), '), so the interval is less sure than its level says. ipw_influence lists {{ "the rows that count most" if clustered else "them" }}; check them, cap the outcome, or add rows.') END,
            CASE WHEN eventless THEN 'The outcome never varies in an arm, as chance alone could have it, so std_error is too small and the interval is rough. Add rows, or pool segments.' END,
            CASE WHEN widened THEN 'The outcome is sparse, so the interval allows for large values that the rows may have missed.' END,
            CASE WHEN failed_replicates > 0 THEN concat(failed_replicates, ' of $replicates bootstrap replicates failed, for lack of rows in an arm',
                CASE WHEN withheld THEN ', so the interval is withheld. Add rows' END, '.') END)
    END AS message
FROM judged
