"""Opening a DuckDB database, holding a transaction on it, and turning its errors into ours."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from duckipw.credentials import redacted, without
from duckipw.engines.duckdb import attachments
from duckipw.errors import InputError, IpwError, StaleError, StorageError
from duckipw.quoting import literal

# What DuckDB 2.0 creates by default does not open in 1.5, which many BI drivers embed.
PORTABLE_FILE = {"storage_compatibility_version": "v1.4.0"}


def create_database(path: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """A new file that DuckDB 1.4 and later can open."""
    with translated():
        return duckdb.connect(os.fspath(path), config=dict(PORTABLE_FILE))


def open_database(path: Any, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"database must be a DuckDB connection, a path or a SparkSession; got {type(path).__name__}.")
    if Path(path).suffix.lower() == ".toml":
        return _open_job(Path(path), read_only)
    if not Path(path).is_file():
        raise InputError(f"There is no database file at {redacted(os.fspath(path))!r}. Check the path.")
    with translated():
        con = duckdb.connect(os.fspath(path), read_only=read_only)
        # Given a data file, DuckDB opens a database in memory, where a fit would be lost.
        if con.execute("FROM duckdb_databases() WHERE database_name = current_database() AND path IS NULL").fetchall():
            con.close()
            raise InputError(
                f"{os.fspath(path)!r} is a data file, not a DuckDB database. Run duckipw analyze on it, or pass it "
                "as the table."
            )
        return con


def _open_job(file: Path, read_only: bool) -> duckdb.DuckDBPyConnection:
    """A job file's database, with its sources attached."""
    database, keys = attachments.read_job_file(file)
    con = open_database(database, read_only)
    try:
        attachments.attach(con, keys, file.absolute().parent)
    except BaseException:
        con.close()
        raise
    return con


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


def records(con: duckdb.DuckDBPyConnection, query: str) -> list[dict[str, Any]]:
    names = [column[0] for column in con.execute(query).description]
    return [dict(zip(names, row, strict=True)) for row in con.fetchall()]


def column_types(con: duckdb.DuckDBPyConnection, query: str) -> dict[str, str]:
    relation = con.sql(query)
    return dict(zip(relation.columns, map(str, relation.types), strict=True))


def can_keep_fits(con: duckdb.DuckDBPyConnection, catalog: str) -> bool:
    listed = f"FROM duckdb_databases() WHERE database_name = {literal(catalog)}"
    return catalog != "temp" and bool(con.execute(f"{listed} AND lower(type) = 'duckdb' AND NOT readonly").fetchall())


def check_writable(con: duckdb.DuckDBPyConnection, catalog: str) -> None:
    listed = f"FROM duckdb_databases() WHERE database_name = {literal(catalog)}"
    for (kind,) in con.execute(f"SELECT type {listed} AND lower(type) <> 'duckdb'").fetchall():
        raise InputError(
            f"The database {catalog!r} is of the type {kind}, and only a DuckDB database can keep a fit. Pass into, "
            "the name of a new table in one."
        )
    if con.execute(f"{listed} AND readonly").fetchall():
        raise StorageError(
            f"The database {catalog!r} is open read-only. Open it for writing, "
            "or attach it to a writable database and pass into."
        )


@contextmanager
def names_as_written(con: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """We find the columns of our own queries by name, and the session may turn every name into capitals."""
    if con.execute("SELECT 1 AS probe").description[0][0] == "probe":
        yield
        return
    con.execute("SET preserve_identifier_case = true")
    try:
        yield
    finally:
        with suppress(duckdb.Error):  # in an aborted transaction
            con.execute("SET preserve_identifier_case = 'uppercase'")


def abort_transaction(con: duckdb.DuckDBPyConnection) -> None:
    """As a failed statement does: the transaction can then only be rolled back."""
    with suppress(duckdb.Error):
        con.execute("SELECT error('duckipw stopped part of the way through a fit')").fetchall()


@contextmanager
def transaction(con: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Join the caller's transaction, or run in one of our own."""
    # A BEGIN inside a transaction would abort it, so look first: outside one, each statement has a new id.
    first, second = (con.execute("SELECT txid_current()").fetchall() for _ in range(2))
    with names_as_written(con):
        if first == second:
            yield
            return
        con.execute("BEGIN")
        try:
            yield
            con.execute("COMMIT")
        except BaseException:
            _roll_back(con)
            raise


def _roll_back(con: duckdb.DuckDBPyConnection) -> None:
    """A second interrupt must not leave our transaction open."""
    while True:
        try:
            with translated():
                con.execute("ROLLBACK")
        except KeyboardInterrupt:
            continue
        except IpwError:  # a failed commit has rolled back already
            pass
        return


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
        raise KeyboardInterrupt if str(error).startswith("INTERRUPT Error") else explain(error) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from error
        raise


def explain(error: BaseException) -> IpwError:
    text = str(error)
    with suppress(ValueError, KeyError, TypeError):  # under errors_as_json
        text = json.loads(text[text.index("{") :])["exception_message"]
    text = re.split(r"\n+LINE \d+:", without(text))[0].strip()
    cause = " ".join(re.sub(r"^[\w ]+ Error: ", "", text).split())
    if " is stale: " in cause:
        return StaleError(cause)
    if missing := re.search(r'"source" does not have a column named "(.*)"', cause):
        return InputError(f"{missing[1]!r} is not a column of the table. Check its spelling.")
    if "different configuration" in cause:
        return StorageError(
            "This process already has the database file open read-only or with other settings. Close that "
            "connection, or pass it instead of the path."
        )
    if re.search(r"Could not set lock|used by another process", cause):
        holder = re.search(r"Conflicting lock is held in (.*?\(PID \d+\))", cause)
        return StorageError(
            f"The database file is locked by {holder[1] if holder else 'another connection'}. Close that connection "
            "and try again. To keep dashboards from locking it, point them at a file made by duckipw publish."
        )
    if "in read-only mode" in cause:
        return StorageError(f"The database is open read-only, and this needs to write ({cause}). Open it for writing.")
    if "transaction is aborted" in cause:
        return StorageError("The connection's transaction has failed. Roll it back, and try again.")
    if isinstance(error, duckdb.TransactionException) and re.search("[Cc]onflict|altered", cause):
        return StorageError(f"Another transaction is changing the same table or fits ({cause}). Try again after it.")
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
