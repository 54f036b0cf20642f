"""Put a fit into a DuckDB database, or take it out: columns, side tables and macros, in one transaction."""

from contextlib import suppress
from dataclasses import replace

import duckdb

from duckipw import copies, fitting, macros, ownership, reuse
from duckipw.catalog import COLUMN_MARK, SCHEMA, TableName, candidate_places, find_table, require_table
from duckipw.connections import transaction
from duckipw.engines.base import Progress
from duckipw.engines.duck import DuckEngine
from duckipw.errors import InputError, did_you_mean
from duckipw.quoting import identifier, literal
from duckipw.registry import Registry, StoredFit
from duckipw.request import Request

SCRATCH_TABLES = ("lookup", "kept", "moves", "arm_sums")


def fit_table(con: duckdb.DuckDBPyConnection, source: str, request: Request, progress: Progress) -> StoredFit:
    with transaction(con):
        table = copies.destination(con, request.into) if request.into else _writable_table(con, source)
        registry = Registry(con, table.catalog)
        ownership.check_macros(con, table.catalog)
        engine, was_empty = DuckEngine(con, table), not registry.exists
        try:
            registry.create()
            stored = _fit(engine, registry, source, request, progress)
        except BaseException:
            # The caller's transaction, if this is one, goes on: leave nothing half made in it.
            with suppress(duckdb.Error):
                _drop_side_tables(con, table.catalog, engine.token)
                if was_empty:
                    _drop_registry(registry)
            raise
        _publish_macros(registry)
        return stored


def _fit(engine: DuckEngine, registry: Registry, source: str, request: Request, progress: Progress) -> StoredFit:
    con, table = engine.con, engine.name
    fits = registry.fits_on(table)
    earlier = next((fit for fit in fits if fit.is_named(request.name)), None)
    others = [fit for fit in fits if fit is not earlier]
    copied = earlier.record["copied"] if earlier and copies.foreign_columns(con, table, earlier) is not None else []
    if request.into:
        copies.check_replaceable(con, table, earlier)
        rows = copies.source_query(con, source, table)
        # Checked on the source, so that a bad request costs no copy and harms no earlier one.
        engine.table = f"({rows})"
        fitting.check(engine, request)
        progress("Copying the rows", 0, 0)
        con.execute(f"CREATE OR REPLACE TABLE {table.sql} AS {rows}")
        engine.table, copied = table.sql, list(ownership.column_comments(con, table))

    model = fitting.prepare(engine, request, table.name, progress)
    columns = [model.written(stem) for stem in model.owned_stems]
    owned = ownership.owned_columns(con, table, earlier)
    ownership.check_columns(con, table, columns, owned, others)
    read = [column.name for column in model.roles.inputs]
    model, refitted = fitting.complete(
        engine, model, earlier and reuse.Earlier(earlier.token, earlier.record), progress
    )

    columns += [name for name in owned if name in read]  # an earlier fit's column, now supplied to this one
    for name in owned:
        if name.lower() in map(str.lower, columns):
            con.execute(f"COMMENT ON COLUMN {table.sql}.{identifier(name)} IS {literal(COLUMN_MARK)}")
    _drop_columns(con, table, [name for name in owned if name.lower() not in map(str.lower, columns)])
    for name in SCRATCH_TABLES:
        con.execute(f"DROP TABLE IF EXISTS {engine.side(name)}")
    if earlier:
        _drop_side_tables(con, table.catalog, earlier.token)
        registry.remove(earlier.token)
    scores = ownership.remember_scores(con, table, model.written("score"), model.arms.rows)
    record = reuse.record_of(model) | {"source": source, "columns": columns, "copied": copied, "scores": scores}
    registry.add(table, model, refitted, record)
    return StoredFit(table, request.name, model.token, record)


def _writable_table(con: duckdb.DuckDBPyConnection, source: str) -> TableName:
    table = None if copies.is_file(con, source) else require_table(con, source)
    if table is None or table.is_view or table.catalog == "temp":
        kind = "a file" if table is None else "a view" if table.is_view else "a temporary table"
        raise InputError(
            f"{source!r} is {kind}, which cannot keep a fit. Pass into, the name of a new table for its rows and scores."
        )
    return table


def find_fits(con: duckdb.DuckDBPyConnection, table: str) -> list[StoredFit]:
    """A table's fits, even if the table itself is gone."""
    found = find_table(con, table)
    for place in [found] if found else candidate_places(con, table):
        if fits := Registry(con, place.catalog).fits_on(place):
            return [replace(fit, table=found or fit.table) for fit in fits]
    ((catalog,),) = con.execute("SELECT current_database()").fetchall()
    fitted = [name for name, *_ in Registry(con, catalog).names()]
    hint = did_you_mean(table, fitted) if fitted and not found else "Make one with duckipw.fit."
    raise InputError(f"There is no fit on {table!r}. {hint}")


