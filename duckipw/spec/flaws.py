"""Signs that a table does not mean what the model takes it to mean. sql/diagnostics/flaws.sql judges their harm."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flaw:
    covariate: str  # or the identifier that is repeated


@dataclass(frozen=True)
class FarValues(Flaw):
    term: int
    shown: str
    replacement: str  # a covariate that is missing in those rows
    low: float  # the other values lie between these, in the units of Term.value
    high: float
    middle: float  # one of those, since the term's centre may be far from them all
    is_rare: bool  # whether one of them is held by too few rows to be published


@dataclass(frozen=True)
class NumericCode(Flaw):
    term: int


@dataclass(frozen=True)
class LaterCovariate(Flaw):
    is_blank: bool  # whether only treated rows vary in it; else its name is the only sign


@dataclass(frozen=True)
class RepeatedRows(Flaw):
    groups: tuple[int, ...]
