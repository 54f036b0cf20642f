"""Refuse a column that could be misread, naming a cell and the remedy."""

import duckdb

from duckipw.errors import InputError
from duckipw.files import readings
from duckipw.files.inference import MANY_VALUES, Choice, Examples, stated_dates
from duckipw.files.records import Options, Source


def refuse_doubt(source: Source, column: int, name: str, choice: Choice) -> None:
    cell = choice.doubtful_cell
    start = f"Column {name!r} holds {cell!r}{source.locate(column, cell)}, and nothing in the file shows"
    if "." in choice.rivals:
        raise InputError(
            f"{start} whether that mark sets off decimals or thousands. "
            "Name the decimal mark: --decimal . or --decimal ,"
        )
    mark = next(character for character in cell if not character.isdigit())
    raise InputError(
        f"{start} whether the day or the month comes first. "
        f"Pass --date-format %d{mark}%m{mark}%Y or --date-format %m{mark}%d{mark}%Y."
    )


def refuse_half_swapped(con: duckdb.DuckDBPyConnection, source: Source, column: int, name: str) -> None:
    """A spreadsheet that expects the other order misreads the dates that it can, and leaves the rest as text."""
    low = "(0?[1-9]|1[0-2])"
    converted, left = readings.matching(rf"\d{{4}}-{low}-{low}([ T].*)?"), readings.matching(r"\d\d?[-/.].*")
    spared = readings.matching(rf"\d{{4}}-\d+-(1[3-9]|[23]\d).*|{low}[-/.]{low}[-/.].*")
    [(date, text, is_honest)] = con.execute(
        f"SELECT min(cell) FILTER ({converted}), min(cell) FILTER ({left}), bool_or({spared}) "
        f"FROM (SELECT c{column} AS cell FROM ({source.query}))"
    ).fetchall()
    if date and not is_honest:
        raise InputError(
            f"Column {name!r} has dates such as {date!r}{source.locate(column, date)} wherever the day is 12 or less, "
            f"and text such as {text!r} elsewhere. A spreadsheet has probably swapped the days and months of the "
            "first kind. Use the original export, or import the column as text."
        )


def refuse_mixed_units(numbers: list[str], source: Source, column: int, name: str) -> None:
    """A bare amount may stand beside one currency, but not beside percentages."""
    examples = {
        next((symbol for symbol in readings.SYMBOLS if symbol in cell), ""): cell
        for cell in numbers[::-1]
        if cell != "0"
    }
    cells = [cell for symbol, cell in examples.items() if symbol or "%" in examples]
    if len(cells) > 1:
        one, other = (f"{cell!r}{source.locate(column, cell)}" for cell in cells[:2])
        raise InputError(f"Column {name!r} mixes units: {one} and {other}. Convert them to one unit.")


def refuse_strays(examples: Examples, source: Source, column: int, name: str, options: Options) -> None:
    """A column with no reading but text is a category only if words outnumber numbers and dates."""
    con = examples.con
    [(share,)] = con.execute(
        f"SELECT avg(CAST({readings.IS_QUANTITY} AS INTEGER)) "
        f"FROM (SELECT c{column} AS cell FROM ({source.query})) WHERE NOT {readings.EMPTY.missing}"
    ).fetchall()
    quantities = examples.where(readings.IS_QUANTITY)
    if share < 0.5 and len(quantities) < max(MANY_VALUES, len(examples.cells) / 2):
        return
    if 2 * len(examples.where(readings.matching(readings.DATE_LIKE))) > len(quantities):
        kind, remedy = "dates", "pass --date-format (such as %d/%m/%y)"
        spelled = readings.YEAR_FIRST + readings.MONTH_NAMED
        orders = [spelled] if options.date_format else [spelled, readings.DAY_FIRST, readings.MONTH_FIRST]
        candidates = stated_dates(con, options) + readings.ISO_DATES
        candidates += [readings.dates(formats)[1] for formats in orders]
    else:
        refuse_mixed_units(quantities, source, column, name)
        kind, remedy = "numbers", "leave it empty if it is missing"
        marks, symbols = options.decimal or ".,", ["", examples.symbol()]
        candidates = [readings.number(mark, symbol) for mark in marks for symbol in symbols]
    stray = min((examples.where(reading.misfit) or examples.cells for reading in candidates), key=len)[0]
    raise InputError(
        f"Column {name!r} looks like {kind}, but {stray!r}{source.locate(column, stray)} cannot be read as "
        f"one of them. Correct the cell, {remedy}, or pass --categorical if the column holds categories."
    )
