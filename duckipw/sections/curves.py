"""Survival curves, the hazard ratio and quantile effects, where the user names their arguments."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from duckipw.sections.section import ARMS, INTERVAL, SIZES, Curve, Row, Section, is_few, values_before

SURVIVAL = {"mean_treated": "Treated", "mean_control": "Control", "estimate": "Difference", **INTERVAL, **SIZES}
QUANTILES = {"quantile_treated": "Treated", "quantile_control": "Control", "estimate": "Difference"} | INTERVAL | SIZES


def _has_durations(request: Mapping[str, Any], arguments: Mapping[str, Any]) -> bool:
    return "duration" in arguments or "event" in arguments


def _without_small_steps(rows: list[Row]) -> list[Row]:
    """A step of one or two events since the last time shown, or as few survivors, would tell when those rows left."""
    events: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])
    shown = []
    for row in rows:
        curve = row["treated"], values_before(row, "time")
        counts = [row[f"n_events_{arm}"] or 0 for arm in ARMS]
        behind = [now - before for now, before in zip(counts, events[curve], strict=True)]
        if any(is_few(count) for count in behind + [row[f"n_survivors_{arm}"] or 0 for arm in ARMS]):
            row = row | dict.fromkeys(SURVIVAL.keys() - SIZES.keys())
        else:
            events[curve] = counts
        shown.append(row)
    return shown


def _rows_in_tail(row: Row) -> float:
    sizes = [row[f"ess_{arm}"] or 0 for arm in ARMS]
    return min(row["quantile"], 1 - row["quantile"]) * min(sizes)


def _rounded(rows: list[Row]) -> list[Row]:
    """A quantile is one row's value, so it keeps only the digits that its error supports. Ties have no error."""

    def blurred(value: float | None, error: float | None) -> float | None:
        if value is None or error is None:
            return None
        return round(value, -math.floor(math.log10(error / 5))) if error else value

    figures = ("quantile_treated", "quantile_control", "estimate", "ci_low", "ci_high")
    return [row | {name: blurred(row[name], row["std_error"]) for name in figures} for row in rows]


SECTIONS = [
    Section(
        "survival",
        "Time to the event",
        "Survival is the share still without the event at each time, and rmst is the mean time spent without it until "
        "then. Censored rows are taken to have the same risk as the rows of their arm that are still followed.",
        _has_durations,
        keys={"measure": "VARCHAR", "time": "DOUBLE"},
        figures=SURVIVAL,
        curve=Curve("time", panels=("measure", "treated")),
        withhold=_without_small_steps,
    ),
    Section(
        "hazard_ratio",
        "Hazard ratio",
        "How many times as fast the event comes with the treatment, on average over the follow-up. 1 is no effect.",
        _has_durations,
        keys={},
        figures={"estimate": "Ratio", **INTERVAL, **SIZES},
        behind=lambda row: min(row[f"n_events_{arm}"] or 0 for arm in ARMS),
    ),
    Section(
        "quantiles",
        "Effects on quantiles",
        "How each quantile of the outcome moves. It compares two distributions, and does not say which rows gained.",
        lambda request, arguments: "quantiles" in arguments,
        keys={"quantile": "DOUBLE"},
        figures=QUANTILES,
        curve=Curve("quantile", joined=False),
        behind=_rows_in_tail,
        withhold=_rounded,
    ),
]
