"""The ways to read a column of text, each as a SQL expression over `cell`."""

import re
from dataclasses import dataclass

from duckipw.quoting import literal

MISSING_TEXT = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"]
# These may be real levels of a category.
MISSING_VALUE = [*MISSING_TEXT, "none", "nil", "nat", "n.a.", "missing", ".", "-", "--", "–", "—", "?"]
TRUE = ["true", "yes", "y", "t", "1", "ja", "wahr", "oui", "vrai", "はい"]
FALSE = ["false", "no", "n", "f", "0", "nein", "falsch", "non", "faux", "いいえ"]
SYMBOLS = "$€£¥￥₹%"
TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
DAY_FIRST = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"]
MONTH_FIRST = ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"]
YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"]
MONTH_NAMED = ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]

# Cells that were meant as numbers or dates, whether or not they can be read.
# Unicode classes such as \pL would make these thirty times slower.
NUMBER_LIKE = (
    rf"[-+−(]?[{SYMBOLS}]? ?[-−]?[.,]?[\d０-９]([\d０-９.,'’ \xa0\x{{202f}}]*[\d０-９])?([eE][-+]?\d+)?"
    rf"([ \xa0]?[{SYMBOLS}円]|[ \xa0][a-zA-Zµ°/]+)?[-)]?|\d+[.,]\d+[a-zA-Z]+"
)
DATE_LIKE = (
    r"(\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d{4}[-/.年]\d\d?[-/.月]\d\d?日?"
    r"|\d\d?[- ][a-zA-Z]+[- ]\d{2,4}|[a-zA-Z]+ \d\d?,? \d{4})([ T].*)?"
)
VERSION_LIKE = r"\d+\.\d\d?\.\d\d?(\.\d+)*"
PADDING = r"[\t \xa0\x{1680}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}]*"
TRIMMED = "trim(replace(cell, chr(9), ' '))"  # Without its PADDING.


def matching(pattern: str) -> str:
    return f"regexp_full_match(cell, {literal(f'{PADDING}({pattern}){PADDING}')})"


def among(words: list[str]) -> str:
    return matching("(?i)" + "|".join(map(re.escape, words)))


IS_QUANTITY = f"({matching(f'{NUMBER_LIKE}|{DATE_LIKE}')} AND NOT {matching(VERSION_LIKE)})"


@dataclass(frozen=True)
class Reading:
    value: str  # NULL for a cell that is missing or does not fit.
    missing: str = among(MISSING_VALUE)

    @property
    def misfit(self) -> str:
        return f"CASE WHEN cell IS NULL OR ({self.value}) IS NOT NULL THEN false ELSE NOT {self.missing} END"


EMPTY = Reading("CAST(NULL AS DOUBLE)")
VERBATIM = Reading(f"nullif({TRIMMED}, '')", "true")
TEXT = Reading(f"CASE WHEN NOT {among(MISSING_TEXT)} THEN {TRIMMED} END", "true")
WORDS = Reading(f"CASE WHEN NOT {among(MISSING_TEXT)} AND NOT {IS_QUANTITY} THEN {TRIMMED} END", among(MISSING_TEXT))
# Here and below, the first test spares the usual spelling a pattern, which takes several times as long.
BOOLEAN = Reading(
    f"CASE WHEN cell = 'false' THEN false WHEN cell = 'true' THEN true WHEN {among(TRUE)} THEN true "
    f"WHEN {among(FALSE)} THEN false END",
    among(MISSING_TEXT),
)
# DuckDB's own cast would round 2.6 and accept 0x1F and 18_24.
INTEGERS = [
    Reading(
        f"CASE WHEN CAST(TRY_CAST(cell AS {kind}) AS VARCHAR) = cell THEN TRY_CAST(cell AS {kind}) "
        f"WHEN {matching('[-+][0-9]+|0|[1-9][0-9]*')} THEN TRY_CAST({TRIMMED} AS {kind}) END"
    )
    for kind in ("BIGINT", "HUGEINT")
]
CODES = Reading(f"CASE WHEN {matching('[0-9]+')} THEN {TRIMMED} END")


