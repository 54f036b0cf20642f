"""Parquet and JSON, whose records name their own fields."""

import json
from pathlib import Path

import duckdb

from duckipw.errors import InputError
from duckipw.files.records import Source
from duckipw.quoting import literal, parquet_pattern, path_literal

JSON_REMEDY = "Give one object on each line, or one array of them."


def parquet_source(con: duckdb.DuckDBPyConnection, path: Path) -> Source:
    rows = f"read_parquet({path_literal(path)}, hive_partitioning = false)"
    rows = rows if path.exists() else parquet_pattern(str(path.absolute()))
    schema = con.execute(f"DESCRIBE FROM {rows}").fetchall()
    return Source(
        f"FROM {rows} AS file({', '.join(f'c{i}' for i in range(len(schema)))})",
        [column[0].strip() for column in schema],
        typed=frozenset(range(len(schema))),
    )


def json_source(con: duckdb.DuckDBPyConnection, copy: Path, notes: list[str]) -> Source:
    """JSON Lines, or one array of objects. Values are read as text, since their types may be mixed."""
    with copy.open("rb") as file:
        form = "array" if file.read(4096).lstrip().startswith(b"[") else "newline_delimited"
    objects = f"read_json_objects({path_literal(copy)}, format = '{form}', hive_partitioning = false)"
    try:
        key_lists = con.execute(f"SELECT DISTINCT json_keys(json) FROM {objects} ORDER BY ALL ASC").fetchall()
    except duckdb.InvalidInputException as error:
        where = "" if form == "array" else first_malformed_line(copy)
        raise InputError(f"The JSON is malformed{where}. {JSON_REMEDY}") from error
    keys = list(dict.fromkeys(key for (some,) in key_lists for key in some))
    if not keys:
        raise InputError(f"The JSON has no fields. {JSON_REMEDY}")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    cells = ", ".join(f"fields[{i + 1}] AS c{i}" for i in range(len(keys)))

    def locate(column: int, value: str) -> str:
        spellings = (json.dumps(value), json.dumps(value, ensure_ascii=False))
        with copy.open(encoding="utf-8") as lines:
            found = (n for n, line in enumerate(lines, 1) if any(text in line for text in spellings))
            return next((f" on line {number:,}" for number in found), "")

    query = f"SELECT {cells} FROM (SELECT json_extract_string(json, {literal(pointers)}) fields FROM {objects})"
    return Source(query, [key.strip() for key in keys], notes, locate=locate)


def first_malformed_line(path: Path) -> str:
    """DuckDB's own line number can be off by one."""
    with path.open(encoding="utf-8") as lines:
        for number, line in enumerate(lines, 1):
            try:
                json.loads(line.strip() or "{}")
            except ValueError:
                return f" on line {number:,}: {line.strip()[:80]!r}"
    return ""
