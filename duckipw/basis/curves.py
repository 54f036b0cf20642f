"""The one form of every added term: a product of up to three ramps.

A ramp is a covariate, rescaled and held between two bounds. A wide one is a piece of a spline or a factor of an
interaction, and a steep one is a comparison in a rule. So one SQL expression can evaluate any group's terms.
"""

from collections.abc import Sequence
from typing import NamedTuple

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
    shared = {ramp: ramp.at(x) for ramp in {r for curve in curves if len(curve.ramps) > 1 for r in curve.ramps}}
    for into, (_, ramps, by_level) in zip(values, curves, strict=True):
        into[:] = shared[ramps[0]] if len(ramps) > 1 else ramps[0].at(x) if ramps else 1
        for ramp in ramps[1:]:
            into *= shared[ramp]
        if by_level:
            into *= np.take(by_level.values, codes[by_level.category])
    return values