def find_fit(con: duckdb.DuckDBPyConnection, table: str, name: str | None) -> StoredFit:
    fits = find_fits(con, table)
    for fit in fits:
        if fit.is_named(name):
            return fit
    names = ", ".join(repr(fit.name) if fit.name else "one without a name" for fit in fits)
    raise InputError(f"{table!r} has no fit {f'named {name!r}' if name else 'without a name'}. Its fits: {names}.")


def drop_fits(con: duckdb.DuckDBPyConnection, table: str, name: str | None) -> None:
    with transaction(con):
        fits = [find_fit(con, table, name)] if name else find_fits(con, table)
        place = fits[0].table
        registry = Registry(con, place.catalog)
        # A copy of ours goes last, when the other fits' columns no longer hold it back.
        for fit in sorted(fits, key=lambda fit: bool(fit.record["copied"])):
            if copies.foreign_columns(con, place, fit) == []:
                con.execute(f"DROP TABLE IF EXISTS {place.sql}")
            elif not place.is_view:
                _drop_columns(con, place, ownership.owned_columns(con, place, fit))
            with suppress(duckdb.CatalogException):  # its schema may be gone
                con.execute(f"DROP MACRO IF EXISTS {macros.router_sql(place, fit.name)}")
            _drop_side_tables(con, place.catalog, fit.token)
            registry.remove(fit.token)
        _publish_macros(registry)
        if not registry.names():
            _drop_registry(registry)


def _drop_columns(con: duckdb.DuckDBPyConnection, table: TableName, columns: list[str]) -> None:
    """DuckDB drops no column from a table with an index, so indexes are made again around it."""
    if not columns:
        return
    indexes = con.execute(f"SELECT index_name, sql, comment FROM duckdb_indexes() WHERE {table.condition}").fetchall()
    for name, *_ in indexes:
        con.execute(f"DROP INDEX {identifier(table.catalog, table.schema, name)}")
    for name in columns:
        con.execute(f"ALTER TABLE {table.sql} DROP COLUMN {identifier(name)}")
    for name, sql, comment in indexes:
        con.execute(_on_table(sql, table))
        con.execute(f"COMMENT ON INDEX {identifier(table.catalog, table.schema, name)} IS {literal(comment)}")


def _on_table(create_index: str, table: TableName) -> str:
    """The catalog prints an index without its database, or under the name that it had then."""
    import sqlglot

    tokens = sqlglot.tokenize(create_index, read="duckdb")
    start = next(token.end + 1 for token in tokens if token.token_type.name == "ON")
    rest = next(
        token.start for token in tokens if token.token_type.name in ("L_PAREN", "USING") and token.start >= start
    )
    return f"{create_index[:start]} {table.sql} {create_index[rest:]}"


def _drop_side_tables(con: duckdb.DuckDBPyConnection, catalog: str, token: str) -> None:
    found = con.execute(
        f"""SELECT table_name FROM duckdb_tables() WHERE database_name = {literal(catalog)}
        AND schema_name = '{SCHEMA}' AND starts_with(table_name, {literal(f"fit_{token}_")})"""
    ).fetchall()
    for (name,) in found:
        con.execute(f"DROP TABLE {identifier(catalog, SCHEMA, name)}")


def _drop_registry(registry: Registry) -> None:
    con, place = registry.con, f"database_name = {literal(registry.catalog)} AND schema_name = '{SCHEMA}'"
    con.execute(f"DROP TABLE {registry.sql}")
    kinds = ("tables", "views", "functions", "sequences", "types")
    if not con.execute(" UNION ALL ".join(f"SELECT 1 FROM duckdb_{kind}() WHERE {place}" for kind in kinds)).fetchall():
        con.execute(f"DROP SCHEMA {identifier(registry.catalog, SCHEMA)}")


def _publish_macros(registry: Registry) -> None:
    """Make the public macros know the database's fits, or remove them with its last fit.

    A connection whose own database has none gets temporary ones, to call on the attached database's tables.
    """
    con, fits = registry.con, registry.names()
    ((current, borrowed),) = con.execute("SELECT current_database(), getvariable('_ipw_temporary_macros')").fetchall()
    if borrowed:
        _drop_macros(con, "temp")
        con.execute("RESET VARIABLE _ipw_temporary_macros")
    if not fits:
        _drop_macros(con, registry.catalog)
        return
    con.execute(";".join(macros.create_public(registry.catalog, fits)))
    if current != registry.catalog and not ownership.our_macros(con, current) and not ownership.our_macros(con, "temp"):
        con.execute(";".join(macros.create_public("temp", fits)))
        con.execute("SET VARIABLE _ipw_temporary_macros = true")


def _drop_macros(con: duckdb.DuckDBPyConnection, catalog: str) -> None:
    for name, ours in ownership.our_macros(con, catalog).items():
        if ours:
            con.execute(f"DROP MACRO TABLE {identifier(catalog, 'main', name)}")
