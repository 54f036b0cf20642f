"""The macro of a roll-out."""

from duckipw.spec.calls.effects import CELLS, INTERVAL
from duckipw.spec.declarations import Argument, Macro

ARGUMENTS = {"aggregate": Argument("event_time", "what each row is for", ("event_time", "cohort", "time", "cell"))}

MACROS = {
    "event_study": Macro(
        "event_study",
        "A roll-out's effect by periods since the treatment began, by cohort or by period.",
        ("outcome", "aggregate", "missing_outcome", "estimator", "estimand", *INTERVAL, *CELLS),
    )
}

COLUMNS = {
    "event_study": "estimand outcome event_time cohort time estimate std_error ci_low ci_high p_value status band_low "
    "band_high pretrend_p_value lift lift_ci_low lift_ci_high mean_treated mean_control n_treated n_control "
    "ess_treated ess_control max_abs_smd se_method message treated control reasons"
}
