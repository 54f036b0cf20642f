"""What the table says about each covariate: a number's centre, scale and gaps; a category's levels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from duckipw import limits
from duckipw.columns import Column, nan_as_null
from duckipw.design import Term
from duckipw.engines.base import Engine
from duckipw.errors import InputError
from duckipw.quoting import literal

SAMPLE_ROWS = 100_000
IDENTIFIER_NAME = re.compile(r"(?i:(^|[_ ])(id|key|uuid))$|[a-z]I[Dd]$")
# x is a covariate and d its distance from its mean.
SHAPE = ["min({x})", "max({x})", "avg({d} * {d})", "avg({x})", "avg(abs({d}))", "avg({d} * {d} * ({d} * {d}))"]


@dataclass(frozen=True)
class Number:
    term: Term
    has_missing: bool


class Profiler:
    def __init__(self, engine: Engine, rows: int, row_id: str | None) -> None:
        self.engine, self.rows = engine, rows
        # Whole blocks of rows, spread over the table, so that the scan can skip the rest.
        step = rows // SAMPLE_ROWS
        self.sampled = f" WHERE {row_id} // 2048 % {step} = 0" if row_id and step > 1 else ""

    def numbers(self, terms: Sequence[Term]) -> list[Number]:
        """Centre, scale and gaps, in a fixed number of scans.

        Only what must be exact is read from all rows; a centre or a spread merely conditions the sums.
        """
        first = self._aggregate(terms, ["count({x})", "avg({x})"])
        unclean = [j for j, (_, mean) in enumerate(first) if mean is not None and not math.isfinite(mean)]
        terms = [replace(t, value=nan_as_null(t.value)) if j in unclean else t for j, t in enumerate(terms)]
        again = self._aggregate([terms[j] for j in unclean], ["count({x})", "avg({x})", "count_if(isinf({x}))"])
        for j, (count, mean, infinite) in zip(unclean, again, strict=True):
            if infinite or not math.isfinite(mean or 0):
                raise InputError(
                    f"The covariate {terms[j].covariate!r} is infinite in {infinite:,} rows. Correct them, or "
                    "set them to NULL to treat them as missing."
                )
            first[j] = (count, mean)

        terms = [replace(term, centre=mean or 0.0) for term, (_, mean) in zip(terms, first, strict=True)]
        shapes = self._aggregate(terms, SHAPE, self.sampled)
        # A sample can miss the rare values of a flag, or of a column that is nearly one.
        doubtful = [j for j, shape in enumerate(shapes) if _two_valued(terms[j].centre, *shape[:4])]
        rechecked = [terms[j] for j in doubtful if self.sampled]
        for j, (low, high, square) in zip(doubtful, self._aggregate(rechecked, SHAPE[:3]), strict=False):
            shapes[j] = (low, high, square, terms[j].centre, *shapes[j][4:])
        return [
            Number(_shaped(term, *shape), count < self.rows)
            for term, shape, (count, _) in zip(terms, shapes, first, strict=True)
        ]

    def quantiles(self, value: str, count: int) -> list[float]:
        shares = literal([k / count for k in range(count + 1)])
        ((found,),) = self.engine.rows(
            f"SELECT quantile_cont({value}, {shares}) FROM {self.engine.table}{self.sampled}"
        )
        return sorted(set(found or []))

    def levels(self, name: str, value: str) -> tuple[str | None, ...]:
        """In byte order, with the missing level last."""
        found = self.engine.rows(
            f"""SELECT level, count(*) OVER () FROM (SELECT DISTINCT {value} AS level FROM {self.engine.table})
            LIMIT {limits.MAX_LEVELS + 1}"""
        )
        count = found[0][1]
        if count > max(self.rows / 2, 20):
            raise InputError(
                f"The covariate {name!r} has {count:,} different values in {self.rows:,} rows, like an "
                "identifier. Leave it out, or, if it holds numbers as text, cast it."
            )
        if count > limits.MAX_LEVELS:
            raise InputError(
                f"The covariate {name!r} has {count:,} levels, past the limit of {limits.MAX_LEVELS:,}. "
                "Pool the rare ones, or use a coarser column."
            )
        return tuple(sorted((level for level, _ in found), key=lambda level: (level is None, level)))

    def refuse_identifiers(self, columns: Sequence[Column]) -> None:
        """Whole numbers that all differ and either count the rows or are named like a key."""
        candidates = [column for column in columns if column.is_integer and column.reads == (column.name,)]
        candidates = [column for column in candidates if not column.sql.startswith("(") and self.rows >= 50]
        terms = [Term(column.name, value=column.sql) for column in candidates]
        distinct = self._aggregate(terms, ["approx_count_distinct({x}) > count(*) / 2"], self.sampled)
        for term, (mostly_distinct,) in zip(terms, distinct, strict=True):
            if not mostly_distinct:
                continue
            ((count, low, high),) = self._aggregate([term], ["count(DISTINCT {x})", "min({x})", "max({x})"])
            if count == self.rows == high - low + 1 or (
                count > 0.9 * self.rows and IDENTIFIER_NAME.search(term.covariate)
            ):
                raise InputError(
                    f"The covariate {term.covariate!r} has {count:,} different values in {self.rows:,} rows, "
                    f"like an identifier. Leave it out, or, if it is a quantity, write it as {term.value} * 1.0."
                )

    def _aggregate(self, terms: Sequence[Term], patterns: Sequence[str], where: str = "") -> list[tuple]:
        if not terms:
            return []
        sums = [p.format(x=t.value, d=f"({t.value} - {literal(t.centre)})") for t in terms for p in patterns]
        (row,) = self.engine.rows(f"SELECT {', '.join(sums)} FROM {self.engine.table}{where}")
        return [row[start : start + len(patterns)] for start in range(0, len(row), len(patterns))]


def _two_valued(centre: float, low: float | None, high: float, square: float, mean: float) -> bool:
    """Only a variable with at most two values has the largest variance that its mean and range allow."""
    if low is None or low == high:
        return True
    widest = (mean - low) * (high - mean)
    return 0 < widest * (1 - 1e-9) <= square - (mean - centre) * (mean - centre) < math.inf


def _shaped(
    term: Term, low: float | None, high: float, square: float, mean: float, deviation: float, fourth: float
) -> Term:
    if low is None or low == high:
        return replace(term, kind="binary", centre=low or 0.0, high=0.0)
    # Powers of two scale exactly, and a rounded centre does not depend on the order of summation.
    spread = 2.0 ** round(math.log2(deviation or high - low))
    factor = 1.0 if 1e-20 < spread < 1e20 else 1 / spread
    if _two_valued(term.centre, low, high, square, mean):
        width = (high - low) * factor
        return replace(term, kind="binary", centre=low, factor=factor, spread=width, high=width)
    kurtosis = round(max(fourth / square / square, 1.5), 3) if fourth and square and factor == 1 else 3.0
    centre = round(term.centre / spread * 16) * spread / 16
    return replace(term, centre=centre, factor=factor, spread=spread * factor, kurtosis=kurtosis)
