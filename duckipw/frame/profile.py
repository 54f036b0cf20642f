"""What the table says about each covariate: a number's centre, scale and gaps; a category's levels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from duckipw import limits
from duckipw.engines.base import Engine, in_block_sample, numbered
from duckipw.errors import InputError
from duckipw.frame.dates import refuse_dates_as_digits, refuse_dates_as_text
from duckipw.quoting import literal
from duckipw.spec.columns import Column, nan_as_null
from duckipw.spec.design import Design, Term

SAMPLE_ROWS = 100_000
IDENTIFIER_NAME = re.compile(r"(?i:(^|[_ ])(id|key|uuid))$|[a-z]I[Dd]$")
EXTENT = ["count({x})", "min({x})", "max({x})"]


@dataclass(frozen=True)
class Number:
    term: Term
    has_missing: bool


class Extent(NamedTuple):
    column: Column
    low: float
    high: float


class Profiler:
    def __init__(
        self,
        engine: Engine,
        rows: int,
        row_id: str | None,
        frequency: Column | None = None,
        total: int = 0,
        inputs: Sequence[Column] = (),
    ) -> None:
        """`total` is the sum of the `frequency`. `inputs` are the table's columns that the fit reads."""
        self.engine, self.rows, self.frequency, self.represented = engine, rows, frequency, total or rows
        self._extents: dict[str, Extent] = {}  # by covariate
        self.is_sampled, self.sampled = rows > 2 * SAMPLE_ROWS, engine.table
        if self.is_sampled and row_id:
            self.sampled += f" WHERE {in_block_sample(row_id, SAMPLE_ROWS / rows)}"
        self._repeatable = self.sampled  # for knots, which must not depend on the order of a view's rows
        if self.is_sampled and not row_id:  # no scan can skip blocks, so the sample is drawn once
            listed = ", ".join(["_ipw_place", *(column.sql for column in inputs)])
            kept = in_block_sample("_ipw_place", SAMPLE_ROWS / rows)
            engine.save_query("sample", f"SELECT {listed} FROM {numbered(engine.table)} WHERE {kept}")
            self.sampled = engine.side("sample")

    def numbers(self, terms: Sequence[Term], columns: Sequence[Column] = ()) -> list[Number]:
        """Centre, scale and gaps, in a fixed number of scans. `columns` are the terms' own, if they have any.

        Only what must be exact is read from all rows; a centre or a spread merely conditions the sums.
        """
        # Asked of a bare column, an extent comes from the table's statistics, without a scan. A boolean's does
        # not, and would cost the others theirs.
        bare = [c.sql if c.is_number else t.value for t, c in zip(terms, columns, strict=False)]
        values = [{"x": value} for value in bare or [term.value for term in terms]]
        free = [j for j, column in enumerate(columns) if column.is_stored and column.type != "BOOLEAN"]
        found: dict[int, tuple] = {}
        for part in (free, [j for j in range(len(terms)) if j not in free]):
            found |= zip(part, self.aggregate([values[j] for j in part], EXTENT), strict=True)
        extents = [(count, float(low or 0), float(high or 0)) for _, (count, low, high) in sorted(found.items())]
        unclean = [j for j, (_, low, high) in enumerate(extents) if not math.isfinite(high - low)]
        terms = [replace(t, value=nan_as_null(t.value)) if j in unclean else t for j, t in enumerate(terms)]
        again = self.aggregate([{"x": terms[j].value} for j in unclean], [*EXTENT, "count_if(isinf({x}))"])
        for j, (count, low, high, infinite) in zip(unclean, again, strict=True):
            if infinite:
                raise InputError(
                    f"The covariate {terms[j].covariate!r} is infinite in {infinite:,} rows. Correct them, or "
                    "set them to NULL to treat them as missing."
                )
            extents[j] = (count, low or 0.0, high or 0.0)

        whole = {j for j, column in enumerate(columns) if column.is_integer or column.type == "BOOLEAN"}
        self._refuse_identifiers([(columns[j], *extents[j]) for j in whole if columns[j].is_integer])
        terms = [_two_valued(term, low, high) for term, (_, low, high) in zip(terms, extents, strict=True)]
        open_ = [j for j, (_, low, high) in enumerate(extents) if high - low > (j in whole)]
        for j, term in zip(open_, self._shapes([(terms[j], *extents[j][1:]) for j in open_]), strict=True):
            terms[j] = term
        for term, column, (_, low, high) in zip(terms, columns, extents, strict=False):
            if term.kind == "continuous":
                self._extents[term.covariate] = Extent(column, low, high)
                if column.is_stored and column.is_number:
                    refuse_dates_as_digits(self.engine, self.sampled, column, low, high)
        return [Number(term, count < self.rows) for term, (count, *_) in zip(terms, extents, strict=True)]

    def continuous(self, design: Design) -> dict[int, Extent]:
        """The terms that are a covariate itself and have three values or more, by their place in the design."""
        own = [(j, term) for j, term in enumerate(design.terms) if term.kind == "continuous" and term.level is None]
        return {j: self._extents[term.covariate] for j, term in own if term.covariate in self._extents}

    def _shapes(self, ranged: Sequence[tuple[Term, float, float]]) -> list[Term]:
        """Turn the terms that have values between their extremes into continuous ones."""
        values = [{"x": term.value, "low": literal(low), "high": literal(high)} for term, low, high in ranged]
        probes = ["count_if({x} > {low} AND {x} < {high})", "avg({x})"]
        found = self.aggregate(values, probes, self.sampled)
        # A sample can miss the rare values of a column that is nearly a flag.
        doubtful = [j for j, (between, _) in enumerate(found) if self.is_sampled and not between]
        for j, exact in zip(doubtful, self.aggregate([values[j] for j in doubtful], probes), strict=True):
            found[j] = exact
        continuous = [j for j, (between, _) in enumerate(found) if between]
        # Distances are in units of the range, so that no power overflows.
        distances = [
            f"({ranged[j][0].value} - {literal(found[j][1])}) / {literal(ranged[j][2] - ranged[j][1])} AS d_{j}"
            for j in continuous
        ]
        moments = ["avg(abs({d}))", "avg({d} * {d})", "avg({d} * {d} * ({d} * {d}))"]
        scaled = f"(SELECT {', '.join(distances)} FROM {self.sampled})"
        shapes = self.aggregate([{"d": f"d_{j}"} for j in continuous], moments, scaled)
        terms = [term for term, *_ in ranged]
        for j, (deviation, square, fourth) in zip(continuous, shapes, strict=True):
            # Powers of two scale exactly, and a rounded centre does not depend on the order of summation.
            spread = 2.0 ** round(math.log2((ranged[j][2] - ranged[j][1]) * (deviation or 1)))
            centre, factor = round(found[j][1] / spread * 4) * spread / 4, _factor(spread)
            terms[j] = replace(
                terms[j],
                kind="continuous",
                centre=centre,
                factor=factor,
                spread=spread * factor,
                reach=max(ranged[j][2] - centre, centre - ranged[j][1]) * factor,
                kurtosis=round(max(fourth / square / square, 1.5), 3) if fourth else 3.0,
                high=1.0,
            )
        return terms

    def knots(self, value: str, count: int) -> list[float]:
        """`count` + 1 evenly spaced quantiles; of the distinct values, where ties would merge some."""
        shares = literal([k / count for k in range(count + 1)])
        if self.frequency:
            return self._counted_knots(value, count, self.frequency.as_number)
        for distinct in ("", "DISTINCT"):
            values = f"SELECT {distinct} {value} AS value FROM {self._repeatable}"
            ((found,),) = self.engine.rows(f"SELECT quantile_cont(value, {shares}) FROM ({values})")
            if len(set(found or [])) > count:
                break
        return sorted(set(found or []))

    def _counted_knots(self, value: str, count: int, frequency: str) -> list[float]:
        """Those of the repeated rows."""
        found = self.engine.rows(
            f"""SELECT * FROM (SELECT {value} AS value, sum({frequency}) AS n FROM {self._repeatable} GROUP BY 1)
            WHERE value IS NOT NULL AND n > 0 ORDER BY value ASC"""
        )
        if not found:
            return []
        values, counts = np.array(found, float).T
        shares, ends = np.linspace(0, 1, count + 1), counts.cumsum()
        knots = np.interp(shares * (ends[-1] - 1), np.c_[ends - counts, ends - 1].ravel(), values.repeat(2))
        return sorted(set((knots if len(set(knots)) > count else np.quantile(values, shares)).tolist()))

    def levels(self, name: str, value: str, text: Column | None = None) -> tuple[str | None, ...]:
        """In byte order, with the missing level last. `text` is the column, if only its type makes it a category."""
        found = self.engine.rows(
            f"""SELECT decode(level), count(*) OVER ()
            FROM (SELECT DISTINCT encode({value}) AS level FROM {self.engine.table}) LIMIT {limits.MAX_LEVELS + 1}"""
        )
        count = found[0][1]
        if text:
            refuse_dates_as_text(self.engine, text, [level for level, _ in found], self.rows)
        if count > max(self.represented / 2, 20):
            raise self._identifier(name, count, "if it holds numbers as text, cast it")
        if count > limits.MAX_LEVELS:
            raise InputError(
                f"The covariate {name!r} has {count:,} levels, past the limit of {limits.MAX_LEVELS:,}. "
                "Pool the rare ones, or use a coarser column."
            )
        return tuple(sorted((level for level, _ in found), key=lambda level: (level is None, level)))

    def _refuse_identifiers(self, extents: Sequence[tuple[Column, int, float, float]]) -> None:
        """Columns of whole numbers that all differ, and either count the rows or are named like a key."""
        for column, _, low, high in extents:
            counts_rows, named = high - low + 1 == self.rows, IDENTIFIER_NAME.search(column.name)
            if self.rows >= 50 and column.is_stored and (counts_rows or named):
                ((count,),) = self.aggregate([{"x": column.sql}], ["count(DISTINCT {x})"])
                if count == self.represented or (named and count > self.represented / 2):
                    raise self._identifier(column.name, count, f"if it is a quantity, write it as {column.sql} * 1.0")

    def _identifier(self, name: str, count: int, otherwise: str) -> InputError:
        return InputError(
            f"The covariate {name!r} has {count:,} different values in {self.rows:,} rows, like an identifier. "
            f"Leave it out, or, {otherwise}."
        )

    def aggregate(self, fields: Sequence[dict[str, str]], patterns: Sequence[str], source: str = "") -> list[tuple]:
        """Each pattern, filled with each set of fields, in one scan."""
        if not fields:
            return []
        sums = [pattern.format(**filling) for filling in fields for pattern in patterns]
        (row,) = self.engine.rows(f"SELECT {', '.join(sums)} FROM {source or self.engine.table}")
        return [row[start : start + len(patterns)] for start in range(0, len(row), len(patterns))]


def _factor(spread: float) -> float:
    """Only an extreme scale is undone: its fourth power would overflow."""
    return 1.0 if 1e-20 < spread < 1e20 else 2.0 ** -round(math.log2(spread))


def _two_valued(term: Term, low: float, high: float) -> Term:
    factor = _factor(high - low or 1)
    width = (high - low) * factor
    return replace(term, kind="binary", centre=low, factor=factor, spread=width or 1.0, high=width)
