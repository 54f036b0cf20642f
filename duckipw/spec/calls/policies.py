"""The macros that say whom to treat."""

from duckipw.spec.calls.decisions import MEASURED
from duckipw.spec.declarations import Argument, Macro

ARGUMENTS = {
    "rule_sql": Argument(None, "code: a SQL condition that says whom to treat, or a list of them", is_list=True),
    "rank_sql": Argument(None, "code: a SQL expression; rows with the highest values are treated first"),
}

MACROS = {
    "policy": Macro(
        "policy",
        "What a targeting rule would earn for each row, over treating nobody, everybody and today's rows.",
        ("rule_sql", "cost", "margin", *MEASURED),
        defaults={"estimand": "ate"},
    ),
    "uplift": Macro(
        "uplift",
        "The gain curve of a ranking: what treating its top share would earn for each row, over treating nobody.",
        ("rank_sql", "bins", "cost", "margin", *MEASURED),
        defaults={"estimand": "ate", "bins": 10},
    ),
}

_GAIN = "share_treated estimate std_error ci_low ci_high p_value status"
_REST = (
    "total total_ci_low total_ci_high cost n_treated n_control n_excluded ess_treated ess_control max_abs_smd "
    "se_method message treated control reasons bias"
)
_AGAINST = " ".join(
    f"vs_{other}{end}"
    for other in ("everybody", "today")
    for end in ("", "_std_error", "_ci_low", "_ci_high", "_status", "_message", "_reasons")
)
COLUMNS = {
    "policy": f"estimand outcome rule {_GAIN} {_AGAINST} {_REST}",
    "uplift": f"estimand outcome bin cutoff {_GAIN} {_REST}",
}
