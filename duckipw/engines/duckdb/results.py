"""The object that `fit` and `load` return for a DuckDB database."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb

from duckipw.engines.duckdb.catalog import current_database
from duckipw.engines.duckdb.connections import column_types, names_as_written, open_for_reading, records, translated
from duckipw.engines.duckdb.registry import Registry, StoredFit
from duckipw.errors import IpwError, StaleError
from duckipw.quoting import identifier, literal
from duckipw.results import Fit
from duckipw.spec import columns
from duckipw.spec.calls import ARGUMENTS, TWINS, dispatched, entries
from duckipw.spec.records import model_of

NUMERAL = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
PLAIN = re.compile(rf"\w*|{NUMERAL.pattern}")  # a name or a number, whatever the table has


class DuckFit(Fit):
    """Given a path, it holds the file open only as long as one of its relations lives."""

    def __init__(self, database: Any, stored: StoredFit) -> None:
        table = stored.table
        parts = [table.name] if table.schema == "main" else [table.schema, table.name]
        if isinstance(database, duckdb.DuckDBPyConnection):
            parts = parts if current_database(database) == table.catalog else [table.catalog, table.schema, table.name]
        plain = ".".join(part if part.isidentifier() else identifier(part) for part in parts)
        super().__init__(plain, stored.name, stored.record["request"], stored.record["arms"])
        self.database, self.stored = database, stored

    def connection(self) -> duckdb.DuckDBPyConnection:
        return (
            self.database if isinstance(self.database, duckdb.DuckDBPyConnection) else open_for_reading(self.database)
        )

    def refit_bootstrap(self, outcome: Any = None, **arguments: Any) -> duckdb.DuckDBPyRelation:
        from duckipw.engines.duckdb.resampling import refit_bootstrap

        return refit_bootstrap(self, outcome=outcome, **arguments)

    def others(self) -> list[Fit]:
        with translated():
            fits = Registry(self.connection(), self.stored.table.catalog).fits_on(self.stored.table)
        return [DuckFit(self.database, fit) for fit in fits if not fit.is_named(self.name)]

    def is_binary(self, outcome: str) -> bool:
        value = identifier(outcome) if columns.lookup(self._types(), outcome) else f"({outcome}\n)"
        other = f"SELECT 1 FROM {self.stored.table.sql} WHERE TRY_CAST({value} AS DOUBLE) NOT IN (0, 1) LIMIT 1"
        with translated():
            return not self.connection().execute(other).fetchall()

    def _checked(self, macro: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """What names no column is an expression. SQL takes those apart from names, in the argument's twin."""
        given = super()._checked(macro, arguments)
        for name in filter(given.get, TWINS):
            listed = given[name] if isinstance(given[name], list | tuple) else [given[name]]
            if code := [entry for entry in listed if self._is_code(entry, name)]:
                code = entries({name: code, TWINS[name]: given.get(TWINS[name])}, name)
                given[TWINS[name]] = code if ARGUMENTS[name].is_list else code[-1]
                if listed == code:
                    del given[name]
        return given

    def _is_code(self, entry: Any, role: str) -> bool:
        if not isinstance(entry, str) or PLAIN.fullmatch(entry) or columns.lookup(types := self._types(), entry):
            return False
        columns.columns_read(types, entry, role.removesuffix("s"))
        return True

    def _types(self) -> dict[str, str]:
        with translated():
            return column_types(self.connection(), f"FROM {self.stored.table.sql}")

    def _statement(self, macro: str, arguments: Mapping[str, Any]) -> str:
        table = self.stored.table
        return f"SELECT * FROM {identifier(table.catalog, 'main')}.{self._call(macro, table.sql, arguments)}"

    @contextmanager
    def _explained(self, arguments: Mapping[str, Any]) -> Iterator[None]:
        """As our errors; and for an unknown column, with the nearest name."""
        with translated():
            try:
                yield
            except (duckdb.BinderException, duckdb.ConversionException) as error:
                try:
                    types = self._types()
                except IpwError:  # the error has aborted the caller's transaction
                    raise error from None
                for column in [] if self.stored.is_outdated else model_of(self.stored.record).roles.inputs:
                    if (now := types.get(column.name, column.type)) != column.type and self._is_unreadable():
                        raise StaleError(
                            f"The fit on {self.table} is stale: {column.name!r} was {column.type}, and is now {now}. "
                            "Run duckipw.fit again to refit."
                        ) from error
                for role, twin in TWINS.items():
                    names = arguments.get(role, ())
                    for name in map(str, names if isinstance(names, list | tuple) else [names]):
                        if name not in entries({twin: arguments.get(twin)}, role) and not NUMERAL.fullmatch(name):
                            columns.require(types, name, role.removesuffix("s"))
                raise

    def _is_unreadable(self) -> bool:
        """Whether even a call without arguments fails."""
        try:
            self.connection().execute(self._statement("model", {})).fetchall()
        except duckdb.Error:
            return True
        return False

    def _relation(self, macro: str, arguments: Mapping[str, Any]) -> duckdb.DuckDBPyRelation:
        with self._explained(arguments):
            return self.connection().sql(self._statement(macro, arguments))

    def _rows(self, macro: str, arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
        with self._explained(arguments), names_as_written(con := self.connection()):
            return records(con, self._statement(macro, arguments))

    def _sql(self, macro: str, arguments: Mapping[str, Any]) -> str:
        table = self.stored.table
        home = literal(table.catalog.replace('"', '""'))
        with translated():
            call = f"{table.dispatcher(self.name)}({dispatched(macro, arguments)}, home := {home})"
            query = f"FROM query({call})"
            while query.startswith("FROM query("):  # the entry may pass the call on
                ((query,),) = self.connection().execute(query.replace("FROM query", "SELECT ", 1)).fetchall()
            return query
