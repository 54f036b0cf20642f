"""Find placeholders such as -999, and stray huge values: a few values that lie far from the rest of a covariate.

A model bends its slope to reach them, and then balances nothing among the other rows.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import median

from duckipw.frame.profile import Extent, Profiler
from duckipw.quoting import literal
from duckipw.spec.columns import Column
from duckipw.spec.design import Design

EPOCH = date(1970, 1, 1)
CODE = re.compile(r"-?(9+[789]|7{3,}|8{3,})|-[789]")
CODE_DATES = "0001-01-01 1753-01-01 1899-12-30 1899-12-31 1900-01-01 1970-01-01 2099-12-31 9999-01-01 9999-12-31"
CODE_DAYS = {(date.fromisoformat(day) - EPOCH).days for day in CODE_DATES.split()}

CELLS = 60  # into which the first look divides a range
MIN_EMPTY_SHARE = 0.6
MAX_VALUES = 10  # detached, at each end
TAIL_VALUES = 20  # that show how fast the tail grows
END_VALUES = MAX_VALUES + TAIL_VALUES + 1
MANY_VALUES = 10
MIN_EDGE_ROWS = 10
MIN_CODED_ROWS = 3  # in fewer, a code must lie further out
CHANCE = 1e-4  # that an honest tail jumps this far
# How many times as far from the middle as the next value a detached value lies, at least.
MIN_RATIO, MIN_RATIO_FOR_ZERO, MIN_RATIO_PAST_EDGE = 5, 50, 20
CERTAIN_RATIO = 10_000  # whatever the tail

Counts = dict[float, int]  # rows by value


@dataclass(frozen=True)
class Outlier:
    """The detached values at one end of a term."""

    term: int  # its place in the design
    covariate: str
    shown: str  # the one with the most rows, as the user would write it
    values: tuple[float, ...]  # all of them, ascending, in the units of Term.value
    cut: float  # the one nearest the rest
    edge: float  # the nearest of the rest
    is_high: bool
    rows: int
    fewest: int  # the rows of the rarest value
    condition: str  # SQL that is true in those rows, and NULL where the value is missing


def find_outliers(profiler: Profiler, design: Design) -> list[Outlier]:
    """`profiler` is the one that built the design. All rows are read only where the sample gives cause."""
    extents = profiler.continuous(design)
    found = []
    for j in _suspects(profiler, design, extents):
        value, (column, low, high) = design.terms[j].value, extents[j]
        counts = _ends(profiler, value, profiler.sampled)
        ordered = sorted(counts) or [low]
        middle = ordered[END_VALUES] if len(ordered) > 2 * END_VALUES else None
        # A sample's counts are too low, so it is judged as if every value were common.
        if profiler.is_sampled and any(_detached(dict.fromkeys([low, *ordered, high], profiler.rows), middle, column)):
            source = profiler.engine.table
            if middle is not None:  # only the tails are counted
                inner = literal(ordered[END_VALUES - 1]), literal(ordered[END_VALUES + 1])
                source += f" WHERE {value} <= {inner[0]} OR {value} >= {inner[1]}"
            counts = _ends(profiler, value, source, with_middle=middle is None)
        for is_high, values in _detached(counts, middle, column):
            cut, shown = values[0 if is_high else -1], _shown(max(values, key=counts.__getitem__), column)
            condition = f"({value}) {'>=' if is_high else '<='} {literal(cut)}"
            edge = max(x for x in counts if x < cut) if is_high else min(x for x in counts if x > cut)
            rows = [counts[each] for each in values]
            found.append(
                Outlier(j, column.name, shown, tuple(values), cut, edge, is_high, sum(rows), min(rows), condition)
            )
    return found


def _suspects(profiler: Profiler, design: Design, extents: dict[int, Extent]) -> Iterator[int]:
    """The terms that end in a usual code, or whose range is mostly empty. One bit marks each cell that has a value."""
    cells = [
        {"x": design.terms[j].value, "low": literal(low), "width": literal(high - low)}
        for j, (_, low, high) in extents.items()
    ]
    # A view may give other values at this reading. It is refused for that later.
    cell = f"CAST(floor(least(greatest(({{x}} - {{low}}) / {{width}}, 0), 1) * {CELLS}) AS INTEGER)"
    marks = profiler.aggregate(cells, [f"bit_or(CAST(1 AS BIGINT) << {cell})"], profiler.sampled)
    for (j, (column, low, high)), (bits,) in zip(extents.items(), marks, strict=True):
        gaps = sorted(map(len, f"{(bits or 0) | 1 | 1 << CELLS:b}".split("1")))
        ends_in_code = _is_code(low, column) or _is_code(high, column)
        if sum(gaps[-2:]) >= MIN_EMPTY_SHARE * CELLS or (ends_in_code and gaps[-1] >= CELLS / 5):
            yield j


def _ends(profiler: Profiler, value: str, source: str, with_middle: bool = True) -> Counts:
    """The lowest and the highest values, and the middle one."""
    is_middle = "2 * place - total IN (0, 1)" if with_middle else "false"
    found = profiler.engine.rows(
        f"""SELECT x, n FROM (
            SELECT x, n, row_number() OVER (ORDER BY x ASC) AS place, count(*) OVER () AS total
            FROM (SELECT {value} AS x, count(*) AS n FROM {source} GROUP BY 1) WHERE x IS NOT NULL
        ) WHERE place <= {END_VALUES} OR place > total - {END_VALUES} OR {is_middle}"""
    )
    return dict(found)


def _detached(counts: Counts, middle: float | None, column: Column) -> Iterator[tuple[bool, list[float]]]:
    """Each end's detached values. `middle` is None where the values are so few that `counts` has them all."""
    ordered = sorted(counts)
    start, stop = 0, len(ordered)
    for _ in range(2):  # a far value at one end can hide a nearer one at the other
        for sign in (1, -1):
            outward = ordered[start:stop][::sign]
            rows = [counts[value] for value in outward]
            taken = max(_codes(outward, rows, column), _jump(outward, rows, middle))
            start, stop = (start, stop - taken) if sign > 0 else (start + taken, stop)
    yield from ((is_high, end) for is_high, end in ((False, ordered[:start]), (True, ordered[stop:])) if end)


