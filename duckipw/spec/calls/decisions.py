"""The macros that turn an effect into a decision."""

from duckipw.spec.calls.effects import CELLS, INTERVAL
from duckipw.spec.declarations import Argument, Macro

ARGUMENTS = {
    "cost": Argument(None, "what treating one row costs: a number or a column", names_columns=True),
    "margin": Argument(1.0, "the profit on one unit of the outcome"),
}

MEASURED = ("outcome", "baseline", "cap_outcome", "missing_outcome", "estimator", "estimand", *INTERVAL, *CELLS)

MACROS = {
    "roi": Macro(
        "roi", "Whether the treatment paid: cost, profit, ROI and ROAS.", ("cost", "margin", "control", *MEASURED)
    ),
}

COLUMNS = {
    "roi": "estimand outcome cost profit profit_ci_low profit_ci_high roi roi_ci_low roi_ci_high roas roas_ci_low "
    "roas_ci_high status total total_ci_low total_ci_high estimate std_error ci_low ci_high p_value margin n_treated "
    "n_control n_excluded se_method message treated control reasons",
}
