"""Read a database's fits without changing it: which there are, and what to call them and their rows."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from duckipw import api
from duckipw.engines.duckdb import finding
from duckipw.engines.duckdb.connections import open_database, translated
from duckipw.engines.duckdb.results import DuckFit
from duckipw.errors import InputError, StorageError, one_of
from duckipw.results import Fit
from duckipw.spec.calls import cell_names
from duckipw.spec.estimands import ESTIMANDS


@contextmanager
def read_only(path: str | Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that lets other processes read on."""
    try:
        con = open_database(path, read_only=True)
    except StorageError:
        con = open_database(path)  # this process may have it open for writing, and cannot have both
    with translated(), con:
        yield con


@contextmanager
def chosen_fits(database: Any, table: str | None, name: str | None) -> Iterator[list[Fit]]:
    """All fits of a path, connection or SparkSession, or those on one table, or of one name; or the Fit given."""
    table = None if table is None else api.table_name(table)
    if isinstance(database, Fit):
        if table or name:
            raise InputError("A fit already says which table and name are meant. Leave them out, or pass its database.")
        if not isinstance(database, DuckFit):
            yield [database]
            return
        with chosen_fits(database.database, database.stored.table.sql, None) as fits:
            yield _named(fits, database.name)
    elif api.spark_engine(database):
        yield _narrowed(_spark_fits(database, table), name)
    elif isinstance(database, duckdb.DuckDBPyConnection):
        with translated():
            yield _narrowed(_duck_fits(database, table), name)
    else:
        with read_only(database) as con:
            yield _narrowed(_duck_fits(con, table), name)


def _duck_fits(con: duckdb.DuckDBPyConnection, table: str | None) -> list[Fit]:
    return [DuckFit(con, fit) for fit in finding.chosen_fits(con, table)]


def _spark_fits(spark: Any, table: str | None) -> list[Fit]:
    """On Spark a table has one fit, and ipw_fits() lists those of the current schema."""
    if table:
        return [api.load(spark, table)]
    listed = spark.sql("SELECT * FROM ipw_fits()").collect() if spark.catalog.functionExists("ipw_fits") else []
    return [api.load(spark, "`" + row.table_name.replace("`", "``") + "`") for row in listed]


def _narrowed(fits: list[Fit], name: str | None) -> list[Fit]:
    if not fits:
        raise InputError(finding.NO_FITS)
    return _named(fits, name) if name else fits


def _named(fits: list[Fit], name: str | None) -> list[Fit]:
    if found := [fit for fit in fits if (fit.name or "").lower() == (name or "").lower()]:
        return found
    raise InputError(f"There is no fit {f'named {name!r}' if name else 'without a name'}. ipw_fits() lists the fits.")


def stored(fit: Any) -> Any:
    """The engine's own StoredFit. Each has a `record`."""
    return fit.stored


def effect_macro(estimand: str) -> str:
    return one_of("estimand", estimand, ESTIMANDS).lower()


def label(table: str, name: str | None) -> str:
    return f"{table} [{name}]" if name else table


def group_of(row: Mapping[str, Any], fit: Fit, arguments: Mapping[str, Any]) -> dict[str, str | None]:
    """The `by` and `segment` values that a macro's row starts with, as text."""
    names = cell_names(fit.request["by"], arguments)
    return {name: _text(value) for name, value in zip(names, row.values(), strict=False)}


def group_label(group: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name} = {'NULL' if value is None else value}" for name, value in group.items())


def _text(value: Any) -> str | None:
    return None if value is None else json.dumps(value) if isinstance(value, bool) else str(value)
