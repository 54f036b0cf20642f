"""A fit's access to a DuckDB table."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from duckipw.compile.templates import Step, as_query
from duckipw.engines.base import Columns, Result
from duckipw.engines.duckdb import alterations
from duckipw.engines.duckdb.arrow import as_array, save_table
from duckipw.engines.duckdb.catalog import DATABASE_DIGITS, TableName, side_table
from duckipw.engines.duckdb.connections import column_types
from duckipw.quoting import identifier, literal, where_clause
from duckipw.spec.dialect import Dialect
from duckipw.spec.model import Model

BATCH_ROWS = 16_384


class DuckDialect:
    hash_may_change = True
    writes_rows = True

    def __init__(self, has_row_id: bool | None = None) -> None:
        self.has_row_id = has_row_id  # None for a table, which has one unless a column hides it

    def row_id(self, columns: Sequence[str]) -> str | None:
        has_row_id = "rowid" not in map(str.lower, columns) if self.has_row_id is None else self.has_row_id
        return "rowid" if has_row_id else None

    def level_index(self, value: str, levels: Sequence[str]) -> str:
        if any("\0" in level for level in levels) or not levels:  # not to be had in an ENUM
            return f"(list_position(CAST({literal(list(levels))} AS VARCHAR[]), {value}) - 1)"
        return f"CAST(enum_code(TRY_CAST({value} AS ENUM({', '.join(map(literal, levels))}))) AS INTEGER)"


class DuckEngine:
    distributed = False

    def __init__(self, con: duckdb.DuckDBPyConnection, name: TableName, other_token: str | None = None) -> None:
        """`other_token` is that of any fit in the same database."""
        self.con, self.name, self.table = con, name, name.sql
        fresh = secrets.token_hex(DATABASE_DIGITS)
        self.token = (other_token or fresh)[:DATABASE_DIGITS] + fresh[DATABASE_DIGITS:]
        self.dialect: Dialect = DuckDialect(False if name.is_view else None)
        self.where: str | None = None
        self.alterations = alterations.Alterations()  # put off until the first write, so that a refusal changes nothing
        self.has_written = False  # to anything but new side tables

    def restrict(self, where: str) -> None:
        """Read and write only the rows that meet this condition."""
        self.table, self.where = f"({self.selected(where)})", where
        self.dialect = DuckDialect(self._has_row_id())

    def selected(self, where: str | None) -> str:
        """A subquery has no rowid unless it is listed."""
        return f"SELECT *{', rowid AS rowid' * self._has_row_id()} FROM {self.name.sql}{where_clause(where)}"

    def _has_row_id(self) -> bool:
        return bool(self.dialect.row_id(list(self.columns(f"FROM {self.name.sql}"))))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.con.execute(sql).fetchall()

    def columns(self, sql: str) -> dict[str, str]:
        return column_types(self.con, sql)

    def map_batches(
        self, sql: str, work: Callable[[Iterator[pa.RecordBatch]], Iterator[Result]], by_group: bool = False
    ) -> list[Result]:
        with self.con.sql(sql + (" ORDER BY group_id ASC" if by_group else "")).to_arrow_reader(BATCH_ROWS) as reader:
            return list(work(iter(reader)))

    def side(self, name: str, token: str | None = None) -> str:
        return f"{identifier(self.name.catalog)}.{side_table(token or self.token, name)}"

    def save_query(self, name: str, sql: str) -> None:
        self.rows(f"CREATE OR REPLACE TABLE {self.side(name)} AS {sql}")

    def save_steps(self, name: str, steps: list[Step]) -> None:
        self.save_query(name, as_query(steps))

    def save_columns(self, name: str, columns: Columns) -> None:
        save_table(self.con, self.side(name), pa.table({key: as_array(values) for key, values in columns.items()}))

    def alter_table(self) -> None:
        self.has_written = True
        if self.alterations.added or self.alterations.dropped:
            alterations.apply(self.con, self.name, self.alterations)
            self.alterations = alterations.Alterations()

    def write(self, values: Mapping[str, str], joined: str | None = None, on: str | None = None) -> None:
        if not values:
            return
        self.alter_table()
        # Not ALTER ... USING: a crash after it leaves a log that DuckDB cannot replay.
        assignments = ", ".join(f"{identifier(name)} = {value}" for name, value in values.items())
        chosen = where_clause(" AND ".join(f"({test}\n)" for test in (on, self.where) if test))
        self.rows(f"UPDATE {self.name.sql} SET {assignments}{f' FROM {joined}' if joined else ''}{chosen}")

    def settle(self, model: Model) -> Model:
        self.alter_table()
        if self.where and model.owned_stems:
            blank = ", ".join(f"{model.read(stem)} = NULL" for stem in model.owned_stems)
            self.rows(f"UPDATE {self.name.sql} SET {blank}{where_clause(self.where)} IS NOT TRUE")
        return model
