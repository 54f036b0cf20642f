"""The table _ipw.fits: one row for each fit in a database. Its layout is the stored format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import duckdb

from duckipw.engines.duckdb.catalog import SCHEMA, TableName, current_database, side_table
from duckipw.errors import StorageError
from duckipw.quoting import folded, identifier, literal

if TYPE_CHECKING:
    from duckipw.spec.model import Model

FORMAT_VERSION = 3
COLUMNS = {
    "schema_name": "VARCHAR",
    "table_name": "VARCHAR",
    "fit": "VARCHAR",
    "method": "VARCHAR",
    "estimand": "VARCHAR",
    "treatment": "VARCHAR",
    "treated": "VARCHAR[]",
    "control": "VARCHAR",
    "covariates": "VARCHAR[]",
    "outcomes": "VARCHAR[]",
    "by_columns": "VARCHAR[]",
    "score_column": "VARCHAR",
    "n_rows": "BIGINT",
    "n_groups": "BIGINT",
    "n_groups_refitted": "BIGINT",
    "fitted_at": "TIMESTAMP",  # UTC
    "format_version": "INTEGER",
    "token": "VARCHAR",
    "model": "VARCHAR",  # JSON
}


@dataclass(frozen=True)
class StoredFit:
    table: TableName
    name: str | None
    token: str
    record: Mapping[str, Any]
    format_version: int = FORMAT_VERSION

    @property
    def is_outdated(self) -> bool:
        return self.format_version < FORMAT_VERSION

    def is_named(self, name: str | None) -> bool:
        return (self.name or "").lower() == (name or "").lower()


class Registry:
    def __init__(self, con: duckdb.DuckDBPyConnection, catalog: str) -> None:
        self.con, self.catalog, self.sql = con, catalog, identifier(catalog, SCHEMA, "fits")
        place = TableName(catalog, SCHEMA, "fits")
        self.exists = bool(con.execute(f"SELECT 1 FROM duckdb_tables() WHERE {place.condition}").fetchall())
        if self.exists:
            self._check_format()

    def _check_format(self) -> None:
        if not {"format_version", "token"} <= set(map(folded, self.con.sql(f"FROM {self.sql}").columns)):
            raise StorageError(
                f"{SCHEMA}.fits is a table that duckipw did not create, and it needs that name. Rename it."
            )
        ((newest,),) = self.con.execute(f"SELECT max(format_version) FROM {self.sql}").fetchall()
        if (newest or 0) > FORMAT_VERSION:
            raise StorageError(
                f"This database holds fits of stored format {newest}, from a newer duckipw; this one reads up to "
                f"format {FORMAT_VERSION}. Upgrade duckipw."
            )

    def names(self) -> list[tuple[str, str | None, str]]:
        """Each fit's table, name and token."""
        return self.con.execute(f"SELECT table_name, fit, token FROM {self.sql}").fetchall() if self.exists else []

    def fits_on(self, table: TableName) -> list[StoredFit]:
        fits = self.read(f"lower(table_name) = lower({literal(table.name)})")
        return [fit for fit in fits if fit.table.is_named_like(table)]

    def read(self, condition: str = "true") -> list[StoredFit]:
        if not self.exists:
            return []
        rows = self.con.execute(
            f"""SELECT schema_name, table_name, fit, token, model, format_version FROM {self.sql} WHERE {condition}
            ORDER BY 1 ASC, 2 ASC, 3 ASC NULLS FIRST"""
        ).fetchall()
        return [
            StoredFit(TableName(self.catalog, schema, table), name, token, json.loads(record), version)
            for schema, table, name, token, record, version in rows
        ]

    def create(self) -> None:
        if folded(self.catalog) == SCHEMA:
            raise StorageError(f"The database is named {SCHEMA}, as duckipw's own schema is. Rename the file.")
        if not self.exists:
            self.con.execute(f"CREATE SCHEMA IF NOT EXISTS {identifier(self.catalog, SCHEMA)}")
            columns = ", ".join(f"{identifier(name)} {kind}" for name, kind in COLUMNS.items())
            self.con.execute(f"CREATE TABLE {self.sql} ({columns})")
            self.exists = True

    def add(self, table: TableName, model: "Model", refitted: int, record: Mapping[str, Any]) -> None:
        request, roles = model.request, model.roles
        values = [
            table.schema,
            table.name,
            request.name,
            "supplied" if request.score else request.described()["method"],
            model.default_estimand,
            roles.treatment.name,
            model.arms.labels[1:],
            model.arms.labels[0],
            request.covariates,
            [column.name for column in roles.outcomes],
            [column.name for column in roles.by[: len(request.by)]],
            None if model.scores or model.table_rows else model.written("score"),
            model.table_rows or model.arms.rows,
            model.groups,
            refitted,
        ]
        closing = [FORMAT_VERSION, model.token, json.dumps(record)]
        listed = [*map(literal, values), "make_timestamp(epoch_us(current_timestamp))", *map(literal, closing)]
        self.con.execute(f"INSERT INTO {self.sql} VALUES ({', '.join(listed)})")

    def remove(self, token: str) -> None:
        """A fit's row, its dispatcher, and the side tables that hold its model."""
        prefix = side_table(token, "").removeprefix(f"{SCHEMA}.")
        for (name,) in self.con.execute(
            f"SELECT table_name FROM duckdb_tables() WHERE {self._here} AND lower(table_name) ^@ {literal(prefix)}"
        ).fetchall():
            self.con.execute(f"DROP TABLE {identifier(self.catalog, SCHEMA, name)}")
        self.con.execute(f"DROP MACRO IF EXISTS {identifier(self.catalog)}.{side_table(token, 'dispatcher')}")
        self.con.execute(f"DELETE FROM {self.sql} WHERE token = {literal(token)}")

    def drop(self) -> None:
        """The table, and its schema unless the user keeps something there."""
        self.con.execute(f"DROP TABLE {self.sql}")
        self.exists = False
        kinds = ("tables", "views", "functions", "sequences", "types")
        contents = " UNION ALL ".join(f"SELECT 1 FROM duckdb_{kind}() WHERE {self._here}" for kind in kinds)
        if not self.con.execute(contents).fetchall():
            # DuckDB finds database.schema ambiguous here if a schema is named like the database.
            current = current_database(self.con)
            self.con.execute(f"DROP SCHEMA {SCHEMA if current == self.catalog else identifier(self.catalog, SCHEMA)}")

    @property
    def _here(self) -> str:
        return f"database_name = {literal(self.catalog)} AND schema_name = '{SCHEMA}'"
