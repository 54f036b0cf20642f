"""Put a fit into a DuckDB database, or take it out, each in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from duckipw.compile import macros
from duckipw.engines.base import Progress
from duckipw.engines.duckdb import alterations, copies, installation, ownership
from duckipw.engines.duckdb.catalog import TableName, require_table
from duckipw.engines.duckdb.connections import abort_transaction, check_settings, check_writable, transaction
from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.engines.duckdb.finding import find_fit, find_fits
from duckipw.engines.duckdb.registry import FORMAT_VERSION, Registry, StoredFit
from duckipw.errors import InputError
from duckipw.fitting import reuse, stages
from duckipw.quoting import folded
from duckipw.spec.model import Model
from duckipw.spec.request import Request

SCRATCH_TABLES = ("slopes", "levels", "kept", "moves")


def fit_table(con: duckdb.DuckDBPyConnection, source: str, request: Request, progress: Progress) -> StoredFit:
    with transaction(con):
        check_settings(con)
        table = copies.destination(con, request.into) if request.into else _own_table(con, source)
        check_writable(con, table.catalog)
        public = installation.public_macros(con)
        installation.check_names_free(public, table.catalog)
        engine, registry = DuckEngine(con, table), Registry(con, table.catalog)
        fits = registry.fits_on(table)
        earlier = next((fit for fit in fits if fit.is_named(request.name)), None)

        with _all_or_nothing(engine, registry):
            registry.create()
            if request.into:
                copies.copy_rows(engine, source, request, earlier, progress)
            copied = copies.copied_columns(con, table, earlier, fresh=bool(request.into))
            model = stages.prepare(engine, request, table.name, progress)
            columns = _plan_columns(engine, model, earlier, [fit for fit in fits if fit is not earlier])
            reusable = _reusable(engine, model, earlier)
            model, refitted = stages.complete(engine, model, reusable, progress)
            engine.alter_table()

            for name in SCRATCH_TABLES:
                con.execute(f"DROP TABLE IF EXISTS {engine.side(name)}")
            if earlier:
                registry.remove(earlier.token)
            scores = ownership.remember_values(con, table, columns, model.arms.rows)
            record = reuse.record_of(model) | {"source": source, "columns": columns, "copied": copied, "scores": scores}
            registry.add(table, model, refitted, record)
            installation.update_macros(registry, public)
        return StoredFit(table, request.name, model.token, record)


def _own_table(con: duckdb.DuckDBPyConnection, source: str) -> TableName:
    table = None if copies.is_file(con, source) else require_table(con, source)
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


def _reusable(engine: DuckEngine, model: Model, earlier: StoredFit | None) -> reuse.Earlier | None:
    """Kept groups are not written, so the table must still have every column of theirs."""
    if earlier is None or earlier.format_version != FORMAT_VERSION:
        return None
    present = set(map(folded, ownership.column_comments(engine.con, engine.name)))
    is_whole = present.issuperset(folded(model.written(stem)) for stem in model.owned_stems)
    return reuse.Earlier(earlier.token, earlier.record) if is_whole else None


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
        fits = [find_fit(con, table, name)] if name else find_fits(con, table)
        place = fits[0].table
        check_writable(con, place.catalog)
        columns = [column for fit in fits for column in ownership.owned_columns(con, place, fit)]
        if any(copies.is_disposable(con, place, fit, columns) for fit in fits):
            con.execute(f"DROP TABLE {place.sql}")
        elif not place.is_view:
            alterations.apply(con, place, alterations.Alterations(dropped=columns))
        registry = Registry(con, place.catalog)
        for fit in fits:
            con.execute(f"DROP MACRO IF EXISTS {macros.router_sql(place, fit.name)}")
            registry.remove(fit.token)
        installation.update_macros(registry, installation.public_macros(con))
        if not registry.names():
            registry.drop()
