"""`publish`: results as plain tables in a file or a PostgreSQL schema of their own, which dashboards can hold open."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from duckipw import inventory
from duckipw.credentials import redacted
from duckipw.engines.duckdb.connections import transaction
from duckipw.engines.duckdb.results import DuckFit
from duckipw.errors import InputError
from duckipw.jobs import freshness
from duckipw.publishing.destinations import rebuilt
from duckipw.publishing.gathering import Rows, gather
from duckipw.publishing.schema import FORMAT_VERSION, TABLES, of_age
from duckipw.quoting import literal, path_literal
from duckipw.results import Fit
from duckipw.version import RELEASE

__all__ = ["Publication", "publish"]

POSTGRES = re.compile(r"postgres(ql)?://|\s*(host|hostaddr|port|dbname|user|password|service|sslmode)\s*=")
SCHEMA = "duckipw"
Insert = Callable[[str, list[dict[str, Any]]], None]


@dataclass(frozen=True)
class Publication:
    path: Path | str  # for PostgreSQL, the schema and the database in words
    run_id: int
    published_at: datetime
    rows: dict[str, int]  # added to each table

    def __str__(self) -> str:
        added = ", ".join(f"{name} {count:,}" for name, count in self.rows.items())
        return f"Published run {self.run_id} to {self.path} (rows: {added})."


def publish(
    database: Any,
    to: str | os.PathLike[str],
    table: str | None = None,
    *,
    name: str | None = None,
    keep: int | None = None,
    note: str | None = None,
    schema: str | None = None,
    estimand: str | None = None,
    **arguments: Any,
) -> Publication:
    """Add the fits' effects, balance and diagnostics to a separate file or to PostgreSQL, as one new run.

    Args:
        database: a path, which is opened read-only; a DuckDB connection, a SparkSession or a Fit.
        to: a DuckDB file; or, if it ends in / or .parquet or is a folder, a folder of Parquet files; or a
            PostgreSQL connection string.
        table, name: which fits to publish; default: all.
        keep: how many runs of each fit to keep; default: all.
        note: text to store with the run, such as a commit or a job's id.
        schema: in PostgreSQL, the schema for the tables; default: duckipw.
        estimand: publish only this one; default: those of ipw_effects, and the fit's own.
        arguments: those of the effect macros, such as outcome, segment or missing_outcome.
    """
    if keep is not None and not (isinstance(keep, int) and keep >= 1):
        raise InputError(f"keep must be a whole number of runs, 1 or more; got {keep!r}.")
    path, parquet = (None, False) if isinstance(to, str) and POSTGRES.match(to) else _destination(to)
    if schema is not None and (path or not (isinstance(schema, str) and 0 < len(schema.encode()) < 64)):
        raise InputError(f"schema is for publishing to PostgreSQL, and is a name of 1 to 63 bytes; got {schema!r}.")
    given = {key: value for key, value in arguments.items() if value is not None}
    with inventory.chosen_fits(database, table, name) as fits:
        rows = _gather_all(fits, path, estimand, given)
    with _in_file(path, parquet) if path else _in_postgres(str(to), schema or SCHEMA) as (con, insert, place):
        ((run_id,),) = con.execute("SELECT coalesce(max(run_id), 0) + 1 FROM runs").fetchall()
        now = datetime.now(UTC)
        run = {"run_id": run_id, "published_at": now.replace(tzinfo=None)}
        about = {"note": note, "duckipw_version": RELEASE, "format_version": FORMAT_VERSION}
        for target, added in ({"runs": [about]} | rows).items():
            insert(target, [row | run for row in added])
        if keep:
            _forget(con, keep)
    return Publication(place, run_id, now, {target: len(added) for target, added in rows.items()})


@contextmanager
def _in_file(path: Path, parquet: bool) -> Iterator[tuple[Any, Insert, Path | str]]:
    with rebuilt(path, parquet) as (con, scratch):
        yield con, partial(_insert, con, scratch=scratch), path


@contextmanager
def _in_postgres(address: str, schema: str) -> Iterator[tuple[Any, Insert, Path | str]]:
    from duckipw.publishing import postgres

    with postgres.opened(address, schema) as con:
        yield con, partial(postgres.insert, con), f"the schema {schema} of the PostgreSQL database {con.info.dbname}"


def _destination(to: Any) -> tuple[Path, bool]:
    """The real path, and whether it is for Parquet."""
    if not (isinstance(to, str | os.PathLike) and os.fspath(to)) or "://" in str(to):
        raise InputError(
            f"to must be the path of a local file or folder, or postgresql://...; got {redacted(repr(to))}."
        )
    path = Path(to).expanduser().resolve()
    if not (path.name and path.parent.is_dir()):
        raise InputError(f"There is no folder {str(path.parent)!r} to publish {path.name!r} in. Create it first.")
    return path, path.is_dir() or os.fspath(to).lower().endswith(("/", os.sep, ".parquet"))


def _gather_all(fits: Sequence[Fit], path: Path | None, estimand: str | None, arguments: dict[str, Any]) -> Rows:
    con = fits[0].connection() if isinstance(fits[0], DuckFit) else None
    for (opened,) in con.execute("SELECT path FROM duckdb_databases()").fetchall() if con else []:
        if opened and Path(opened).resolve() == path:
            raise InputError(f"{path} is the database being read, or is attached to it. Publish to a separate file.")
    rows: Rows = {}
    with transaction(con) if con else nullcontext():  # one snapshot for every table
        for fit in fits:
            try:
                if problem := freshness.problem(fit):
                    raise problem.error
                gathered = gather(fit, estimand, arguments)
            except InputError as error:
                raise InputError(f"{inventory.label(fit.table, fit.name)}: {error}") from error
            for row in gathered["fits"]:
                row["release"] = inventory.stored(fit).record.get("release")
            for target, added in gathered.items():
                rows.setdefault(target, []).extend(added)
    return rows


def _insert(con: duckdb.DuckDBPyConnection, table: str, rows: list[dict[str, Any]], scratch: Path) -> None:
    """By way of JSON, which keeps every digit: executemany is slow, and Arrow would import pandas."""
    if not rows:
        return
    columns, file = TABLES[table], scratch / f"{table}.jsonl"
    with file.open("w") as lines:
        lines.writelines(json.dumps({name: row.get(name) for name in columns}, default=str) + "\n" for row in rows)
    types = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns.items())
    con.execute(
        f"INSERT INTO {table} BY NAME FROM read_json({path_literal(file)}, columns = {{{types}}}, "
        "format = 'newline_delimited', hive_partitioning = false)"
    )


def _forget(con: Any, keep: int) -> None:
    for table in [*(name for name in TABLES if name not in ("runs", "fits")), "fits"]:
        con.execute(f"DELETE FROM {table} WHERE {of_age(f'>= {keep:d}')}")
    con.execute("DELETE FROM runs WHERE run_id NOT IN (SELECT run_id FROM fits)")
