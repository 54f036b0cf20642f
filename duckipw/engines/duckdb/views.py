"""A view of our own, which names rows that cannot keep a fit themselves: a query, a file or another database's."""

import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import duckdb

from duckipw import credentials
from duckipw.engines.duckdb import sources
from duckipw.engines.duckdb.catalog import VIEW_MARK, TableName, current_database, find_table, require_table
from duckipw.engines.duckdb.registry import Registry, StoredFit
from duckipw.errors import InputError
from duckipw.quoting import identifier, literal


def is_ours(con: duckdb.DuckDBPyConnection, table: TableName) -> bool:
    """One that the user has replaced has lost our comment."""
    if not table.is_view:
        return False
    listed = f"FROM (SELECT *, view_name AS table_name FROM duckdb_views()) WHERE {table.condition}"
    return con.execute(f"SELECT comment {listed}").fetchall() == [(VIEW_MARK,)]


def create(con: duckdb.DuckDBPyConnection, view: TableName, source: str) -> None:
    rows = sources.query(con, sources.located(con, source), view)
    # A view looks in its own database first, so it goes on working when the file is renamed.
    rows = rows if sources.is_file(con, source) else rows.replace(f" FROM {identifier(view.catalog)}.", " FROM ")
    con.execute(f"CREATE OR REPLACE VIEW {view.sql} AS {rows}")
    con.execute(f"COMMENT ON VIEW {view.sql} IS {literal(VIEW_MARK)}")


def check_storable(source: str) -> None:
    if credentials.is_withheld(source):
        raise InputError(
            f"A view of {source!r} would store its credentials. ATTACH the database or CREATE SECRET, and name the "
            "rows without them; or pass into alone, to copy the rows."
        )


def follows(con: duckdb.DuckDBPyConnection, fit: StoredFit, source: str) -> bool:
    """Whether the fit is on a view that was made of this source."""
    with suppress(InputError):
        return bool(fit.record.get("view") == origin(con, source, fit.table))
    return bool(fit.record.get("view") and fit.record["source"] == source)  # its database is not attached


def origin(con: duckdb.DuckDBPyConnection, source: str, view: TableName) -> str:
    return sources.located(con, source).removeprefix(f"{identifier(view.catalog)}.")


def fits_of(con: duckdb.DuckDBPyConnection, source: str) -> list[StoredFit]:
    """Those that were given this source and no name for its view, and so go by either."""
    fits = Registry(con, current_database(con)).read("""contains(model, '"view": "')""")
    return [fit for fit in fits if not fit.record["request"]["into"] and follows(con, fit, source)]


def place_for(con: duckdb.DuckDBPyConnection, source: str) -> TableName:
    """The source's view so far, or else a free name that recalls the source."""
    for fit in fits_of(con, source):
        if not (found := find_table(con, fit.table.sql)) or is_ours(con, found):
            return found or fit.table
    catalog, stem = current_database(con), _stem(con, source)
    digest = sha256(sources.located(con, source).encode()).hexdigest()[:8]
    taken = {table.lower() for table, *_ in Registry(con, catalog).names()}
    is_free = stem and stem.lower() not in taken and not find_table(con, stem)
    place = TableName(catalog, "main", stem if is_free else f"{stem or 'query'}_{digest}")
    return find_table(con, place.sql) or place


def _stem(con: duckdb.DuckDBPyConnection, source: str) -> str:
    """sends for lake/sends.parquet or lake/sends/*.parquet, and pg_sends for pg.public.sends."""
    if sources.is_query(source):
        return ""
    if sources.is_file(con, source):
        return file_stem(next(iter(re.findall(r"'([^']*)'", source)), source))
    table = require_table(con, source)
    return re.sub(r"\W+", "_", f"{table.catalog}_{table.name}")


def file_stem(path: str) -> str:
    fixed = path if Path(path).is_file() else re.split(r"[*?\[]", path)[0]
    parts = [part for part in Path(fixed).parts if "=" not in part] or [""]
    return re.sub(r"\W+", "_", parts[-1].partition(".")[0]).strip("_")
