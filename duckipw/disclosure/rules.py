"""What is withheld from each kind of result."""

from collections.abc import Iterable, Iterator
from decimal import ROUND_DOWN, ROUND_UP, Context
from typing import Any

from duckipw.disclosure.counting import Comparison
from duckipw.limits import MIN_VALUES
from duckipw.sections.section import ARMS, Row, Section, is_few, smaller_arm


def is_enough(count: Any) -> Any:
    """Takes a number or an array."""
    return count >= MIN_VALUES


def effect(row: Row) -> Row:
    """An arm that small has no estimate either."""
    return row if is_enough(smaller_arm(row)) else row | {"naive_difference": None}


def further(section: Section, rows: list[Row]) -> list[Row]:
    """A section's rows. Counts stay."""
    blank = dict.fromkeys(name for name in section.figures if not name.startswith("n_"))
    return section.withhold([row if is_enough(section.behind(row)) else row | blank for row in section.unfold(rows)])


def withhold_beside_total(cells: list[Row], sums: tuple[str, ...]) -> None:
    """One comparison's groups or segments. Their total, less those shown, must not leave a few rows' difference."""
    withheld = [row for row in cells if not is_enough(smaller_arm(row))]
    shown = [row for row in cells if row[sums[0]] is not None]
    if shown and any(is_few(sum(row[f"n_{arm}"] for row in withheld)) for arm in ARMS):
        min(shown, key=smaller_arm).update(dict.fromkeys(sums))


def check(row: Row, comparison: Comparison) -> Row:
    metric, value = row["metric"], row["value"]
    if value is None or metric.startswith("n_"):
        return row
    if not is_enough(min(comparison.sizes)):
        return row | {"value": None}
    if metric in ("min_score", "max_score"):  # one row's, from which the coefficients lead back to its covariates
        return row | {"value": _outwards(value, upwards=metric == "max_score")}
    return row


def _outwards(score: float, upwards: bool) -> float:
    """A bound on the score, with one digit of its distance from 0 or from 1."""
    if score > 0.5:
        return round(1 - _outwards(1 - score, not upwards), 15)
    return float(Context(1, ROUND_UP if upwards else ROUND_DOWN).create_decimal(repr(score)))


def balance(comparisons: Iterable[Comparison]) -> Iterator[Row]:
    """One contrast in one cell, for each outcome. Outcomes differ in the rows that they drop for being missing."""
    shown: list[set[int]] = [set(), set()]
    for comparison in comparisons:
        sizes = comparison.sizes
        if not is_enough(min(sizes)):
            continue
        is_near = any(is_few(abs(size - other)) for size, seen in zip(sizes, shown, strict=True) for other in seen)
        for size, seen in zip(sizes, shown, strict=True):
            seen.update([] if is_near else [size])
        for term in comparison.terms():
            if is_enough(term.holders):
                # The other arm's mean goes too, as with the SMD it would give this one's.
                yield _without_figures(term.row) if is_near or any(map(is_few, term.behind)) else term.row


def _without_figures(row: Row) -> Row:
    first = list(row).index("covariate")  # the group's columns come before it
    return {name: None if k > first and isinstance(v, float) else v for k, (name, v) in enumerate(row.items())}
