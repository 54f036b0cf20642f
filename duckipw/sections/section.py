"""How a macro declares its part of the report, and its published table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from duckipw.limits import MIN_VALUES

Row = dict[str, Any]
ARMS = ("treated", "control")
INTERVAL = {"ci_low": "Interval", "ci_high": "", "std_error": "", "p_value": ""}
SIZES = {"n_treated": "", "n_control": ""}


def is_few(count: float) -> bool:
    return 0 < count < MIN_VALUES


def values_before(row: Row, *names: str) -> str:
    """A key for the row's group, segment and so on: its values up to the first of these columns."""
    return repr([row[name] for name in takewhile(lambda name: name not in names, row)])


def smaller_arm(row: Row) -> float:
    return min(row["n_treated"] or 0, row["n_control"] or 0)


@dataclass(frozen=True)
class Curve:
    """`y` against `x`, within its interval. Each value of the `panels` columns has a panel."""

    x: str
    y: str = "estimate"
    panels: tuple[str, ...] = ("outcome", "treated")
    joined: bool = True  # a line in a band, or else points with bars
    reference: float | None = 0.0  # a horizontal line
    cumulative: bool = False  # starts at the origin, from which a dashed line leads to its end
    band: bool = False  # the rows also have band_low and band_high, which hold for all of them at once
    arguments: Mapping[str, Any] = field(default_factory=dict)  # whatever the user gives


@dataclass(frozen=True)
class Section:
    macro: str
    heading: str
    lead: str  # how to read it, in a sentence or two
    applies: Callable[[Mapping[str, Any], Mapping[str, Any]], bool]  # given the fit's request and the user's arguments
    keys: Mapping[str, str]  # the columns that tell its rows apart, with their SQL types
    figures: Mapping[str, str]  # its columns of numbers, with their headings; one with no heading is only published
    curve: Curve | None = None
    behind: Callable[[Row], float] = smaller_arm  # the fewest values behind a figure of the row
    unfold: Callable[[list[Row]], list[Row]] = list  # where one of the macro's rows holds several results
    withhold: Callable[[list[Row]], list[Row]] = list  # any further rule, over all the rows of one call
    # For a design that has no ipw_att: the answer in words. Such a section takes the place of the effects and audits.
    answer: Callable[[list[Row]], str] | None = None
    decides: Callable[[Row], bool] = bool  # whether the row's status counts in that answer's verdict, and in `check`
    replaces_audits: bool = False  # for a design that has ipw_att, but no audits or bounds over all its rows
