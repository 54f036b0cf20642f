"""Choose a column's reading from examples of its cells."""

import json
import re
import unicodedata
from dataclasses import dataclass, field

import duckdb

from duckipw.errors import InputError
from duckipw.files import readings
from duckipw.files.readings import Reading
from duckipw.files.records import Options
from duckipw.quoting import literal

MANY_VALUES = 10


@dataclass(frozen=True)
class Choice:
    reading: Reading
    note: str = ""
    decimal: str = ""  # The decimal mark that these cells prove.
    # Two ways to read every example. `reading` then fits only the cells that both can read.
    rivals: dict[str, Reading] = field(default_factory=dict)
    doubtful_cell: str = ""
    has_year_last: bool = False


@dataclass(frozen=True)
class Examples:
    con: duckdb.DuckDBPyConnection
    cells: list[str]

    def where(self, condition: str) -> list[str]:
        cells = f"unnest(from_json({literal(json.dumps(self.cells))}, '[\"VARCHAR\"]')) AS examples(cell)"
        return [cell for (cell,) in self.con.execute(f"SELECT cell FROM {cells} WHERE {condition}").fetchall()]

    def first_fit(self, candidates: list[Reading]) -> Reading | None:
        return next((reading for reading in candidates if not self.where(reading.misfit)), None)

    def symbol(self) -> str:
        return next((symbol for cell in self.cells for symbol in readings.SYMBOLS if symbol in cell), "")


def choose(examples: Examples, options: Options) -> Choice:
    if examples.first_fit([readings.EMPTY]):
        return Choice(readings.EMPTY)
    if reading := examples.first_fit(stated_dates(examples.con, options) + readings.INTEGERS):
        return Choice(reading)
    padded = next((cell for cell in examples.cells if re.fullmatch(r"0[0-9]+", cell)), None)
    if padded and examples.first_fit([readings.CODES]):
        note = f"read as codes, as {padded!r} starts with a zero. If they are amounts, remove the leading zeros"
        return Choice(readings.CODES, note)
    if examples.first_fit([readings.BOOLEAN]):
        return Choice(readings.BOOLEAN)
    if choice := choose_number(examples, options):
        return choice
    # A few times such as 09:00 are more likely the names of slots.
    if reading := examples.first_fit(
        [readings.LONG_TIMES] + [readings.SHORT_TIMES] * (len(examples.cells) > MANY_VALUES)
    ):
        return Choice(reading, "read as hours, so that 1:30 is 1.5. If they are labels, pass --categorical")
    if not examples.where(readings.IS_QUANTITY):
        return Choice(readings.WORDS, text_note(examples.cells))
    return choose_date(examples, options) or Choice(readings.TEXT, text_note(examples.cells))


def stated_dates(con: duckdb.DuckDBPyConnection, options: Options) -> list[Reading]:
    if not options.date_format:
        return []
    try:
        con.execute(f"SELECT try_strptime('', {literal(options.date_format)})").fetchall()
    except duckdb.Error as error:
        raise InputError(f"{options.date_format!r} is not a date format. Write it like %d/%m/%Y.") from error
    return readings.dates([options.date_format], any_year=True) + readings.dates([options.date_format])[1:]


def choose_number(examples: Examples, options: Options) -> Choice | None:
    symbol = examples.symbol()
    note = f"read as numbers without the {symbol} sign" if symbol else ""
    by_mark = {mark: readings.number(mark, symbol) for mark in options.decimal or ".,"}
    fitting = {mark: reading for mark, reading in by_mark.items() if examples.first_fit([reading])}
    if len(fitting) == 2:
        return between(examples, fitting, note)
    return next((Choice(reading, note, mark) for mark, reading in fitting.items()), None)


def choose_date(examples: Examples, options: Options) -> Choice | None:
    plain = readings.ISO_DATES + readings.dates(readings.YEAR_FIRST + readings.MONTH_NAMED)
    if reading := examples.first_fit(plain):
        return Choice(reading)
    orders = {"day first": readings.DAY_FIRST, "month first": readings.MONTH_FIRST}
    fitting = {
        order: reading
        for order, formats in orders.items()
        if not options.date_format and (reading := examples.first_fit(readings.dates(formats + ["%Y-%m-%d"])))
    }
    if len(fitting) == 2:
        return between(examples, fitting)
    return next(
        (Choice(reading, f"read as dates, {order}", has_year_last=True) for order, reading in fitting.items()), None
    )


def between(examples: Examples, rivals: dict[str, Reading], note: str = "") -> Choice:
    first, second = (reading.value for reading in rivals.values())
    if differing := examples.where(f"({first}) <> ({second})"):
        both = Reading(f"CASE WHEN ({second}) IS NOT NULL THEN {first} END")
        return Choice(both, note, rivals=rivals, doubtful_cell=differing[0])
    return Choice(Reading(f"CASE WHEN ({first}) = ({second}) THEN {first} END"), note)


def text_note(cells: list[str]) -> str:
    notes = []
    if marker := next((cell for cell in cells if cell and cell.lower() in readings.MISSING_TEXT), None):
        notes.append(f"{marker!r} is read as missing. If it is a level, pass --categorical")
    spellings: dict[str, str] = {}
    for cell in cells:
        plain = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".,;:")
        if (other := spellings.setdefault(plain, cell)) != cell:
            notes.append(f"{other!r} and {cell!r} are separate levels")
            break
    return ". ".join(notes)
