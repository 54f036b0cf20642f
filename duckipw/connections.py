"""Opening a DuckDB database, holding a transaction on it, and turning its errors into ours."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from duckipw.errors import InputError, IpwError, StaleError, StorageError

# What DuckDB 2.0 creates by default does not open in 1.5, which many BI drivers embed.
PORTABLE_FILE = {"storage_compatibility_version": "v1.4.0"}


def create_database(path: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """A new file that DuckDB 1.4 and later can open."""
    with translated():
        return duckdb.connect(os.fspath(path), config=dict(PORTABLE_FILE))


def open_database(path: Any, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"database must be a DuckDB connection, a path or a SparkSession; got {type(path).__name__}.")
    if not Path(path).is_file():
        raise InputError(f"There is no database file at {os.fspath(path)!r}. Check the path.")
    with translated():
        return duckdb.connect(os.fspath(path), read_only=read_only)


@contextmanager
def connected(database: Any, writing: bool = True) -> Iterator[duckdb.DuckDBPyConnection]:
    """The caller's connection, left open, or one of our own to a path, closed afterwards."""
    if isinstance(database, duckdb.DuckDBPyConnection):
        with translated():
            yield database
    else:
        with translated(), open_database(database) if writing else open_for_reading(database) as con:
            yield con


def open_for_reading(path: Any) -> duckdb.DuckDBPyConnection:
    """Read-only if others are reading. Not by default: one process cannot open a file in both modes."""
    try:
        return open_database(path)
    except StorageError:
        return open_database(path, read_only=True)


@contextmanager
def transaction(con: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Join the caller's transaction, or run in one of our own."""
    # A BEGIN inside a transaction would abort it, so look first: outside one, each statement has a new id.
    first, second = (con.execute("SELECT txid_current()").fetchall() for _ in range(2))
    if first == second:
        yield
        return
    con.execute("BEGIN")
    try:
        yield
        con.execute("COMMIT")
    except BaseException:
        with suppress(duckdb.Error):  # a failed commit has rolled back already
            con.execute("ROLLBACK")
        raise


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    except (duckdb.Error, MemoryError) as error:
        raise explain(error) from error
    except OSError as error:
        if not re.search(r"^\w[\w ]* Error: ", str(error)):  # DuckDB's errors leave an Arrow stream as these
            raise
        raise explain(error) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from error
        raise


def explain(error: BaseException) -> IpwError:
    text = re.split(r"\n+LINE \d+:", str(error))[0].strip()
    cause = " ".join(re.sub(r"^[\w ]+ Error: ", "", text).split())
    if " is stale: " in cause:
        return StaleError(cause)
    if re.search(r"Could not set lock|used by another process|different configuration", cause):
        holder = re.search(r"Conflicting lock is held in (.*?\(PID \d+\))", cause)
        return StorageError(
            f"The database file is locked by {holder[1] if holder else 'another connection'}. Close that connection "
            "and try again. To keep dashboards from locking it, point them at a file made by duckipw publish."
        )
    if "read-only" in cause:
        return StorageError(
            f"The database is open read-only, and this needs to write ({cause}). Open it for writing, or attach it "
            "to a writable database and pass into."
        )
    if isinstance(error, duckdb.OutOfMemoryException | MemoryError) or "Out of Memory" in text:
        first = cause.split(" Possible solutions")[0]
        return StorageError(
            f"Out of memory: {first} Raise memory_limit, lower threads, or give temp_directory more room."
        )
    if isinstance(
        error, duckdb.IOException | duckdb.TransactionException | duckdb.FatalException | duckdb.ConnectionException
    ):
        return StorageError(f"{cause} (Check the file, the free disk space and other connections, and try again.)")
    return InputError(cause)
