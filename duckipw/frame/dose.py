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

KNOTS = [0.05, 0.275, 0.5, 0.725, 0.95]  # as quantiles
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
    doses = f"(SELECT dose, count(*) AS n FROM (SELECT {dose} AS dose FROM {engine.table}) WHERE dose IS NOT NULL"
    few = engine.rows(f"SELECT DISTINCT {dose} FROM {engine.table} WHERE {dose} IS NOT NULL LIMIT {FEW_VALUES + 1}")
    counts = dict(sorted(engine.rows(f"FROM {doses} GROUP BY 1)"))) if len(few) <= FEW_VALUES else {}
    if len(few) < 3:
        raise InputError(
            f"The dose {column.name!r} has {len(few)} different values, and a curve needs 3. To compare two, leave "
            "out design."
        )
    zero_apart = len(few) > len(KNOTS) and zeros >= limits.ZERO_DOSE_SHARE * given
    knots = list(counts) if len(few) <= len(KNOTS) else _knots(engine, f"nullif({dose}, 0)" if zero_apart else dose)
    usual = [value for value, n in counts.items() if n >= limits.MIN_ARM_ROWS] or _round_steps(knots[0], knots[-1])
    arms = Arms((column.name,), f"CASE WHEN {dose} IS NULL THEN -1 ELSE 0 END", None, (given,), rows - given)
    return arms, Dose(Tilt(1), True, dose, None, tuple(knots), zero_apart, tuple(sorted({*usual, *[0.0] * zero_apart})))


def _knots(engine: Engine, dose: str) -> list[float]:
    """Quantiles; of the distinct values, where ties would merge some."""
    for distinct in ("", "DISTINCT"):
        values = f"SELECT {distinct} {dose} AS dose FROM {engine.table}"
        ((knots,),) = engine.rows(f"SELECT quantile_cont(dose, {literal(KNOTS)}) FROM ({values})")
        if len(set(knots)) == len(KNOTS):
            break
    return knots


def _round_steps(low: float, high: float) -> list[float]:
    """From 6 to 16 multiples of 1, 2 or 5 times a power of ten."""
    digits = -math.floor(math.log10((high - low) / 15))
    step = next(size for size in np.array([1, 2, 5, 10]) * 10.0**-digits if (high - low) / size <= 15)
    return [round(float(k * step), digits) for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
