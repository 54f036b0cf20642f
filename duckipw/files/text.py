"""Bytes to text."""

import gzip
import re
from pathlib import Path

import chardet

from duckipw.errors import InputError

DETECTED_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "cp932",
]
CHUNK = 1 << 20
BLANK_LINE = re.compile(r"\n +(?=\n)")  # DuckDB takes a line of spaces for a short row.


def copy_as_utf8(path: Path, copy: Path, encoding: str | None, *, gzipped: bool) -> list[str]:
    """Stream the file to plain UTF-8 with one kind of line end, the only form DuckDB always reads."""
    open_file = gzip.open if gzipped else open
    notes = []
    if encoding is None:
        with open_file(path, "rb") as file:
            found = chardet.detect(file.read(CHUNK), max_bytes=CHUNK, include_encodings=DETECTED_ENCODINGS)
        encoding = (found["encoding"] or "utf-8").lower().replace("ascii", "utf-8")
        if not encoding.startswith("utf"):
            notes.append(f"Read the text as {encoding}. If names look wrong, pass --encoding.")
    try:
        with (
            open_file(path, "rt", encoding=encoding) as text,
            copy.open("w", encoding="utf-8", newline="") as out,
        ):
            out.write(text.read(1).removeprefix("\ufeff"))
            while lines := text.read(CHUNK) + text.readline():
                out.write(BLANK_LINE.sub("\n", lines))
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"Cannot read {path.name!r} as {encoding} text ({getattr(error, 'reason', error)}). "
            "Pass --encoding, such as cp1252 or cp932, or save the file as UTF-8."
        ) from error
    return notes
