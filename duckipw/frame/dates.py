"""Refuse dates that are held as text or as digits, which a model would take for levels or for uneven numbers."""

import re
from collections.abc import Sequence
from datetime import datetime

from duckipw.engines.base import Engine
from duckipw.errors import InputError
from duckipw.spec.columns import Column

MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
ISO_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?([ T]\d\d?:.*)?")
OTHER_DATE = re.compile(
    rf"(\d\d?([-/.])\d\d?\2(\d\d)?\d\d|(\d\d?[- ]?{MONTH}|{MONTH} \d\d?),?[- ]?(\d\d)?\d\d"
    r"|(19|20)\d\d\.?(0[1-9]|1[0-2])\.?[0-3]\d)(,? \d\d?:.*)?",
    re.IGNORECASE,
)
FEW_LEVELS = 20
RARE_LEVEL_ROWS = 20
MAX_RARE_SHARE = 0.01
MOST = 0.9  # the rest may be words such as 'unknown', or placeholders
# Each layout, and the place value of its month.
DIGITS = {"%Y%m": 1, "%Y%m%d": 100, "%Y%m%d%H%M%S": 100_000_000}


def refuse_dates_as_text(engine: Engine, column: Column, levels: Sequence[str | None], rows: int) -> None:
    """A few dates with many rows each, such as cohorts, make a sound category."""
    texts = [level.strip() for level in levels if level]
    iso = [text for text in texts if ISO_DATE.fullmatch(text)]
    dates = iso + [text for text in texts if OTHER_DATE.fullmatch(text)]
    if len(dates) <= max(FEW_LEVELS, MOST * len(texts)):
        return
    ((rare,),) = engine.rows(
        f"""SELECT sum(n) FROM (SELECT count(*) AS n FROM {engine.table} GROUP BY {column.as_text})
        WHERE n < {RARE_LEVEL_ROWS}"""
    )
    if (rare or 0) > MAX_RARE_SHARE * rows:
        remedy = (
            f"{'TRY_' * (len(iso) < len(levels) - (None in levels))}CAST({column.sql} AS TIMESTAMP)"
            if len(iso) == len(dates)
            else f"strptime({column.sql}, '%d/%m/%Y'), with the format that it has"
        )
        raise InputError(
            f"The covariate {column.name!r} holds dates as text, such as {min(dates)!r}, so each date would be a level "
            f"of its own. Cast it: {remedy}. If you want those levels, name it in categorical."
        )


def refuse_dates_as_digits(engine: Engine, source: str, column: Column, low: float, high: float) -> None:
    """As numbers, 20221231 and 20230101 lie 8,870 apart. Only a column with such an extreme is read."""
    for layout, unit in DIGITS.items():
        if not (_is_date(low, layout) or _is_date(high, layout)):
            continue
        x = column.as_number
        month = f"floor({x} / {unit})"
        in_range = f"{month} BETWEEN 190001 AND 210012"
        day = f"floor({x} * 100 / {unit}) % 100 BETWEEN 1 AND 31" if unit > 1 else "true"
        is_date = f"{in_range} AND {month} % 100 BETWEEN 1 AND 12 AND {day} AND {x} = floor({x})"
        ((near, dates, first, last),) = engine.rows(
            f"""SELECT count_if({in_range}), count_if({is_date}), min(CASE WHEN {is_date} THEN {x} END),
                max(CASE WHEN {is_date} THEN {x} END) FROM {source}"""
        )
        # Within one month, or for months within one year, the numbers are evenly spaced.
        period = max(unit, 100)
        if dates and dates > MOST * near and first // period < last // period and _are_most(engine, source, x, dates):
            raise InputError(
                f"The covariate {column.name!r} holds dates written as numbers, such as {last:.0f}, which jump at the "
                f"end of each month or year. Cast it: {_as_date(column, unit)}. If it is a quantity, write it as "
                f"{column.sql} * 1.0."
            )


def _as_date(column: Column, unit: int) -> str:
    """SQL that every engine reads alike, and in which a placeholder such as 0 becomes NULL."""
    x = column.sql if column.is_integer else f"CAST({column.sql} AS BIGINT)"
    month, day = (f"{x} % 100" if place == 1 else f"{x} // {place} % 100" for place in (unit, unit // 100))
    return f"TRY_CAST(concat_ws('-', {x} // {100 * unit}, {month}, {day if unit > 1 else 1}) AS DATE)"


def _are_most(engine: Engine, source: str, x: str, dates: int) -> bool:
    """Of the values, apart from the placeholders for no date: zero and less, or nines."""
    ((values,),) = engine.rows(f"SELECT count_if({x} > 0 AND {x} NOT BETWEEN 99990000 AND 99999999) FROM {source}")
    return dates > MOST * values


def _is_date(value: float, layout: str) -> bool:
    try:
        date = datetime.strptime(digits := f"{value:.0f}", layout)
    except ValueError:
        return False
    return 1900 <= date.year <= 2100 and date.strftime(layout) == digits