def hours(pattern: str) -> Reading:
    """Times of day and durations."""
    parts = (
        f"coalesce(TRY_CAST(split_part(ltrim({TRIMMED}, '-'), ':', {k + 1}) AS DOUBLE), 0) / {60**k}" for k in range(3)
    )
    sign = "CASE WHEN contains(cell, '-') THEN -1 ELSE 1 END"
    return Reading(f"CASE WHEN {matching(pattern)} THEN {sign} * ({' + '.join(parts)}) END")


# A column has one form or the other: beside 1:02:03, 12:30 could be hours or minutes.
LONG_TIMES = hours(r"-?\d+:[0-5]\d:[0-5]\d(\.\d+)?")
SHORT_TIMES = hours(r"-?\d+:[0-5]\d")


def number(decimal: str, symbol: str = "") -> Reading:
    """Numbers with this decimal mark, thousands in groups, and perhaps a currency or percent sign."""
    group = "," if decimal == "." else "."
    text = f"translate({TRIMMED}, '０１２３４５６７８９．，－−\u00a0\u202f’', '0123456789.,--  ''')"
    if symbol:
        text = f"regexp_replace({text}, {literal(f' ?{re.escape(symbol)} ?')}, '')"
    text = rf"regexp_replace({text}, '^\((.*)\)$|^(.*)-$', '-\1\2')"
    whole = rf"(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
    # `text` appears once: DuckDB would hoist a repeat out of the slow branch and run it for every cell.
    pattern = rf"^[-+]?{whole}([{decimal}]\d*)?([eE][-+]?\d+)?$"
    marks = literal(f"{decimal}{group} '")
    spelled = f"TRY_CAST(translate(regexp_extract({text}, {literal(pattern)}), {marks}, '.') AS DOUBLE)"
    if symbol == "%":  # Beside 12%, a bare 0.12 could be on either scale. Zero is the same on both.
        return Reading(f"CASE WHEN contains(cell, '%') THEN {spelled} WHEN cell = '0' THEN 0 END")
    plain = "cell" if decimal == "." else "replace(cell, ',', '.')"
    unusual = "contains(cell, '_')" if decimal == "." else "contains(cell, '_') OR contains(cell, '.')"
    quick = f"CASE WHEN {unusual} THEN NULL ELSE nullif(TRY_CAST({plain} AS DOUBLE), 'NaN'::DOUBLE) END"
    return Reading(f"coalesce({quick}, {spelled})")


def dates(formats: list[str], *, any_year: bool = False) -> list[Reading]:
    """As DATE, and then as TIMESTAMP."""
    # %Y would read 24 as the year 24.
    text = TRIMMED if any_year else f"CASE WHEN {matching(r'.*[0-9]{4}.*')} THEN {TRIMMED} END"
    timed = [day + time for day in formats for time in TIMES]
    day = f"try_strptime({text}, {literal(formats)})"
    return [
        Reading(f"CASE WHEN {day} = CAST({day} AS DATE) THEN CAST({day} AS DATE) END"),
        Reading(f"make_timestamp(epoch_us(try_strptime({text}, {literal(formats if any_year else timed)})))"),
    ]


ISO_DAY = r"\d{4}-\d\d-\d\d"
ISO_TIME = ISO_DAY + r"([ T]\d\d?:\d\d(:[\d.]+)?)?"
ISO_DATES = [
    Reading(f"CASE WHEN {matching(ISO_DAY)} THEN TRY_CAST({TRIMMED} AS DATE) END"),
    Reading(
        f"CASE WHEN {matching(ISO_TIME)} THEN TRY_CAST({TRIMMED} AS TIMESTAMP) "
        f"WHEN {matching(ISO_TIME + ' ?(Z|UTC|[-+][0-9:]+)')} "
        f"THEN make_timestamp(epoch_us(TRY_CAST({TRIMMED} AS TIMESTAMPTZ))) END"
    ),
]
