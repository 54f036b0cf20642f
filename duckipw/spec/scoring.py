"""Scores that are computed and not stored: SELECTs around the table's rows, the innermost first."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

SCORED = "_ipw_scored"


@dataclass(frozen=True)
class Scoring:
    columns: str
    join: str = ""  # to each group's coefficients


def side_mark(token: str, name: str) -> str:
    """Stands for a side table, whose database may later be attached under any name."""
    return f"side_{token}_{name}"


def with_scores(rows: str, scores: Iterable[Scoring], token: str, stored: Callable[[str], str]) -> str:
    """The query `rows`, with the columns that a fit would otherwise have written."""
    for step in scores:
        rows = f"SELECT {step.columns}\nFROM (\n{rows}\n) AS {SCORED}{step.join}"
    return re.sub(side_mark(token, r"(\w+)"), lambda found: stored(found[1]), rows)
