"""The macros of a sequence of treatments."""

from duckipw.spec.calls.effects import CELLS, INTERVAL
from duckipw.spec.declarations import Argument, Macro

ARGUMENTS = {
    "model": Argument(
        "saturated",
        "how the mean depends on the history: in any way, by each period's own effect, or by the number of periods",
        ("saturated", "additive", "cumulative", "cumulative_logit"),
    ),
    "regimes": Argument(None, "histories to list beside never and always, the first period first: 011", is_list=True),
    "stabilize": Argument("true", "whether a model that is not saturated takes stabilised weights", ("true", "false")),
}

MACROS = {
    "regimes": Macro(
        "regimes",
        "The mean under each sequence of treatments, and its effect against never being treated.",
        ("outcome", "model", "regimes", "stabilize", "missing_outcome", "estimand", *INTERVAL, "scale", *CELLS),
    ),
    "periods": Macro("periods", "Each period of a sequence: who is treated, who leaves, and the balance.", ("fit",)),
}

COLUMNS = {
    "regimes": "estimand outcome model regime mean estimate std_error ci_low ci_high p_value status history "
    "treated_periods mean_std_error mean_ci_low mean_ci_high n_followers n_units ess ess_never max_abs_smd se_method "
    "message treated control reasons",
    "periods": "time n_units share_treated n_left max_abs_smd_before max_abs_smd status n_treated n_control "
    "ess_treated ess_control message treated control reasons",
}
