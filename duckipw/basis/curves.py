"""The one form of every added term: a product of up to three ramps.

A ramp is a covariate, rescaled and held between two bounds. A wide one is a piece of a spline or a factor of an
interaction, and a steep one is a comparison in a rule. So one SQL expression can evaluate any group's terms.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

MAX_RAMPS = 3


class Ramp(NamedTuple):
    """(x - start) / width, held between `floor` and 1. With a negative width it rises as x falls."""

    column: int
    start: float
    width: float
    floor: float = 0.0

    @classmethod
    def between(cls, column: int, start: float, end: float) -> "Ramp":
        return cls(column, float(start), float(end - start))

    def at(self, x: np.ndarray) -> np.ndarray:
        scaled = x[self.column] - self.start
        scaled /= self.width
        return scaled.clip(self.floor, 1.0, out=scaled)


class ByLevel(NamedTuple):
    """A factor that depends on the level of a large category."""

    category: int
    values: tuple[float, ...]  # by the level's place among all terms


class Curve(NamedTuple):
    kind: str  # line, curve, extreme (values set apart from the rest), product or rule
    ramps: tuple[Ramp, ...]
    by_level: ByLevel | None = None


def evaluate(curves: Sequence[Curve], x: np.ndarray, codes: Sequence[np.ndarray] | np.ndarray = ()) -> np.ndarray:
    """(curves, rows)."""
    values = np.empty((len(curves), x.shape[1]))
    for into, found in zip(values, each_curve(curves, x, codes), strict=True):
        into[:] = found
    return values


def each_curve(curves: Sequence[Curve], x: np.ndarray, codes: Sequence[np.ndarray] | np.ndarray) -> Iterator[Any]:
    shared = {ramp: ramp.at(x) for ramp in {r for curve in curves if len(curve.ramps) > 1 for r in curve.ramps}}
    for _, ramps, by_level in curves:
        factors = [shared[ramp] if ramp in shared else ramp.at(x) for ramp in ramps]
        factors += [np.take(by_level.values, codes[by_level.category])] if by_level else []
        yield reduce(np.multiply, factors) if factors else 1.0
