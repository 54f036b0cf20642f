"""Find the table among titles, notes and totals."""

import re
from statistics import median_low

from duckipw.files.names import loose, mentioned

Row = list[str]

HEAD_ROWS = 200
TOTALS = "(grand |sub-? ?)?totals?|sum|(zwischen|gesamt)?summe|gesamt(ergebnis)?|totale|totaal"
TOTAL = re.compile(f"{TOTALS}|合計|総計|小計", re.IGNORECASE)
TOTAL_WORD = rf"(?i)\b({TOTALS}|ergebnis|average|mean)\b|合計|総計|小計|集計"  # as in 'North Total'
SUBTOTAL = r"(?i)^(sub-? ?total|grand total|zwischensumme|sous-total|小計)\W*$"
REMARK = re.compile(r"#|[^\W\d][\w ]*:(\s|$)|\(\d+ rows?")


def filled(row: Row) -> Row:
    return [cell.strip() for cell in row if cell.strip()]


def extent(row: Row) -> int:
    """The row's width without its trailing empty cells."""
    return max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)


def names_found(row: Row, columns: tuple[str, ...]) -> int:
    return len(mentioned(columns) & set(map(loose, row)))


def header_index(rows: list[Row], columns: tuple[str, ...]) -> int:
    """The first row with the most wanted names; failing that, the first as wide as the data."""
    usual = median_low([extent(row) for row in rows if filled(row)] or [0])

    def rank(i: int) -> tuple[int, bool]:
        wide = extent(rows[i]) >= usual and 2 * len(filled(rows[i])) >= usual
        return names_found(rows[i], columns), wide

    return max(range(len(rows)), key=rank)


def is_total(row: Row) -> bool:
    return any(TOTAL.fullmatch(label.rstrip(":")) for label in filled(row)[:1])


def is_footer(row: Row, width: int, data: list[Row]) -> bool:
    """Whether a row at the end is a total or a remark. `data` are rows from the top of the table."""
    cells = filled(row)
    label = cells[0]
    if width < 2 or any(filled(other)[:1] == [label] for other in data if other != row):
        return False
    if is_total(row):
        return True
    if REMARK.match(label):
        return len(row) < width or len(cells) == 1
    is_prose = extent(row) == 1 and re.search(r"[^\W\d]{2}", label) is not None
    return is_prose and (len(row) == 1 or " " in label)
