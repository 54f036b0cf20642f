"""Choose a file's reader, and turn the readers' failures into messages."""

import csv
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import duckdb
from python_calamine import CalamineError

from duckipw.errors import InputError, StorageError
from duckipw.files.delimited import delimited_source
from duckipw.files.records import Options, Source
from duckipw.files.structured import json_source, parquet_source
from duckipw.files.table import create_table
from duckipw.files.text import copy_as_utf8
from duckipw.files.workbook import workbook_source

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
UNREADABLE = (OSError, EOFError, zlib.error, csv.Error, CalamineError, BadZipFile, ParseError, duckdb.Error)


def load_file(
    con: duckdb.DuckDBPyConnection,
    path: str | os.PathLike[str],
    table: str,
    *,
    columns: Iterable[str] = (),
    categorical: Iterable[str] = (),
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    sheet: str | None = None,
) -> list[str]:
    """Create `table` from the file, and return notes on what was skipped or interpreted.

    `columns` are the names or SQL expressions that the analysis uses (empty: all columns). They
    locate the header, and only they can be refused for their cells. `categorical` columns stay text.
    Call this outside a transaction: a first attempt at the table may fail and be repeated.
    """
    path = Path(path)
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    options = Options(tuple(columns), tuple(categorical), encoding, delimiter, decimal, date_format, sheet)
    try:
        with TemporaryDirectory(prefix="duckipw-") as scratch:
            source = open_source(con, path, Path(scratch) / "rows", options)
            try:
                return source.notes + create_table(con, source, table, options)
            except duckdb.InvalidInputException as error:
                source.explain(str(error))
                raise
    except (duckdb.OutOfMemoryException, duckdb.CatalogException) as error:
        raise StorageError(f"Cannot load {path.name!r}: {str(error).splitlines()[0]}") from error
    except UNREADABLE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot read {str(path)!r}: {cause}. Give a whole CSV, xlsx, Parquet or JSON Lines file."
        ) from error


def open_source(con: duckdb.DuckDBPyConnection, path: Path, copy: Path, options: Options) -> Source:
    """Tell the format by content, since exports are often misnamed."""
    if path.exists() and not path.is_file():
        raise InputError(f"{str(path)!r} is a folder or a pipe. Give one file, or a pattern of Parquet files.")
    if not path.exists() and set(str(path)) & set("*?["):
        if path.suffix.lower() != ".parquet":
            raise InputError(f"There is no file {str(path)!r}, and a pattern must end in .parquet.")
        return parquet_source(con, path)
    with path.open("rb") as file:
        signature = file.read(4)
    if signature in WORKBOOK_SIGNATURES:
        return workbook_source(path, copy, options)
    if options.sheet is not None:
        raise InputError(f"{path.name!r} is not a workbook. Leave out --sheet.")
    if signature == b"PAR1":
        return parquet_source(con, path)
    notes = copy_as_utf8(path, copy, options.encoding, gzipped=signature.startswith(b"\x1f\x8b"))
    with copy.open("rb") as file:
        is_json = b"".join(file.read(4096).split()).startswith((b"{", b"[{"))
    if is_json or {".jsonl", ".ndjson"} & set(path.suffixes):
        return json_source(con, copy, notes)
    return delimited_source(copy, options, notes)
