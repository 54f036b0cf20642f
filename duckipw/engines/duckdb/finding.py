"""Find a table's stored fits. Reading one needs none of the libraries that make one."""

from dataclasses import replace

import duckdb

from duckipw.engines.duckdb import ownership, sources, views
from duckipw.engines.duckdb.catalog import TableName, candidate_places, current_database, find_table
from duckipw.engines.duckdb.registry import Registry, StoredFit
from duckipw.errors import InputError, did_you_mean
from duckipw.quoting import name_parts

NO_FITS = "This database has no fits. Make one with duckipw fit, or check the path."


def find_fits(con: duckdb.DuckDBPyConnection, table: str) -> list[StoredFit]:
    """A table's fits, even if the table itself is gone; or those of the view that stands for a file or a query."""
    if fits := views.fits_of(con, table):
        return _fits_by_name(con, fits[0].table.sql)
    if sources.is_query(table):
        raise InputError("There is no fit on this query. ipw_fits() lists the fits.")
    return _fits_by_name(con, table)


def _fits_by_name(con: duckdb.DuckDBPyConnection, table: str) -> list[StoredFit]:
    found, catalog = find_table(con, table), current_database(con)
    parts = name_parts(table)
    in_dropped_schema = [TableName([catalog, *parts][-3], parts[-2], parts[-1])] if len(parts) > 1 else []
    for place in [found] if found else candidate_places(con, table) or in_dropped_schema:
        if fits := Registry(con, place.catalog).fits_on(place):
            return [replace(fit, table=found or fit.table) for fit in fits]
    fitted = [name for name, *_ in Registry(con, catalog).names()]
    hint = did_you_mean(table, fitted) if fitted and not found else "Make one with duckipw.fit."
    raise InputError(f"There is no fit on {table!r}. {hint}")


def chosen_fits(con: duckdb.DuckDBPyConnection, table: str | None) -> list[StoredFit]:
    """A table's fits, or all those of the current database."""
    if fits := find_fits(con, table) if table else Registry(con, current_database(con)).read():
        return fits
    raise InputError(NO_FITS)


def orphans_on(con: duckdb.DuckDBPyConnection, table: TableName) -> list[StoredFit]:
    """The fits that were made on this table before it was renamed."""
    marked = ownership.marked_columns(con, table)
    gone = [fit for fit in Registry(con, table.catalog).read() if not find_table(con, fit.table.sql)] if marked else []
    names = {fit.table for fit in gone if ownership.holds_scores_of(con, table, fit)}
    return [fit for fit in gone if fit.table in names]


def find_fit(con: duckdb.DuckDBPyConnection, table: str, name: str | None) -> StoredFit:
    fits = find_fits(con, table)
    for fit in fits:
        if fit.is_named(name):
            return fit
    names = ", ".join(repr(fit.name) if fit.name else "one without a name" for fit in fits)
    raise InputError(f"{table!r} has no fit {f'named {name!r}' if name else 'without a name'}. Its fits: {names}.")
