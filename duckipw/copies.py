"""`into`: a table of our own that holds the source's rows, for a source that cannot take a column."""

import re
from pathlib import Path

import duckdb

from duckipw import ownership
from duckipw.catalog import TableName, candidate_places, find_table, require_table
from duckipw.errors import InputError, listing
from duckipw.quoting import identifier, literal
from duckipw.registry import Registry, StoredFit

DATA_FILE = re.compile(r"'?(.*\.(parquet|csv|tsv|jsonl|ndjson|xlsx)(\.gz)?)'?", re.IGNORECASE | re.DOTALL)
TABLE_FUNCTION = re.compile(r"\s*(read_\w+|\w+_scan)\s*\(.*\)\s*", re.IGNORECASE | re.DOTALL)


def is_file(con: duckdb.DuckDBPyConnection, source: str) -> bool:
    if TABLE_FUNCTION.fullmatch(source):
        return True
    return bool(DATA_FILE.fullmatch(source)) and (
        source.count(".") > 2 or ".." in source or source[0] == "." or not find_table(con, source)
    )


def destination(con: duckdb.DuckDBPyConnection, into: str) -> TableName:
    places = [place for place in candidate_places(con, into) if place.catalog != "temp"]
    found = find_table(con, into)
    if found and (found.is_view or found.catalog == "temp"):
        raise InputError(f"into={into!r} names a view or a temporary table. Choose a new name.")
    if not found and not places:
        raise InputError(f"into={into!r} names a schema or database that does not exist. Create it first.")
    return found or places[0]


def source_query(con: duckdb.DuckDBPyConnection, source: str, target: TableName) -> str:
    """The source's rows, without the columns of any fit made on it."""
    if not is_file(con, source):
        table = require_table(con, source)
        if table == target:
            raise InputError("into names the source table itself. Leave it out, or choose a new name.")
        fitted = [
            c for fit in Registry(con, table.catalog).fits_on(table) for c in ownership.owned_columns(con, table, fit)
        ]
        return f"SELECT * {f'EXCLUDE ({_names(fitted)})' if fitted else ''} FROM {table.sql}"
    if not (named := DATA_FILE.fullmatch(source)):
        return f"SELECT * FROM {source}"
    if named[2].lower() != "parquet":
        raise InputError(
            f"{named[1]!r} is not a Parquet file. Load it with duckipw.files.load_file and fit that table, or run "
            "duckipw analyze."
        )
    # A path that exists is read as it is, even if it looks like a pattern.
    path = re.sub(r"[*?[]", r"[\g<0>]", named[1]) if Path(named[1]).is_file() else named[1]
    return f"SELECT * FROM read_parquet({literal(path)})"


def foreign_columns(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit | None) -> list[str] | None:
    """The columns that others added to our copy; None if the table is not our copy at all."""
    owned = ownership.owned_columns(con, table, fit)
    if fit is None or not fit.record["copied"] or (fit.record["columns"] and not owned):
        return None
    return [name for name in ownership.column_comments(con, table) if name not in [*fit.record["copied"], *owned]]


def check_replaceable(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit | None) -> None:
    if not ownership.column_comments(con, table):
        return
    added = foreign_columns(con, table, fit)
    if added is None:
        raise InputError(
            f"The table {table.name!r} exists, and this fit did not create it. Choose another name for into."
        )
    if added:
        raise InputError(
            f"Rebuilding {table.name!r} would lose the columns {listing(added)}, which were added to it. Drop "
            "them, choose another name for into, or fit that table directly."
        )


def _names(columns: list[str]) -> str:
    return ", ".join(map(identifier, columns))
