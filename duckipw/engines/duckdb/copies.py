"""`into`: a table of our own that holds the source's rows, for a source that cannot take a column."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from duckipw.engines.base import Progress
from duckipw.engines.duckdb import ownership
from duckipw.engines.duckdb.catalog import (
    COLUMN_MARK,
    COPY_MARK,
    TableName,
    candidate_places,
    find_table,
    require_table,
)
from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.engines.duckdb.registry import Registry, StoredFit
from duckipw.errors import InputError, listing
from duckipw.fitting import stages
from duckipw.quoting import identifier, literal
from duckipw.spec.request import Request

DATA_FILE = re.compile(r"'?(.*\.(parquet|csv|tsv|jsonl|ndjson|xlsx)(\.gz)?)'?", re.IGNORECASE | re.DOTALL)
TABLE_FUNCTION = re.compile(r"\s*(read_\w+|\w+_scan)\s*\(.*\)\s*", re.IGNORECASE | re.DOTALL)


def is_file(con: duckdb.DuckDBPyConnection, source: str) -> bool:
    """sales.csv is a file unless the schema sales has a table csv."""
    if TABLE_FUNCTION.fullmatch(source):
        return len(con.extract_statements(f"FROM {source}")) == 1
    try:
        return bool(DATA_FILE.fullmatch(source)) and not find_table(con, source)
    except InputError:  # no table could be named so
        return True


def destination(con: duckdb.DuckDBPyConnection, into: str) -> TableName:
    places = [place for place in candidate_places(con, into) if place.catalog != "temp"]
    found = find_table(con, into)
    if found and (found.is_view or found.catalog == "temp"):
        raise InputError(f"into={into!r} names a view or a temporary table. Choose a new name.")
    if not found and not places:
        raise InputError(f"into={into!r} names a schema or database that does not exist. Create it first.")
    return found or places[0]


def copy_rows(engine: DuckEngine, source: str, request: Request, earlier: StoredFit | None, progress: Progress) -> None:
    """Make the engine's table, or make it again if an earlier fit made it."""
    con, table = engine.con, engine.name
    rows = source_query(con, source, table)
    exists = bool(ownership.column_comments(con, table))
    if exists:
        _check_replaceable(con, table, earlier)
    # Checked on the source, so that a bad request costs no copy and harms no earlier one.
    engine.table = f"({rows})"
    stages.check(engine, request)
    engine.table, engine.has_written = table.sql, exists
    progress("Copying the rows", 0, 0)
    con.execute(f"CREATE OR REPLACE TABLE {table.sql} AS {rows}")
    con.execute(f"COMMENT ON TABLE {table.sql} IS {literal(COPY_MARK)}")


def copied_columns(
    con: duckdb.DuckDBPyConnection, table: TableName, earlier: StoredFit | None, fresh: bool
) -> list[str]:
    """The columns that came from the source; none if the table is not our copy."""
    if fresh:
        return list(ownership.column_comments(con, table))
    return earlier.record["copied"] if earlier and _is_copy(con, table, earlier) else []


def is_disposable(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit, ours: Sequence[str]) -> bool:
    """Whether the table is this fit's copy, with no column added to it but `ours`."""
    return _is_copy(con, table, fit) and not _added_columns(con, table, fit, ours)


def _is_copy(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit) -> bool:
    """A table that the user has made under the same name since has neither of our comments."""
    if table.is_view or not fit.record["copied"]:
        return False
    comments = con.execute(f"SELECT comment FROM duckdb_tables() WHERE {table.condition}").fetchall()
    return (COPY_MARK,) in comments or any(
        comment == COLUMN_MARK and name in fit.record["columns"]
        for name, comment in ownership.column_comments(con, table).items()
    )


def _added_columns(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit, ours: Sequence[str]) -> list[str]:
    return [name for name in ownership.column_comments(con, table) if name not in [*fit.record["copied"], *ours]]


def _check_replaceable(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit | None) -> None:
    if fit is None or not _is_copy(con, table, fit):
        raise InputError(
            f"The table {table.name!r} exists, and this fit did not create it. Drop it, or choose another name "
            "for into."
        )
    if added := _added_columns(con, table, fit, ownership.owned_columns(con, table, fit)):
        raise InputError(
            f"Rebuilding {table.name!r} would lose the columns {listing(added)}, which were added to it. Drop "
            "them, choose another name for into, or fit that table directly."
        )


def source_query(con: duckdb.DuckDBPyConnection, source: str, target: TableName) -> str:
    """The source's rows, without the columns of any fit made on it."""
    if not is_file(con, source):
        table = require_table(con, source)
        if table == target:
            raise InputError("into names the source table itself. Leave it out, or choose a new name.")
        fits = Registry(con, table.catalog).fits_on(table)
        fitted = ", ".join(identifier(name) for fit in fits for name in ownership.owned_columns(con, table, fit))
        return f"SELECT * {f'EXCLUDE ({fitted})' if fitted else ''} FROM {table.sql}"
    if not (named := DATA_FILE.fullmatch(source)):
        return f"SELECT * FROM {source}"
    if named[2].lower() != "parquet":
        raise InputError(
            f"{named[1]!r} is not a Parquet file. Load it with duckipw.files.load_file and fit that table, or run "
            "duckipw analyze."
        )
    # A path that exists is read as it is, even if it looks like a pattern.
    path = glob.escape(named[1]) if Path(named[1]).is_file() else named[1]
    return f"SELECT * FROM read_parquet({literal(path)})"
