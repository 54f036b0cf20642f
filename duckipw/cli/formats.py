"""Rows for programs: CSV and JSON with every column at full precision, written as they arrive."""

import csv
import io
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

from duckipw.cli.wording import printable

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?")


def write_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    on_screen = sys.stdout.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper) and not on_screen:
        sys.stdout.reconfigure(encoding="utf-8", newline="")

    def cell(value: Any, column: str = "") -> Any:
        if column == "reasons" and isinstance(value, list):  # codes, which hold no comma
            value = ",".join(map(str, value))
        if value is None or type(value) in (int, float):
            return value
        plain = _plain(value)
        text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
        # A spreadsheet would run it; after an apostrophe it stays text.
        text = f"'{text}" if FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text) else text
        return printable(text) if on_screen else text

    # csv quotes the characters of its own line ending only, so a lone \r needs the two-character one.
    writer = csv.writer(_UnixLines(), lineterminator="\r\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row, columns) for row in rows)


class _UnixLines:
    def write(self, line: str) -> None:
        sys.stdout.write(line.removesuffix("\r\n") + "\n")


def write_json(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """One array, with an object on each line."""
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        sys.stdout.write((",\n" if number else "\n") + json.dumps(dict(zip(columns, map(_plain, row), strict=True))))
    sys.stdout.write("\n]\n")


def _plain(value: Any) -> Any:
    """The value in JSON's types; as text if they would lose any of it."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Decimal):
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)
