"""What an xlsx file says of its cells besides their values: formulas and number formats. Calamine reads neither."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from duckipw.errors import InputError
from duckipw.files.readings import SYMBOLS

BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
FORMULA = re.compile(rb"<(\w+:)?f[ >/]")


class Cell(NamedTuple):
    name: str  # such as B7
    row: int  # from 0, as is the column
    column: int
    symbol: str  # the currency or percent sign that it is shown with
    is_formula: bool
    is_blank: bool  # whether no value is stored, not even an empty text


def refuse_unseen(path: Path, sheet: str, values: list[list[Any]], rows: set[int], headers: dict[int, str]) -> None:
    """Refuse these rows and columns if their values are not what a spreadsheet would show."""
    if not is_zipfile(path):
        return
    formulas: dict[int, list[Cell]] = defaultdict(list)
    shown: dict[int, dict[str, tuple[float, str]]] = defaultdict(dict)  # by column and symbol: the largest number
    with ZipFile(path) as package:
        if "xl/workbook.xml" not in package.namelist():
            return
        book = ElementTree.fromstring(package.read("xl/workbook.xml"))
        for cell in _cells(package, book, sheet):
            # A row of nothing but formulas without values is not among the values.
            if cell.column in headers and (cell.row in rows or cell.row >= len(values)):
                if cell.is_formula:
                    formulas[cell.column].append(cell)
                if isinstance(value := _value(values, cell), float) and value:
                    largest = shown[cell.column]
                    largest[cell.symbol] = max(largest.get(cell.symbol, (0, "")), (abs(value), cell.name))

    # Some writers store 0 for every formula, and ask the spreadsheet to calculate them when it opens the file.
    is_pending = any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in book.iterfind("{*}calcPr"))
    all_zero = all(_value(values, cell) == 0 for cells in formulas.values() for cell in cells)
    for column, cells in formulas.items():
        if lacking := [cell for cell in cells if cell.is_blank or (is_pending and all_zero)]:
            raise InputError(
                f"Column {headers[column]!r} has formulas whose values are not stored, first in {lacking[0].name}. "
                "Open the workbook in a spreadsheet program and save it, which calculates them."
            )
    for column, largest in shown.items():
        # Whether 0.45 is shown as 45% is of no account, unless a plain 45 stands beside it.
        is_rescaled = "%" in largest and "" in largest and largest[""][0] > 10 * largest["%"][0]
        if len(units := [symbol for symbol in largest if symbol or is_rescaled]) > 1:
            one, other = (f"{largest[unit][1]} is shown with {unit or 'no sign'}" for unit in units[:2])
            raise InputError(f"Column {headers[column]!r} mixes units: {one}, and {other}. Convert them to one unit.")


def _value(values: list[list[Any]], cell: Cell) -> Any:
    return values[cell.row][cell.column] if cell.row < len(values) else ""


def _cells(package: ZipFile, book: ElementTree.Element, sheet: str) -> Iterator[Cell]:
    """None if the sheet has neither formulas nor signs, which spares most files a second, slower reading."""
    ids = next(entry.attrib for entry in book.iterfind("{*}sheets/*") if entry.get("name") == sheet)
    link = next(value for name, value in ids.items() if name.endswith("}id"))
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
    part = target[1:] if target.startswith("/") else f"xl/{target}"
    symbols = _symbols(package)
    if not any(symbols.values()) and not FORMULA.search(package.read(part)):
        return
    with package.open(part) as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag.endswith("}row"):
                space = element.tag.removesuffix("row")
                for cell in element:
                    if place := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", "")):
                        column = sum((ord(letter) - 64) * 26**k for k, letter in enumerate(reversed(place[1]))) - 1
                        is_blank = not cell.findtext(f"{space}v") and cell.get("t") not in ("str", "inlineStr")
                        symbol, is_formula = symbols.get(cell.get("s", "0"), ""), cell.find(f"{space}f") is not None
                        yield Cell(place[0], int(place[2]) - 1, column, symbol, is_formula, is_blank)
                element.clear()


def _symbols(package: ZipFile) -> dict[str, str]:
    """The sign of each cell style."""
    if "xl/styles.xml" not in package.namelist():
        return {}
    styles = ElementTree.fromstring(package.read("xl/styles.xml"))
    codes = {entry.get("numFmtId"): entry.get("formatCode", "") for entry in styles.iterfind("{*}numFmts/*")}
    found = {}
    for k, style in enumerate(styles.iterfind("{*}cellXfs/*")):
        code = codes.get(style.get("numFmtId")) or BUILT_IN_FORMATS.get(style.get("numFmtId", ""), "")
        # In [$€-407] the dollar is syntax, and _€ is a gap as wide as the sign.
        found[str(k)] = next((sign for sign in re.sub(r"\[\$|_.", "", code) if sign in SYMBOLS), "")
    return found
