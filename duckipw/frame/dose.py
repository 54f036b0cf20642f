"""What the table says about a dose: which rows have one, where its spline bends, and where to read the curve."""

import math

import numpy as np

from duckipw import limits
from duckipw.engines.base import Engine
from duckipw.errors import InputError, row_count
from duckipw.methods.dose import Tilt
from duckipw.quoting import literal
from duckipw.spec.columns import Column, nan_as_null
from duckipw.spec.design import Arms
from duckipw.spec.doses import Dose

KNOTS = [0.01, 0.17, 0.5, 0.83, 0.99]  # as quantiles; far out, because past them the curve is straight
COMMON = [0.05, 0.95]
FEW_VALUES = 12  # up to here, the curve is read at each of them


def read_dose(engine: Engine, column: Column) -> tuple[Arms, Dose]:
    """Every row with a dose is in arm 0."""
    if not column.is_number:
        raise InputError(f"The dose {column.name!r} is {column.type}. Use a numeric column, or leave out design.")
    dose = f"({nan_as_null(column.as_number)})"
    ((rows, given, zeros, unusable),) = engine.rows(
        f"SELECT count(*), count({dose}), count_if({dose} = 0), count_if(abs({dose}) > 1e100) FROM {engine.table}"
    )
    if unusable:
        raise InputError(f"The dose {column.name!r} is infinite or past 1e100 in {row_count(unusable)}. Correct them.")
    given_rows = f"{engine.table} WHERE {dose} IS NOT NULL"
    few = engine.rows(f"SELECT DISTINCT {dose} FROM {given_rows} LIMIT {FEW_VALUES + 1}")
    counted = f"SELECT {dose}, count(*) FROM {given_rows} GROUP BY 1 ORDER BY 1 ASC"
    counts = dict(engine.rows(counted)) if len(few) <= FEW_VALUES else {}
    if len(few) < 3:
        raise InputError(
            f"The dose {column.name!r} has {len(few)} different values, and a curve needs 3. To compare two, leave "
            "out design."
        )
    zero_apart = len(few) > len(KNOTS) and zeros >= limits.ZERO_DOSE_SHARE * given
    if len(few) <= len(KNOTS):
        low, high, knots = min(counts), max(counts), list(counts)
    else:
        low, high, *knots = _quantiles(engine, f"nullif({dose}, 0)" if zero_apart else dose)
    usual = [value for value, n in counts.items() if n >= limits.MIN_ARM_ROWS] or _round_steps(low, high)
    arms = Arms((column.name,), f"CASE WHEN {dose} IS NULL THEN -1 ELSE 0 END", None, (given,), rows - given)
    usual = sorted({*usual, *[0.0] * zero_apart})
    return arms, Dose(Tilt(1), True, dose, None, (low, high), tuple(knots), zero_apart, tuple(usual))


def _quantiles(engine: Engine, dose: str) -> list[float]:
    """COMMON and KNOTS; of the distinct values, where ties would merge some."""
    for distinct in ("", "DISTINCT"):
        values = f"SELECT {distinct} {dose} AS dose FROM {engine.table}"
        ((found,),) = engine.rows(f"SELECT quantile_cont(dose, {literal(COMMON + KNOTS)}) FROM ({values})")
        if len(set(found[2:])) == len(KNOTS):
            break
    return found


def _round_steps(low: float, high: float) -> list[float]:
    """From 6 to 16 multiples of 1, 2 or 5 times a power of ten."""
    digits = -math.floor(math.log10((high - low) / 15))
    step = next(size for size in np.array([1, 2, 5, 10]) * 10.0**-digits if (high - low) / size <= 15)
    return [round(float(k * step), digits) for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
