"""CSV and TSV. Python reads the two ends of the file and DuckDB the rest."""

import csv
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from duckipw.errors import InputError
from duckipw.files.layout import HEAD_ROWS, Row, extent, filled, header_index, is_footer, names_found
from duckipw.files.records import Options, Source
from duckipw.quoting import literal, path_literal

DELIMITERS = "\t;|,"  # Commas lose ties, since they also occur inside numbers and names.
TAIL_BYTES = 1 << 16
LONGEST_ROW = 2_000_000  # DuckDB's limit.


def delimited_source(copy: Path, options: Options, notes: list[str], unit: str = "line") -> Source:
    """Read our own UTF-8 copy of a file, which loses its footer."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    delimiter = options.delimiter or max(DELIMITERS, key=lambda mark: delimiter_rank(copy, mark, options))
    rows = head(copy, delimiter)
    if not any(map(filled, rows)):
        raise InputError("The file is empty. Give a file with a header and data rows.")
    top = header_index(rows, options.columns)
    width = min(len(rows[top]), max(map(extent, rows[top:])))
    if titles := [row for row in rows[:top] if filled(row)]:
        notes = [*notes, skipped(titles, f"{unit}(s) above the header")]
    if footers := cut_footer(copy, delimiter, width, rows[top:]):
        notes = [*notes, skipped(footers, f"{unit}(s) below the data")]

    def data_rows() -> Iterator[tuple[int, Row]]:
        return islice(numbered_rows(copy, delimiter, by_line=unit == "line"), top + 1, None)

    def locate(column: int, value: str) -> str:
        found = (n for n, row in data_rows() if "".join(row[column : column + 1]).split() == value.split())
        return next((f" on {unit} {number:,}" for number in found), "")

    def explain(error: str) -> None:
        for number, row in data_rows():
            if 0 < len(row) < width or extent(row) > width:
                raise InputError(
                    f"{unit.capitalize()} {number:,} has {len(row)} field(s) but the header has {width}: "
                    f"{delimiter.join(row)[:80]!r}. Mend or delete it: close every quote, and put quotes "
                    f"around cells that hold {delimiter!r}. If that is not the separator, pass --delimiter."
                )
        if line := re.search(r"Line: (\d+)\nOriginal Line: (.*)", error):
            raise InputError(
                f"The quotes on line {int(line[1]):,} are misplaced: {line[2][:80]!r}. Put quotes around "
                "the whole cell, with no spaces outside them, and double any quote inside it."
            )

    cells = [f"c{i}" for i in range(width)]
    query = f"""
        SELECT * FROM read_csv(
            {path_literal(copy)}, auto_detect = false, header = false, skip = {top + 1},
            delim = {literal(delimiter)}, quote = '"', escape = '"', hive_partitioning = false,
            columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}}
        ) WHERE {" OR ".join(f"trim({cell}) <> ''" for cell in cells)}"""
    headers = [" ".join(cell.split()) for cell in rows[top][:width]]
    usual_decimal = "." if delimiter == "," else None
    return Source(query, headers, notes, is_sheet=True, usual_decimal=usual_decimal, locate=locate, explain=explain)


def numbered_rows(path: Path, delimiter: str, *, by_line: bool = True) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its first line, or else its own number."""
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        number = 1
        try:
            for row in reader:
                yield number, row
                number = (reader.line_num if by_line else number) + 1
        except csv.Error as error:
            raise InputError(f"The row on line {number:,} never ends. Close its open quote.") from error


def head(path: Path, delimiter: str) -> list[Row]:
    return [row for _, row in islice(numbered_rows(path, delimiter), HEAD_ROWS)]


def delimiter_rank(path: Path, delimiter: str, options: Options) -> tuple[int, bool, int]:
    rows = head(path, delimiter) or [[]]
    header = rows[header_index(rows, options.columns)]
    alike = sum(len(row) == len(header) for row in rows)
    return names_found(header, options.columns), len(filled(header)) > 1, alike


def cut_footer(path: Path, delimiter: str, width: int, data: list[Row]) -> list[Row]:
    """Remove the totals and remarks that end the file, and return them."""
    end = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, end - TAIL_BYTES))
        lines = file.readlines()[1:]
    footers: list[Row] = []
    for line in reversed(lines):
        row = next(csv.reader([line.decode()], delimiter=delimiter, skipinitialspace=True))
        ends_a_quoted_cell = line.count(b'"') % 2
        if ends_a_quoted_cell or (filled(row) and not is_footer(row, width, data)):
            break
        footers.insert(0, row)
        end -= len(line)
    os.truncate(path, end)
    return [row for row in footers if filled(row)]


def skipped(rows: list[Row], where: str) -> str:
    shown = [repr(", ".join(filled(row))[:60]) for row in rows[:3]] + ["..."] * (len(rows) > 3)
    return f"Skipped {len(rows)} {where}: {'; '.join(shown)}."
