"""Refuse a table that has totals among its rows. A label such as 'Total Care' is no proof, so the sums are checked."""

import math
import re
from dataclasses import dataclass

import duckdb

from duckipw.errors import InputError
from duckipw.files.layout import SUBTOTAL, TOTAL_WORD
from duckipw.files.records import Source
from duckipw.quoting import literal

MOST_CHECKED = 20
FEWEST_TERMS = 3  # of a sum, not counting zeros
FEWEST_UNLABELLED_TERMS = 10
REMEDY = "It would be analysed as one more unit. Delete the totals and subtotals."


@dataclass(frozen=True)
class Table:
    con: duckdb.DuckDBPyConnection
    rows: str  # as SQL, with the columns c0, c1 and so on
    numbers: list[str]

    def sums_up(self, row: int, start: int, stop: float, fewest: int = FEWEST_TERMS, rounding: float = 1e-3) -> bool:
        """Whether a number in `row` is the sum or the mean of the rows between `start` and `stop`."""
        if not self.numbers or stop - start <= fewest:
            return False
        figures = ", ".join(
            f"[max({c}) FILTER (rowid = {row}), sum({c}) FILTER (rowid <> {row}), avg({c}) FILTER (rowid <> {row}), "
            f"count_if({c} <> 0 AND rowid <> {row}), max({c}) - min({c})]"
            for c in (f"CAST({name} AS DOUBLE)" for name in self.numbers)
        )
        within = f"rowid >= {min(row, start + 1)}" + (f" AND rowid < {max(row + 1, stop)}" if stop < math.inf else "")
        [found] = self.con.execute(f"SELECT {figures} FROM {self.rows} WHERE {within}").fetchall()
        return any(
            math.isclose(value, total, rel_tol=rounding) or (value % 1 and math.isclose(value, mean, rel_tol=1e-9))
            for value, total, mean, terms, spread in found
            if value and spread and terms >= fewest
        )


def refuse_totals(con: duckdb.DuckDBPyConnection, source: Source, table: str) -> None:
    types = {f"c{i}": column[1] for i, column in enumerate(con.execute(f"DESCRIBE {table}").fetchall())}
    rows = f"{table} AS file({', '.join(types)})"
    checked = Table(con, rows, [name for name, kind in types.items() if kind in ("BIGINT", "HUGEINT", "DOUBLE")])
    firsts = [f"min(rowid) FILTER ({name} IS NULL)" for name in types]
    labels = [
        f"min((rowid, {name}), {MOST_CHECKED + 1}) FILTER (regexp_matches({name}, {literal(TOTAL_WORD)}))"
        if kind == "VARCHAR"
        else "NULL"
        for name, kind in types.items()
    ]
    [found] = con.execute(f"SELECT {', '.join(firsts + labels)} FROM {rows}").fetchall()

    for column, labelled in enumerate(found[len(types) :]):
        if labelled and (label := _total_among(checked, labelled)):
            raise InputError(f"The row {label!r}{source.locate(column, label)} sums up other rows. {REMEDY}")
    # A total without a label is the first row to leave some column empty.
    for row in sorted({row for row in found[: len(types)] if row and row >= FEWEST_UNLABELLED_TERMS})[:MOST_CHECKED]:
        if checked.sums_up(row, -1, row, FEWEST_UNLABELLED_TERMS, rounding=1e-9):
            raise InputError(f"Data row {row + 1:,} sums up the rows above it. {REMEDY}")


def _total_among(table: Table, labelled: list[tuple[int, str]]) -> str | None:
    """The first label that says subtotal; or the first that sums up the rows above or below, if most of them do."""
    if certain := [label for _, label in labelled if re.search(SUBTOTAL, label)]:
        return certain[0]
    places = [-1, *(row for row, _ in labelled)]
    totals = [
        label
        for (row, label), before, after in zip(labelled[:MOST_CHECKED], places, [*places[2:], math.inf], strict=False)
        if table.sums_up(row, before, row) or table.sums_up(row, row, after)
    ]
    return totals[0] if 2 * len(totals) >= len(labelled[:MOST_CHECKED]) else None
