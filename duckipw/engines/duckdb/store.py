"""Put a fit into a DuckDB database, or take it out, each in one transaction."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from duckipw import credentials
from duckipw.engines.base import Progress
from duckipw.engines.duckdb import alterations, copies, installation, macros, ownership, sources
from duckipw.engines.duckdb.catalog import TableName, find_table, require_table
from duckipw.engines.duckdb.connections import abort_transaction, check_settings, check_writable, transaction
from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.engines.duckdb.finding import find_fit, find_fits, orphans_on
from duckipw.engines.duckdb.registry import Registry, StoredFit
from duckipw.errors import InputError
from duckipw.fitting import stages
from duckipw.quoting import folded
from duckipw.spec.model import Model
from duckipw.spec.records import model_of, record_of
from duckipw.spec.request import Request

SCRATCH_TABLES = ("slopes", "levels", "kept", "moves", "arm_sums", "cluster_counts")


def fit_table(con: duckdb.DuckDBPyConnection, source: str, request: Request, progress: Progress) -> StoredFit:
    with transaction(con):
        if request.into:
            return write_fit(con, copies.destination(con, request.into), request, progress, source)
        return write_fit(con, _own_table(con, source), request, progress)


def write_fit(
    con: duckdb.DuckDBPyConnection, table: TableName, request: Request, progress: Progress, source: str | None = None
) -> StoredFit:
    """Fit the table as it stands or, given a source, a new copy of that."""
    with transaction(con):
        check_settings(con)
        check_writable(con, table.catalog)
        public = installation.public_macros(con)
        installation.check_names_free(public, table.catalog)
        registry = Registry(con, table.catalog)
        engine = DuckEngine(con, table, min((token for *_, token in registry.names()), default=None))
        fits = registry.fits_on(table)
        earlier = next((fit for fit in fits if fit.is_named(request.name)), None)

        with _all_or_nothing(engine, registry):
            registry.create()
            if source:
                provenance = _copy_rows(engine, source, request, earlier, progress)
            else:
                provenance = copy.record() if (copy := copies.find_copy(con, table, earlier)) else copies.NO_COPY
            came_from = source or (earlier.record["source"] if earlier and request.into else table.name)
            model = stages.prepare(engine, request, table.name, progress)
            columns = _plan_columns(engine, model, earlier, [fit for fit in fits if fit is not earlier])
            reusable = _reusable(engine, model, earlier)
            model, refitted = stages.complete(engine, model, reusable, progress)
            con.execute(macros.create_dispatcher(model, table, engine.dialect))

            for name in SCRATCH_TABLES + (() if model.roles.by else ("fingerprints",)):
                con.execute(f"DROP TABLE IF EXISTS {engine.side(name)}")
            if earlier:
                registry.remove(earlier.token)
            scores = ownership.remember_values(con, table, columns, model.arms.rows)
            record = record_of(model) | provenance
            record |= {"source": credentials.safe_source(came_from), "columns": columns, "scores": scores}
            registry.add(table, model, refitted, record)
            installation.update_macros(registry, public)
        return StoredFit(table, request.name, model.token, record)


def _copy_rows(
    engine: DuckEngine, source: str, request: Request, earlier: StoredFit | None, progress: Progress
) -> dict[str, Any]:
    con, table = engine.con, engine.name
    rows = sources.query(con, source, table)
    # Checked on the source, so that a bad request costs no copy and harms no earlier one.
    engine.table = f"({rows})"
    stages.check(engine, request)
    if exists := bool(ownership.column_comments(con, table)):
        copies.check_replaceable(con, table, earlier, source)
    engine.table, engine.has_written = table.sql, exists
    progress("Copying the rows", 0, 0)
    return copies.create(con, table, source, rows)


def _own_table(con: duckdb.DuckDBPyConnection, source: str) -> TableName:
    table = None if sources.is_file(con, source) else require_table(con, source)
    if table is None or table.is_view or table.catalog == "temp":
        kind = "a file" if table is None else "a view" if table.is_view else "a temporary table"
        raise InputError(
            f"{source!r} is {kind}, which cannot keep a fit. Pass into, the name of a new table for its rows "
            "and scores."
        )
    return table


@contextmanager
def _all_or_nothing(engine: DuckEngine, registry: Registry) -> Iterator[None]:
    """Leave no half of a fit in a transaction that may be the caller's, and so may yet be committed.

    DuckDB has no savepoints. What is only new can be dropped; once something is overwritten, all must go.
    """
    con, had_registry = engine.con, registry.exists
    had_table = bool(ownership.column_comments(con, engine.name))
    try:
        yield
    except BaseException:
        if engine.has_written:
            abort_transaction(con)
        with suppress(duckdb.Error):  # the transaction is aborted
            registry.remove(engine.token)
            if not had_table:
                con.execute(f"DROP TABLE IF EXISTS {engine.name.sql}")
            if not had_registry:
                registry.drop()
        raise


def _reusable(engine: DuckEngine, model: Model, earlier: StoredFit | None) -> Model | None:
    """Kept groups are not written, so the table must still have every column of theirs."""
    if earlier is None or earlier.is_outdated or not model.roles.by:
        return None
    present = set(map(folded, ownership.column_comments(engine.con, engine.name)))
    is_whole = present.issuperset(folded(model.written(stem)) for stem in model.owned_stems)
    return model_of(earlier.record) if is_whole else None


def _plan_columns(engine: DuckEngine, model: Model, earlier: StoredFit | None, others: list[StoredFit]) -> list[str]:
    """Tell the engine which columns to add and to drop, and return those that the new fit will own."""
    con, table = engine.con, engine.name
    wanted = [model.written(stem) for stem in model.owned_stems]
    owned = ownership.owned_columns(con, table, earlier)
    ownership.check_columns(con, table, wanted, owned, others)
    left = [name for name in owned if folded(name) not in map(folded, wanted)]
    read = [column.name for column in model.roles.inputs]  # an earlier fit's column may be supplied to this one
    unused = [name for name in left if name not in read]
    engine.alterations = alterations.Alterations(wanted, unused)
    stuck = unused if alterations.obstacle(con, table, unused) else []
    return wanted + [name for name in left if name in read or name in stuck]


def drop_fits(con: duckdb.DuckDBPyConnection, table: str, name: str | None) -> None:
    with transaction(con):
        found = find_table(con, table)
        if found and not Registry(con, found.catalog).fits_on(found) and _clean_renamed(con, found, name):
            return
        every = find_fits(con, table)
        fits, place = [find_fit(con, table, name)] if name else every, every[0].table
        check_writable(con, place.catalog)
        copy = next(filter(None, (copies.find_copy(con, place, fit, fits) for fit in fits)), None)
        kept = copy and ("another fit uses it" if len(fits) < len(every) else copy.reason_not_to_delete())
        if kept:
            copies.release(con, place)
        elif copy:
            con.execute(f"DROP TABLE {place.sql}")
        remove_fits(con, place, fits)
    if kept:
        warnings.warn(f"The table {place.name!r} was kept, because {kept}. DROP TABLE removes it.", stacklevel=3)


def _clean_renamed(con: duckdb.DuckDBPyConnection, table: TableName, name: str | None) -> bool:
    """Remove what fits added to a table under an earlier name. Returns whether there was anything."""
    fits = [fit for fit in orphans_on(con, table) if not name or fit.is_named(name)]
    marked = [] if name else ownership.marked_columns(con, table)
    if not (fits or marked):
        return False
    check_writable(con, table.catalog)
    if not name:
        copies.release(con, table)
    remove_fits(con, table, fits, marked)
    return True


def remove_fits(
    con: duckdb.DuckDBPyConnection, table: TableName, fits: Sequence[StoredFit], strays: Sequence[str] = ()
) -> None:
    """The fits, their columns in the table and `strays`. The table itself stays."""
    owned = [column for fit in fits for column in ownership.owned_columns(con, table, fit)]
    if not table.is_view:
        alterations.apply(con, table, alterations.Alterations(dropped=list(dict.fromkeys([*owned, *strays]))))
    if not fits:
        return
    registry = Registry(con, table.catalog)
    for fit in fits:
        con.execute(f"DROP MACRO IF EXISTS {fit.table.dispatcher(fit.name)}")
        registry.remove(fit.token)
    installation.update_macros(registry, installation.public_macros(con))
    if not registry.names():
        registry.drop()
