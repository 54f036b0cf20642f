"""The plans of the effect macros, and of those that check a fit."""

from duckipw.compile.arguments import defaults
from duckipw.compile.parts import Plan, file, model_plan, weights_plan
from duckipw.compile.stages import Stages, by_scale
from duckipw.quoting import literal

BY_OUTCOME = "outcome_id, population, contrast"
BY_POPULATION = "population, outcome_id, contrast"


def plans(stages: Stages) -> dict[str, Plan]:
    weights = [*stages.rows, *stages.weights]
    judged = [*weights, stages.audit, stages.verdicts, stages.estimator, stages.inference, *stages.judgement]
    effects, draws = [*judged, by_scale("results/effect")], [*judged, by_scale("inference/draws")]
    binned = [*weights, stages.contrast_names, file("results/score_bins")]
    influence = "record.*, ipw_weight, ipw_influence, ipw_rank, ipw_estimand, ipw_outcome, ipw_treated"
    unnamed = f"outcome = {literal(defaults(stages.model)['outcome'])}"
    needs_outcome = [(unnamed, "Name a column from before the treatment: outcome := 'a_column'.")]
    needs_segment = [("segment = ''", "Name the segments to compare: segment := 'a_column'.")]
    unbounded = "A hidden confounder would change whom the ATO and ATM are for, so they have no bounds. "
    needs_members = [("estimand IN ('ato', 'atm')", unbounded + "Ask for the ATT, ATE or ATU.")]
    return {
        "effect": Plan(effects, "effects", BY_OUTCOME),
        "placebo": Plan([*effects, file("results/placebo")], "placebos", BY_OUTCOME, refusals=needs_outcome),
        "means": Plan([*judged, file("results/means")], "arm_means", "outcome_id, population_id, is_treated, contrast"),
        "bootstrap": Plan([*draws, by_scale("results/bootstrap")], "drawn_effects", f"{BY_POPULATION}, replicate"),
        "heterogeneity": Plan(
            [*draws, file("results/heterogeneity")], "heterogeneity", BY_POPULATION, False, refusals=needs_segment
        ),
        "sensitivity": Plan(
            [*judged, file("results/sensitivity")], "sensitivity", f"{BY_POPULATION}, gamma", refusals=needs_members
        ),
        "influence": Plan(
            [*judged, file("results/influence")], "influential", f"{BY_POPULATION}, ipw_rank", False, influence
        ),
        "balance": Plan(
            [*weights, stages.audit, stages.balance], "balance", "population, sample_id, contrast, position, term"
        ),
        "diagnostics": Plan(
            [*weights, stages.audit, stages.verdicts, file("results/diagnostics")], "checks", f"{BY_POPULATION}, place"
        ),
        "weights": weights_plan([*weights, file("results/weights")]),
        "model": model_plan(stages.rows),
        "calibration": Plan(binned, "score_bins", "contrast, bin"),
        "overlap": Plan(binned, "score_bins", "contrast, bin"),
    }
