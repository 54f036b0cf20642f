-- Each arm's estimate beside the control's, at each point of a curve, with the reasons that all such estimates share.
-- A cell without estimates, such as a group that failed, still has its rows.
-- Reads points, cut_totals, variances and verdicts. Gives compared: the point's and the verdict's columns, and
--   one, other   the treated arm's and the control's row of cut_totals
--   effect, effect_error, z, and curve_reasons, curve_status and curve_message
{% from "parts.sql" import same %}
{% from "inference/scales.sql" import error_on %}
{% from "inference/student.sql" import multiplier %}

{% filter step("paired") %}
SELECT verdicts.*, points.*, outcome_names.outcome_id, outcome_names.outcome, se_method, replicates, one, other, one.cell_id,
    variance_treated, variance_control, covariance, carrying_units, failed_replicates,
    one.estimate - other.estimate AS effect, {{ error_on("difference") }} AS effect_error,
    {{ multiplier() }},
    carrying_units < {{ MIN_CARRYING_UNITS }} AS few_carry_curve,
    failed_replicates > {{ MAX_FAILED_REPLICATE_SHARE }} * replicates AS curve_replicates_failed,
    -- The fit has no model of a curve from which to estimate its bias, so the score test decides.
    missed IS NOT NULL AS curve_misfit,
    -- A learner's shrinkage leaves a bias as large as the error (Chernozhukov and others 2018), which that test misses.
    {{ learned | lower }} AS learned_curve,
    (curve_misfit OR prior_status = 'imbalanced') AND NOT {{ (auto or learned) | lower }} AS curve_advice
FROM verdicts JOIN outcome_names USING (sample_id) CROSS JOIN critical CROSS JOIN points
LEFT JOIN (
    cut_totals AS one
    JOIN cut_totals AS other ON other.cell_id = one.cell_id AND other.estimate_arm = 0
    JOIN variances ON variances.cell_id = one.cell_id AND variances.contrast = one.estimate_arm
) ON one.point_id = points.point_id AND one.outcome_id = outcome_names.outcome_id AND one.estimate_arm = verdicts.contrast
    AND {{ same("one", "verdicts", ["population", "cell_group"]) }}
{% endfilter %}

{% filter sums("compared") %}
SELECT *, {{ judgement("curve", ["prior_reasons", "prior_status", "prior_message"], "curve_",
    remedy=sentence("add_terms", segments="CASE WHEN segmented THEN ', and the segment column in by' END"), units="'clusters'" if clustered else "'rows'") }}
FROM paired
{% endfilter %}
