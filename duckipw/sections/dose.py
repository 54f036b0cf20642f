"""A dose's curve and its balance, which lead the report of such a fit."""

from collections.abc import Mapping
from typing import Any

from duckipw.sections.section import Curve, Row, Section


def _is_dose(request: Mapping[str, Any], arguments: Mapping[str, Any]) -> bool:
    return request.get("design") == "dose"


def _answer(rows: list[Row]) -> str:
    """Of the first outcome, between the lowest and the highest dose that pass the checks, or else have an estimate."""
    known = [row for row in rows if row["mean"] is not None and row["outcome"] == rows[0]["outcome"]]
    trusted = [row for row in known if row["status"] == "ok"]
    if not (shown := trusted or known):
        return "These data cannot tell what the dose does."
    low, high = (f"{row['mean']:.4g} at a dose of {row['dose']:g}" for row in (shown[0], shown[-1]))
    said = f"Average {shown[0]['outcome']} {'would' if trusted else 'appears to'} be {low}"
    if len(shown) == 1:
        return f"{said}."
    best = max(shown, key=lambda row: row["mean"])
    peak = f" It is highest near {best['dose']:g}, at {best['mean']:.4g}." * (best not in (shown[0], shown[-1]))
    return f"{said}, and {high}.{peak}"


def _by_covariate(rows: list[Row]) -> list[Row]:
    """The level that is most correlated stands for its category. It is not named, as it may be that of a few rows."""
    strongest: dict[str, Row] = {}
    for row in rows:
        key = repr([*list(row.values())[: list(row).index("covariate") + 1], row["outcome"]])
        seen = strongest.setdefault(key, row | {"level": None, "message": None, "status": "ok"})
        for name in ("correlation_before", "correlation_after"):
            seen[name] = row[name] and max(seen[name], row[name], key=abs)
        seen["status"] = seen["status"] if row["balanced"] else "imbalanced"
    # Two decimals, because the correlation with a rare flag would give the dose of the rows that have it.
    return [row | {k: round(v, 2) + 0.0 for k, v in row.items() if k.startswith("correlation_") and v is not None}
            for row in strongest.values()]  # fmt: skip


SECTIONS = [
    Section(
        "dose_response",
        "Response to the dose",
        "The mean is the average outcome if every row had been given that dose. The slope is what one more unit adds.",
        _is_dose,
        keys={"dose": "DOUBLE"},
        figures={"mean": "Mean", "ci_low": "Interval", "ci_high": "", "std_error": ""}
        | {"slope": "Slope", "slope_ci_low": "Interval", "slope_ci_high": "", "slope_std_error": ""}
        | {"n_near": "Rows nearby", "ess": "", "max_abs_correlation": ""},
        curve=Curve("dose", "mean", panels=("outcome",), reference=None),
        behind=lambda row: row["n_near"] or 0,
        answer=_answer,
    ),
    Section(
        "correlations",
        "Balance",
        "Each covariate's correlation with the dose, which the weights should bring close to 0. A category shows that "
        "of its most correlated level.",
        _is_dose,
        keys={"covariate": "VARCHAR"},
        figures={"correlation_before": "Before weighting", "correlation_after": "After weighting"},
        behind=lambda row: row["n"],
        withhold=_by_covariate,
    ),
]
