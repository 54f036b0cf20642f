"""Put a fit into a DuckDB database, or take it out, each in one transaction."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import duckdb

from duckipw import credentials
from duckipw.designs import study_design
from duckipw.engines.base import Progress
from duckipw.engines.duckdb import alterations, copies, installation, macros, ownership, sources, views
from duckipw.engines.duckdb.catalog import TableName, find_table, require_table
from duckipw.engines.duckdb.computing import ComputingEngine, suited_to_view
from duckipw.engines.duckdb.connections import (
    abort_transaction,
    can_keep_fits,
    check_writable,
    transaction,
)
from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.engines.duckdb.finding import find_fit, find_fits, orphans_on
from duckipw.engines.duckdb.registry import Registry, StoredFit
from duckipw.engines.duckdb.sided import SidedEngine
from duckipw.errors import InputError
from duckipw.fitting import stages
from duckipw.quoting import folded, where_clause
from duckipw.spec.columns import check_condition
from duckipw.spec.model import Model
from duckipw.spec.records import model_of, record_of
from duckipw.spec.request import Request

SCRATCH_TABLES = ("sample", "slopes", "levels", "kept", "moves", "arm_sums", "long_sums", "cluster_counts", "histories")

# Logged, and not a warning, which a program may have turned into an error.
ADDED = (
    "The table %r now ends in %s. A load by position (INSERT ... SELECT *, COPY FROM, UNION ALL) must name its "
    "columns or say BY NAME from now on. To leave the table as it was, fit with write_scores=False "
    "(--no-write-scores)."
)


def fit_table(con: duckdb.DuckDBPyConnection, source: str, request: Request, progress: Progress) -> StoredFit:
    with transaction(con):
        if request.into:
            return write_fit(con, copies.destination(con, request.into), request, progress, source)
        table = None if sources.is_file(con, source) else require_table(con, source)
        if table and can_keep_fits(con, table.catalog):
            return write_fit(con, table, request, progress)
        return write_fit(con, views.place_for(con, source), request, progress, source)


def write_fit(
    con: duckdb.DuckDBPyConnection, table: TableName, request: Request, progress: Progress, source: str | None = None
) -> StoredFit:
    """Fit the table as it stands or, given a source, a new copy or view of that."""
    with transaction(con):
        check_writable(con, table.catalog)
        public = installation.public_macros(con)
        installation.check_names_free(public, table.catalog)
        registry = Registry(con, table.catalog)
        found = table
        if source:
            table = replace(table, is_view=request.write_scores is False or not request.into)
        kind = _kind_of_engine(table, request)
        engine = kind(con, table, min((token for *_, token in registry.names()), default=None))
        fits = registry.fits_on(table)
        earlier = next((fit for fit in fits if fit.is_named(request.name)), None)

        with _all_or_nothing(engine, registry):
            registry.create()
            if source and table.is_view:
                provenance = _make_view(engine, found, source, request, earlier)
            elif source:
                provenance = _copy_rows(engine, found, source, request, earlier, progress)
            elif earlier and views.is_ours(con, table):
                provenance = copies.NO_COPY | {"view": earlier.record.get("view")}
            else:
                provenance = copy.record() if (copy := copies.find_copy(con, table, earlier)) else copies.NO_COPY
            came_from = source or (
                earlier.record["source"] if earlier and (request.into or provenance.get("view")) else table.name
            )
            if request.where:
                _check_where(engine, request)
                engine.restrict(request.where)
            model = stages.prepare(engine, request, table.name, progress)
            if isinstance(engine, ComputingEngine):
                model = engine.begin(model)
            elif table.is_view:
                model = suited_to_view(engine, model)
            columns = _plan_columns(engine, model, earlier, [fit for fit in fits if fit is not earlier])
            reusable = _reusable(engine, model, earlier)
            model, refitted = stages.complete(engine, model, reusable, progress)
            # A file or a table that a view of ours stands for reads the same each time.
            if table.is_view and (not provenance.get("view") or sources.is_query(provenance["view"])):
                stages.check_repeatable(engine, model)
            macros.create_dispatcher(con, model, table, engine.dialect)

            for name in SCRATCH_TABLES + (() if model.roles.by else ("fingerprints",)):
                con.execute(f"DROP TABLE IF EXISTS {engine.side(name)}")
            if earlier:
                registry.remove(earlier.token)
            scores = ownership.remember_values(con, table, columns, model.arms.rows)
            record = record_of(model) | provenance
            record |= {"source": credentials.safe_source(came_from), "columns": columns, "scores": scores}
            registry.add(table, model, refitted, record)
            installation.update_macros(registry, public)
        if columns and request.write_scores is None and not (fits or source):
            logging.getLogger("duckipw").warning(ADDED, table.name, ", ".join(columns))
        return StoredFit(table, request.name, model.token, record)


def _kind_of_engine(table: TableName, request: Request) -> type[DuckEngine]:
    if study_design(request.design).has_own_rows:
        return SidedEngine
    if not table.is_view and request.write_scores is not False:
        return DuckEngine
    remedy = (
        "Leave out write_scores, and for a view, a query, a file or another database's table pass into, for a copy."
    )
    if request.write_scores:
        raise InputError(f"write_scores=True needs a DuckDB table to write to. {remedy}")
    if argument := request.learner:
        raise InputError(
            f"{argument}={request.described()[argument]!r} has no coefficients to compute its predictions from, so "
            f"they must be written. {remedy}"
        )
    return ComputingEngine


def _check_where(engine: DuckEngine, request: Request) -> None:
    if request.where:
        check_condition(engine.columns(f"FROM {engine.table}"), request.where)
        if not engine.rows(f"SELECT 1 FROM {engine.table}{where_clause(request.where)} LIMIT 1"):
            raise InputError(f"No row meets where={request.where!r}. Check the condition.")


def _make_room(engine: DuckEngine, found: TableName, source: str, request: Request, earlier: StoredFit | None) -> None:
    """Check the request on the source, so that a bad one costs no copy and harms no earlier one."""
    con, table = engine.con, engine.name
    engine.table = f"({sources.query(con, source, found)})"
    study_design(request.design).check_columns(engine, request)
    _check_where(engine, request)
    if exists := bool(find_table(con, table.sql)):
        if not views.is_ours(con, found):
            copies.check_replaceable(con, found, earlier, source)
        if found.is_view != table.is_view:
            con.execute(f"DROP {'VIEW' if found.is_view else 'TABLE'} {table.sql}")
    engine.table, engine.has_written = table.sql, exists


def _make_view(
    engine: DuckEngine, found: TableName, source: str, request: Request, earlier: StoredFit | None
) -> dict[str, Any]:
    views.check_storable(source)
    _make_room(engine, found, source, request, earlier)
    views.create(engine.con, engine.name, source)
    return copies.NO_COPY | {"view": views.origin(engine.con, source, engine.name)}


def _copy_rows(
    engine: DuckEngine, found: TableName, source: str, request: Request, earlier: StoredFit | None, progress: Progress
) -> dict[str, Any]:
    _make_room(engine, found, source, request, earlier)
    progress("Copying the rows", 0, 0)
    return copies.create(engine.con, engine.name, source, sources.query(engine.con, source, found, request.where))


@contextmanager
def _all_or_nothing(engine: DuckEngine, registry: Registry) -> Iterator[None]:
    """Leave no half of a fit in a transaction that may be the caller's, and so may yet be committed.

    DuckDB has no savepoints. What is only new can be dropped; once something is overwritten, all must go.
    """
    con, had_registry = engine.con, registry.exists
    had_table = bool(find_table(con, engine.name.sql))
    try:
        yield
    except BaseException:
        if engine.has_written:
            abort_transaction(con)
        with suppress(duckdb.Error):  # the transaction is aborted
            registry.remove(engine.token)
            if not had_table:
                con.execute(f"DROP {'VIEW' if engine.name.is_view else 'TABLE'} IF EXISTS {engine.name.sql}")
            if not had_registry:
                registry.drop()
        raise


def _reusable(engine: DuckEngine, model: Model, earlier: StoredFit | None) -> Model | None:
    """Kept groups are not written, so the table must still have every column of theirs."""
    if earlier is None or earlier.is_outdated or not model.roles.by or model.scores or isinstance(engine, SidedEngine):
        return None
    present = set(map(folded, ownership.column_comments(engine.con, engine.name)))
    is_whole = present.issuperset(folded(model.written(stem)) for stem in model.owned_stems)
    return model_of(earlier.record) if is_whole else None


def _plan_columns(engine: DuckEngine, model: Model, earlier: StoredFit | None, others: list[StoredFit]) -> list[str]:
    """Tell the engine which columns to add and to drop, and return those that the new fit will own."""
    con, table = engine.con, engine.name
    wanted = (
        [] if model.scores or isinstance(engine, SidedEngine) else [model.written(stem) for stem in model.owned_stems]
    )
    owned = [] if table.is_view else ownership.owned_columns(con, table, earlier)
    ownership.check_columns(con, table, wanted, owned, others)
    left = [name for name in owned if folded(name) not in map(folded, wanted)]
    read = [column.name for column in model.roles.inputs]  # an earlier fit's column may be supplied to this one
    unused = [name for name in left if name not in read]
    engine.alterations = alterations.Alterations(wanted, unused)
    stuck = unused if alterations.obstacle(con, table, unused) else []
    return wanted + [name for name in left if name in read or name in stuck]


def drop_fits(con: duckdb.DuckDBPyConnection, table: str, name: str | None) -> None:
    with transaction(con):
        found = None if sources.is_file(con, table) else find_table(con, table)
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
        elif len(fits) == len(every) and views.is_ours(con, place):
            con.execute(f"DROP VIEW {place.sql}")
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
    if not table.is_view:
        owned = [column for fit in fits for column in ownership.owned_columns(con, table, fit)]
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
