"""The macros of a dose."""

from duckipw import limits
from duckipw.spec.calls.effects import CELLS, INTERVAL
from duckipw.spec.declarations import Argument, Macro

ARGUMENTS = {
    "doses": Argument(None, "where to read the curve; default: round steps over the common doses", is_list=True),
    "degree": Argument(
        None,
        "make the curve a polynomial of this degree; default: a natural spline",
        whole_range=(1, limits.MAX_DEGREE),
    ),
}

MACROS = {
    "dose_response": Macro(
        "dose_response",
        "The mean outcome if every row had been given each dose, and the slope of that curve.",
        ("outcome", "doses", "degree", "missing_outcome", "estimand", *INTERVAL, *CELLS),
    ),
    "correlations": Macro(
        "correlations",
        "Each covariate's correlation with the dose, before and after weighting: a dose's ipw_balance.",
        ("outcome", "missing_outcome", "estimand", *CELLS),
    ),
}

COLUMNS = {
    "dose_response": "estimand outcome dose mean ci_low ci_high slope slope_ci_low slope_ci_high status std_error "
    "slope_std_error slope_p_value n n_near n_excluded ess max_abs_correlation bias se_method message reasons",
    "correlations": "covariate level correlation_before correlation_after balanced n estimand outcome",
}