def _codes(outward: Sequence[float], rows: Sequence[float], column: Column) -> int:
    """How many of the last values are usual codes for 'unknown', with a gap before them."""
    taken = 0
    for k in range(1, min(MAX_VALUES, len(outward) - 2) + 1):
        if not _is_code(outward[-k], column):
            break
        rest = [value for value in outward[:-k] if not _is_code(value, column)]
        if len(rest) < 2:
            break
        gap, width = abs(outward[-k] - outward[-k - 1]), abs(rest[-1] - rest[0])
        # Among a few scattered numbers, such as the prices 19, 49 and 99, nines are nothing odd.
        is_odd = outward[-k] < 0 or column.is_temporal or len(rest) >= min(MANY_VALUES, width / 2)
        if is_odd and gap >= width * (0.5 if sum(rows[-k:]) >= MIN_CODED_ROWS else 3):
            taken = k
    return taken


def _jump(outward: Sequence[float], rows: Sequence[float], middle: float | None) -> int:
    """How many of the last values lie further out than the tail before them explains.

    In a Pareto tail, i times the log ratio of the i-th largest distance to the next is exponential, with one mean for
    every i (Hill 1975). So the heavier the tail, the larger a jump must be.
    """
    taken = 0
    for k in range(1, min(MAX_VALUES, (len(outward) - 1) // 2) + 1):
        centre = median(outward[:-k]) if middle is None else middle
        distances = [
            abs(value - centre) for value in outward[::-1] if (value - centre) * (outward[-1] - outward[0]) > 0
        ]
        if len(distances) <= k:
            break
        ratio, tail = distances[k - 1] / distances[k], distances[k : k + TAIL_VALUES + 1]
        spacings = [(k + i) * math.log(tail[i - 1] / tail[i]) for i in range(1, len(tail))]
        chance = (1 + k * math.log(ratio) / (sum(spacings) or math.inf)) ** -len(spacings)
        # Whole numbers in a row that stop at a common one, as ratings and years do, have no tail.
        has_edge = rows[-k - 1] >= MIN_EDGE_ROWS and _are_in_a_row(outward[-k - MANY_VALUES : -k])
        is_far = chance < CHANCE or ratio >= (MIN_RATIO_PAST_EDGE if has_edge else CERTAIN_RATIO)
        is_far &= ratio >= (MIN_RATIO_FOR_ZERO if outward[-k] == 0 else MIN_RATIO)  # many amounts are 0 or else large
        taken = k if is_far else taken
    return taken


def _are_in_a_row(values: Sequence[float]) -> bool:
    return all(abs(one - other) == 1 for one, other in pairwise(values))


def _is_code(value: float, column: Column) -> bool:
    if is_dated(column):
        return math.floor(value) in CODE_DAYS
    return bool(CODE.fullmatch(f"{value:.17g}"))


def is_dated(column: Column) -> bool:
    return column.type.startswith(("DATE", "TIMESTAMP"))


def _shown(value: float, column: Column) -> str:
    if is_dated(column) and (date.min - EPOCH).days <= value < (date.max - EPOCH).days + 1:
        return str(EPOCH + timedelta(days=math.floor(value)))
    return f"{value:.{7 if column.type == 'FLOAT' and not value.is_integer() else 15}g}" + " days" * column.is_temporal
