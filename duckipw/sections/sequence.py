"""The regimes and the periods of a sequence of treatments."""

from collections.abc import Mapping
from typing import Any

from duckipw.sections.section import INTERVAL, Curve, Row, Section
from duckipw.spec.calls import cell_names


def _is_sequence(request: Mapping[str, Any], arguments: Mapping[str, Any]) -> bool:
    return request.get("design") == "sequence"


def _has_periods(request: Mapping[str, Any], arguments: Mapping[str, Any]) -> bool:
    """They are those of the fit's own groups."""
    return _is_sequence(request, arguments) and cell_names(request["by"], arguments) == list(request["by"])


def _answer(rows: list[Row]) -> str:
    """Of the first outcome. The row of never has the value of no effect, on whichever scale."""
    never, always = rows[:2]
    compared = f"treating in all {always['treated_periods']} periods, against in none"
    if always["ci_low"] is None:
        return f"These data cannot tell what {compared}, does to {always['outcome']}."
    size = f"{'a factor of ' * bool(never['estimate'])}{always['estimate']:,.4g}"
    size += f" ({always['ci_low']:,.4g} to {always['ci_high']:,.4g})"
    if always["ci_low"] <= never["estimate"] <= always["ci_high"]:
        return f"No clear effect on {always['outcome']} of {compared}: the estimate is {size}."
    verb = "would change" if always["status"] == "ok" else "appears to change"
    return f"{compared.capitalize()}, {verb} {always['outcome']} by {size}."


SECTIONS = [
    Section(
        "regimes",
        "Sequences of treatment",
        "The mean outcome had every unit followed one regime, and its effect against never being treated. A history "
        "such as 011 says in which periods the treatment is given, the first period first.",
        _is_sequence,
        keys={"model": "VARCHAR", "regime": "VARCHAR"},
        figures={"mean": "Mean", "estimate": "Against never", **INTERVAL}
        | dict.fromkeys(["mean_std_error", "mean_ci_low", "mean_ci_high", "treated_periods", "n_units"], "")
        | {"n_followers": "Followed by", "ess": "Effective units"},
        curve=Curve("regime", panels=("outcome",), joined=False),
        behind=lambda row: (row["n_followers"] if row["model"] == "saturated" else row["n_units"]) or 0,
        answer=_answer,
        decides=lambda row: row["regime"] == "always",  # a rare history in between says nothing against it
    ),
    Section(
        "periods",
        "Balance in each period",
        "The largest standardised difference (SMD) between a period's treated and untreated units, in all that was "
        "known by then. The weights should bring it near 0 in every period.",
        _has_periods,
        keys={"time": "VARCHAR"},
        figures={"n_units": "Units", "share_treated": "Share treated", "n_left": "Left afterwards"}
        | {"max_abs_smd_before": "Largest SMD before", "max_abs_smd": "Largest SMD after"},
    ),
]
