"""The connections that commands work on."""

import os
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from duckipw.cli.options import ENGINE_OPTIONS, flag, given
from duckipw.engines.duckdb.connections import create_database, explain, open_database, translated
from duckipw.errors import InputError
from duckipw.quoting import literal

Connection = duckdb.DuckDBPyConnection
SCRATCH_MEMORY = "1GB"


@contextmanager
def existing(args: Namespace, writing: bool = False) -> Iterator[Connection]:
    with translated(), open_database(args.database, read_only=not writing) as con, _interruptible(con):
        yield _configured(con, args)


@contextmanager
def created(args: Namespace, path: str) -> Iterator[Connection]:
    """A new file, removed again if the work fails."""
    if os.path.lexists(path):
        raise InputError(f"{path!r} exists already. Choose another name, or delete it first.")
    file = Path(path).absolute()  # so that DuckDB reads no prefix, such as md: or :memory:, into the name
    try:
        with translated(), create_database(file) as con, _interruptible(con):
            yield _configured(con, args)
    except BaseException:
        if os.path.isfile(file):
            file.unlink()
            Path(f"{file}.wal").unlink(missing_ok=True)
        raise


@contextmanager
def scratch(args: Namespace) -> Iterator[Connection]:
    """A database that lasts for one command. What does not fit in its memory goes to the temporary folder."""
    with TemporaryDirectory(prefix="duckipw-") as folder, created(args, f"{folder}/scratch.duckdb") as con:
        if args.memory_limit is None:
            con.execute(f"SET memory_limit = {literal(SCRATCH_MEMORY)}")
        con.execute("PRAGMA disable_checkpoint_on_shutdown")
        yield con


@contextmanager
def _interruptible(con: Connection) -> Iterator[None]:
    """Let Ctrl-C stop DuckDB's threads too. Left alone, they finish their scan before the command can end."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return

    def stop(*_: object) -> None:
        con.interrupt()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _configured(con: Connection, args: Namespace) -> Connection:
    # DuckDB's own bar would go to standard output.
    for name, value in {"enable_progress_bar": False, **given(args, ENGINE_OPTIONS)}.items():
        try:
            con.execute(f"SET {name} = {literal(value)}")
        except duckdb.Error as error:
            raise InputError(f"{flag(name)} cannot be {value!r}. {explain(error)}") from error
    return con
