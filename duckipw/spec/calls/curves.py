"""The macros that compare the arms' whole distributions: of a time to an event, or of an outcome."""

from duckipw.spec.calls.effects import CELLS, INTERVAL
from duckipw.spec.declarations import Argument, Macro

ARGUMENTS = {
    "duration": Argument(None, "a numeric column: the time from treatment to the event, or to the end of follow-up"),
    "event": Argument(None, "a column: 1 where the event happened, 0 where the row was censored"),
    "times": Argument(None, "when to compare the arms; default: round steps over the follow-up", is_list=True),
    "quantiles": Argument(None, "shares between 0 and 1; default: 0.1, 0.25, 0.5, 0.75, 0.9", is_list=True),
}

_SHARED = ("estimand", *INTERVAL, *CELLS)

MACROS = {
    "survival": Macro(
        "survival",
        "The effect on survival, and on the mean time without the event.",
        ("duration", "event", "times", *_SHARED),
    ),
    "hazard_ratio": Macro("hazard_ratio", "The marginal hazard ratio.", ("duration", "event", *_SHARED)),
    "quantiles": Macro(
        "quantiles",
        "The effect on the median and other quantiles.",
        ("outcome", "quantiles", "missing_outcome", *_SHARED),
    ),
}

_ESTIMATE = "estimate std_error ci_low ci_high p_value status"
_ROWS = "n_treated n_control n_excluded ess_treated ess_control max_abs_smd se_method message treated control reasons"
COLUMNS = {
    "survival": f"estimand measure time mean_treated mean_control {_ESTIMATE} std_error_treated std_error_control "
    f"n_events_treated n_events_control n_survivors_treated n_survivors_control {_ROWS}",
    "hazard_ratio": f"estimand {_ESTIMATE} n_events_treated n_events_control {_ROWS}",
    "quantiles": f"estimand outcome quantile quantile_treated quantile_control {_ESTIMATE} {_ROWS}",
}
