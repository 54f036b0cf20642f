"""Runs kept in a schema of a PostgreSQL database. A run is one transaction, which readers neither block nor see."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from duckipw import credentials
from duckipw.errors import InputError, StorageError
from duckipw.publishing.destinations import LOCK_SECONDS, check_version
from duckipw.publishing.schema import RUN, TABLES, VIEWS
from duckipw.quoting import identifier

Connection = psycopg.Connection[tuple[Any, ...]]


@contextmanager
def opened(address: str, schema: str) -> Iterator[Connection]:
    """In a transaction that is committed on success, with the tables ready and other publishers waiting."""
    try:
        with psycopg.connect(address, client_encoding="utf8", prepare_threshold=None) as con:
            con.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")  # to see the run that we wait for
            con.execute(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
            con.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"duckipw publish {schema}"])
            # IF NOT EXISTS would need the right to create schemas even where this one exists.
            if not con.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [schema]).fetchall():
                con.execute(f"CREATE SCHEMA {identifier(schema)}")
            con.execute(f"SET LOCAL search_path = {identifier(schema)}")
            _create_tables(con, schema)
            yield con
    except psycopg.Error as error:
        cause = " ".join(credentials.without(str(error), [address]).split())
        raise StorageError(f"Cannot publish to PostgreSQL: {cause} (A run is stored whole or not at all.)") from None


def _create_tables(con: Connection, schema: str) -> None:
    """Only what is missing, since changing a table or a view would wait for every reader."""
    present: dict[str, list[str]] = dict(
        con.execute(
            """SELECT relname::text, array_agg(attname::text ORDER BY attnum)
            FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
            WHERE nspname = %s GROUP BY relname""",
            [schema],
        ).fetchall()
    )
    for name in present.keys() & {*TABLES, *VIEWS}:
        if present[name][: len(RUN)] != list(RUN) or "format_version" not in present.get("runs", ()):
            raise InputError(
                f"The schema {schema!r} holds a {name!r} that duckipw publish did not make. Pass another schema."
            )
    if "runs" in present:
        check_version(con.execute("SELECT max(format_version) FROM runs").fetchall()[0][0], f"The schema {schema!r}")
    for name, columns in TABLES.items():
        typed = {c: f"{identifier(c)} {kind.replace('DOUBLE', 'DOUBLE PRECISION')}" for c, kind in columns.items()}
        if name not in present:
            con.execute(f"CREATE TABLE {name} ({', '.join(typed.values())})")
        for column in (column for column in columns if column not in present.get(name, columns)):
            con.execute(f"ALTER TABLE {name} ADD COLUMN {typed[column]}")
    for name in (name for name in VIEWS if name not in present):
        con.execute(f"CREATE VIEW {name} AS {VIEWS[name]}")


def insert(con: Connection, table: str, rows: list[dict[str, Any]]) -> None:
    columns = TABLES[table]
    with con.cursor().copy(f"COPY {table} ({', '.join(map(identifier, columns))}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row([row.get(name) for name in columns])
