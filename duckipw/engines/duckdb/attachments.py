"""The databases and secrets that a job file names. They last as long as the connection, and are only read."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb

from duckipw import credentials
from duckipw.errors import InputError
from duckipw.quoting import identifier, literal

KEYS = ("attach", "secret")
VARIABLE = re.compile(r"\$\{(\w+)\}")
PRIVATE_OPTION = re.compile("password|secret|token|key|string|uri")
LOCAL_FILE = re.compile(r"((?:(?:ducklake|sqlite|duckdb):)*)([^:=]+)")


def read_job_file(file: Path) -> tuple[Path, dict[str, Any]]:
    """Its database, and its other keys."""
    try:
        keys = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {str(file)!r}: {error.strerror}. Check the path.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is not a TOML file in UTF-8: {error}.") from error
    if not isinstance(database := keys.pop("database", None), str) or database.lower().endswith(".toml"):
        raise InputError(f'{file}: Name the database on the first line: database = "warehouse.duckdb".')
    return file.absolute().parent / os.path.expanduser(database), keys


def attach(con: duckdb.DuckDBPyConnection, keys: Mapping[str, Any], folder: Path) -> None:
    for name, options in _sections(keys, "secret"):
        credentials.withhold(*(str(value) for key, value in options.items() if PRIVATE_OPTION.search(key)))
        statement = f"CREATE OR REPLACE TEMPORARY SECRET {identifier(name)} ({', '.join(_listed(options))})"
        _execute(con, statement, f"create the secret {name!r}", options)
    for name, options in _sections(keys, "attach"):
        if not (options.get("path") or options.get("secret")):
            raise InputError(f'Say where {name!r} is: path = "...", with a file or a connection string.')
        path = str(options.get("path", ""))
        if (local := LOCAL_FILE.fullmatch(path)) and (file := folder / os.path.expanduser(local[2])).is_file():
            path = f"{local[1]}{file}"
        else:
            credentials.withhold(path)
        given = {key: value for key, value in options.items() if key != "path"}
        listed = ", ".join([*_listed(given), "READ_ONLY"])
        statement = f"ATTACH IF NOT EXISTS {literal(path)} AS {identifier(name)} ({listed})"
        _execute(con, statement, f"attach {name!r}", options)


def _sections(keys: Mapping[str, Any], kind: str) -> list[tuple[str, dict[str, Any]]]:
    sections = keys.get(kind, {})
    if not (isinstance(sections, dict) and all(isinstance(section, dict) for section in sections.values())):
        raise InputError(f"Give each its name and a section of its own, as in [{kind}.warehouse].")
    for name, section in sections.items():
        for key in section:
            if not re.fullmatch(r"\w+", key) or key.lower().replace("_", "") in ("readonly", "readwrite"):
                raise InputError(f"[{kind}.{name}] cannot take {key!r}. It takes DuckDB's options, and is only read.")
    return [(name, {k.lower(): _expanded(v) for k, v in section.items()}) for name, section in sections.items()]


def _expanded(value: Any) -> Any:
    def looked_up(found: re.Match[str]) -> str:
        # An empty connection string would mean whichever server the client's defaults name.
        if not os.environ.get(found[1]):
            raise InputError(f"The job file reads the environment variable {found[1]}, which has no value. Set it.")
        return os.environ[found[1]]

    return VARIABLE.sub(looked_up, value) if isinstance(value, str) else value


def _listed(options: Mapping[str, Any]) -> list[str]:
    return [f"{key} {literal(value)}" for key, value in options.items()]


def _execute(con: duckdb.DuckDBPyConnection, statement: str, aim: str, options: Mapping[str, Any]) -> None:
    try:
        con.execute(statement)
    except duckdb.Error as error:
        private = [str(value) for key, value in options.items() if key not in ("type", "provider")]
        cause = credentials.without(str(error).split("\nLINE ")[0], private)
        raise InputError(f"Could not {aim}: {' '.join(cause.split())}") from None
