"""The effect macros, and those that check a fit."""

from duckipw import limits
from duckipw.spec.declarations import Argument, Macro

ARGUMENTS = {
    "outcome": Argument(None, "a column or a list of columns; default: the fit's", is_list=True, names_columns=True),
    "baseline": Argument(
        None, "each outcome's value before the treatment; default: the fit's", is_list=True, names_columns=True
    ),
    "estimand": Argument(
        None, "whom the effect is for; default: the fit's, else ATT", ("att", "ate", "atu", "ato", "atm")
    ),
    "se": Argument(None, "how the standard error is found", ("sandwich", "bootstrap", "fixed")),
    "level": Argument(0.95, "confidence level"),
    "replicates": Argument(1000, "bootstrap replicates", whole_range=(2, limits.MAX_REPLICATES)),
    "seed": Argument(0, "bootstrap seed", whole_range=(-(2**63), 2**63 - 1)),
    "scale": Argument("difference", "how the two means are compared", ("difference", "ratio", "odds_ratio")),
    "segment": Argument(
        None, "a column, or several: one result for each of their values", is_list=True, names_columns=True
    ),
    "segment_bins": Argument(
        None,
        "cut the last segment column into this many bins of about equal size",
        whole_range=(2, limits.MAX_SEGMENTS),
    ),
    "segment_cuts": Argument(None, "cut the last segment column at these numbers", is_list=True),
    "cap_outcome": Argument(None, "cap the outcome at this quantile of its values other than 0, such as 0.99"),
    "control": Argument(None, "with three arms or more, the one to compare the others with; default: the fit's"),
    "per": Argument(None, "a denominator column: the effect on sum(outcome) / sum(per)", names_columns=True),
    "missing_outcome": Argument(None, "what a NULL outcome means", ("zero", "drop", "weight")),
    "estimator": Argument(None, "aipw is doubly robust, and needs an outcome_model", ("ipw", "aipw")),
    "across_groups": Argument(False, "pool the groups of a fit made with by", ("true", "false")),
    "denominator": Argument("pooled", "the standard deviation in an SMD", ("pooled", "average", "treated", "control")),
    "ks": Argument(False, "add weighted Kolmogorov-Smirnov distances", ("true", "false")),
    "covariates": Argument(
        None, "columns to compare instead of the model's, such as those left out", is_list=True, names_columns=True
    ),
    "gamma": Argument(None, "factors by which a hidden confounder may move the odds of treatment", is_list=True),
    "top": Argument(10, "rows to list", whole_range=(1, 1_000_000)),
    "bins": Argument(20, "bins of the score, or of the ranking", whole_range=(1, limits.MAX_BINS)),
    "fit": Argument(None, "the name of a second fit on the table"),
}


CELLS = ("segment", "segment_bins", "segment_cuts", "across_groups", "fit")
OUTCOMES = ("outcome", "baseline", "per", "missing_outcome", "estimator")
COMPARED = (*OUTCOMES, "cap_outcome", "control")
INTERVAL = ("se", "level", "replicates", "seed")
EFFECT = (*COMPARED, *INTERVAL, "scale", *CELLS)
DRAWS = (*COMPARED, "estimand", "replicates", "seed", "scale", *CELLS)
AUDIT = ("estimand", "outcome", "baseline", "missing_outcome", "control", *CELLS)

MACROS = {
    "att": Macro("effect", "The effect on those who were treated.", EFFECT, "att"),
    "ate": Macro("effect", "The effect on everyone.", EFFECT, "ate"),
    "atu": Macro("effect", "The effect on those who were not treated.", EFFECT, "atu"),
    "ato": Macro("effect", "The effect where both arms are well represented.", EFFECT, "ato"),
    "atm": Macro("effect", "The effect on those whom 1:1 matching would keep.", EFFECT, "atm"),
    "effects": Macro("effect", "ATT, ATE and ATU together; for a balancing fit, its own estimand.", EFFECT, "main"),
    "means": Macro("means", "Each arm's weighted mean.", (*COMPARED, "estimand", *INTERVAL, *CELLS)),
    "bootstrap": Macro("bootstrap", "The effect in each bootstrap replicate.", DRAWS),
    "heterogeneity": Macro("heterogeneity", "A test of whether the effect differs between segments.", DRAWS),
    "placebo": Macro("placebo", "The effect on an outcome from before the treatment.", (*EFFECT, "estimand")),
    "sensitivity": Macro(
        "sensitivity",
        "How strong a hidden confounder would have to be.",
        (*AUDIT, "cap_outcome", "estimator", *INTERVAL, "gamma"),
    ),
    "influence": Macro("influence", "The rows that move the estimate most.", (*COMPARED, "estimand", "top", "fit")),
    "balance": Macro(
        "balance",
        "Each covariate in both arms, before and after weighting.",
        (*AUDIT, "denominator", "ks", "covariates"),
    ),
    "diagnostics": Macro("diagnostics", "Checks on the scores, the weights and the balance.", AUDIT),
    "weights": Macro("weights", "The table's rows with ipw_weight.", ("estimand", "fit")),
    "model": Macro("model", "The model's coefficients, and why any term was dropped.", ("fit",)),
    "calibration": Macro(
        "calibration", "Mean score against the share treated, by score bin.", ("bins", "control", *CELLS)
    ),
    "overlap": Macro("overlap", "Rows and weight in each arm, by score bin.", ("estimand", "bins", "control", *CELLS)),
}


EFFECT_COLUMNS = (
    "estimand outcome estimate std_error ci_low ci_high p_value status mean_treated mean_control naive_difference "
    "lift lift_ci_low lift_ci_high total total_ci_low total_ci_high n_treated n_control n_excluded ess_treated "
    "ess_control max_abs_smd se_method message treated control p_adjusted reasons bias"
)
# What each plan's result can hold after its by and segment columns.
COLUMNS = {
    "effect": EFFECT_COLUMNS,
    "placebo": f"{EFFECT_COLUMNS} passed",
    "means": "estimand outcome arm is_treated mean std_error ci_low ci_high n ess population status se_method "
    "message reasons",
    "bootstrap": "replicate estimate estimand outcome treated control",
    "heterogeneity": "estimand outcome statistic p_value n_segments n_segments_left_out n_segments_not_ok "
    "treated control",
    "sensitivity": "estimand outcome gamma bound_low bound_high estimate e_value e_value_ci gamma_to_vanish status "
    "treated control",
    "balance": "covariate level smd_before smd_after mean_treated_before mean_control_before mean_treated_after "
    "mean_control_after difference_before difference_after variance_ratio_before variance_ratio_after denominator "
    "denominator_value ks_before ks_after smd_of_square_after balanced estimand outcome treated control",
    "diagnostics": "metric value threshold status estimand outcome treated control",
    "model": "term covariate level coefficient std_error note model arm",
    "calibration": "bin score_low score_high n n_treated mean_score share_treated treated control",
    "overlap": "bin score_low score_high n_treated n_control weight_treated weight_control treated control",
}
