"""Where runs are kept. Each destination is rebuilt beside itself and renamed into place, so readers never block it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from duckipw.engines.duckdb.connections import create_database, translated
from duckipw.errors import InputError, StorageError
from duckipw.publishing.schema import FIT, FORMAT_VERSION, TABLES, VIEWS
from duckipw.quoting import identifier, literal, path_literal
from duckipw.sections import SECTIONS

LOCK_SECONDS = 600


@contextmanager
def rebuilt(path: Path, parquet: bool) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A connection to a private copy of the earlier runs, and a scratch folder. The copy is swapped in on success."""
    scratch = path.with_name(f".{path.name}.duckipw-staging")
    try:
        with FileLock(path.with_name(f".{path.name}.duckipw-lock"), timeout=LOCK_SECONDS), translated():
            shutil.rmtree(scratch, ignore_errors=True)  # left by a publisher that was killed
            scratch.mkdir()
            try:
                with (_parquet_folder if parquet else _database_file)(path, scratch) as con:
                    yield con, scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except Timeout as error:
        raise StorageError(f"Another publisher has held {path} for {LOCK_SECONDS} seconds. Try again later.") from error
    except OSError as error:
        raise StorageError(
            f"Cannot publish to {path}: {error}. Check the folder's permissions and free space; on Windows, close "
            "the programs that have the file open."
        ) from error


@contextmanager
def _database_file(path: Path, scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Works on a copy of the bytes, which keeps any views that users added, and needs no lock on the original."""
    staged, exists = scratch / "staged.duckdb", path.exists()
    if exists:
        if not path.is_file():
            raise _not_ours(path)
        with path.open("rb") as file:
            if file.read(12)[8:] != b"DUCK":
                raise _not_ours(path)
        shutil.copyfile(path, staged)
    _require_no_log(path)
    with create_database(staged) as con:
        if exists:
            _check_format(con, "runs", path)
        _create_tables(con, path)
        yield con
        con.execute("CHECKPOINT")
    _require_no_log(path)
    _swap(staged, path)


def _require_no_log(path: Path) -> None:
    """DuckDB would replay the old file's log on the new one."""
    if path.with_name(f"{path.name}.wal").exists():
        raise StorageError(
            f"{path}.wal exists, so a program is writing to that database or stopped while it was. Close it, or open "
            "and close the database once, and have dashboards open it read-only."
        )


@contextmanager
def _parquet_folder(path: Path, scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """A run exists once runs.parquet lists it, so that file is renamed last."""
    files = {name: path / f"{name}.parquet" for name in [*VIEWS, *reversed(TABLES)]}
    exists = files["runs"].exists()
    if path.exists() and not (path.is_dir() and (exists or not any(path.iterdir()))):
        raise _not_ours(path)
    with create_database(scratch / "staged.duckdb") as con:
        _create_tables(con, path)
        if exists:
            _check_format(con, _read_parquet(files["runs"]), path)
            for name in (name for name in TABLES if name not in SECTIONS or files[name].exists()):
                _require_ours(con, name, _read_parquet(files[name]), path)
                listed = "" if name == "runs" else "WHERE run_id IN (SELECT run_id FROM runs)"
                con.execute(f"INSERT INTO {name} BY NAME FROM {_read_parquet(files[name])} {listed}")
        yield con
        folder = scratch / "files"
        folder.mkdir()
        for name, file in files.items():
            con.execute(f"COPY {name} TO {literal(folder / file.name)} (FORMAT parquet)")
    if exists:
        for file in files.values():
            _swap(folder / file.name, file)
        return
    for file in folder.iterdir():
        _flush(file)
    if os.name == "nt" and path.exists():
        path.rmdir()
    _swap(folder, path)


def _read_parquet(file: Path) -> str:
    return f"read_parquet({path_literal(file)}, hive_partitioning = false)"


def _create_tables(con: duckdb.DuckDBPyConnection, path: Path) -> None:
    """With the tables and columns that an earlier format lacks. Its runs get NULL."""
    for name, columns in TABLES.items():
        typed = {column: f"{identifier(column)} {kind}" for column, kind in columns.items()}
        con.execute(f"CREATE TABLE IF NOT EXISTS {name} ({', '.join(typed.values())})")
        _require_ours(con, name, name, path)
        present = con.table(name).columns
        for column in (column for column in columns if column not in present):
            con.execute(f"ALTER TABLE {name} ADD COLUMN {typed[column]}")
    for name, query in VIEWS.items():
        con.execute(f"CREATE VIEW IF NOT EXISTS {name} AS {query}")


def _require_ours(con: duckdb.DuckDBPyConnection, name: str, source: str, path: Path) -> None:
    """A user may have added something under a name that an earlier format left free."""
    if name in SECTIONS and con.sql(f"FROM {source}").columns[: len(FIT)] != list(FIT):
        raise InputError(f"{path} holds a {name!r} that duckipw publish did not make. Rename it, and publish again.")


def _check_format(con: duckdb.DuckDBPyConnection, runs: str, path: Path) -> None:
    try:
        ((newest, _),) = con.execute(f"SELECT max(format_version), max(duckipw_version) FROM {runs}").fetchall()
    except (duckdb.CatalogException, duckdb.BinderException, duckdb.InvalidInputException) as error:
        raise _not_ours(path) from error
    check_version(newest, str(path))


def check_version(newest: int | None, place: str) -> None:
    if (newest or 0) > FORMAT_VERSION:
        raise StorageError(
            f"{place} holds runs in published format {newest}, and this duckipw writes format {FORMAT_VERSION}. "
            "Upgrade duckipw, or publish to a new path."
        )


def _not_ours(path: Path) -> InputError:
    return InputError(f"{path} exists, and duckipw publish did not make it. Choose another path.")


def _swap(staged: Path, path: Path) -> None:
    if path.exists():  # whoever could read the old one can read the new
        shutil.copymode(path, staged)
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(staged, -1, path.stat().st_gid)
    if staged.is_file():
        _flush(staged)
    os.replace(staged, path)


def _flush(file: Path) -> None:
    with file.open("rb" if os.name == "posix" else "r+b") as opened:
        os.fsync(opened.fileno())
