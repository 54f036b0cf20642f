"""What a covariate's values suggest: where its bulk lies, and where a curve in it may bend."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckipw.basis.curves import Curve, Ramp

# From this many rows, the quantiles at which a curve may bend.
KNOTS = {4_000: (0.005, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.995), 500: (0.03, 0.2, 0.5, 0.8, 0.97), 0: (0.5,)}
BUMPS = {4_000: 24, 0: 14}  # from this many rows
FAR = 3  # a gap this many times as wide as the values before it sets those after it apart
HEAPED_SHARE = 0.01  # of the rows, at the lowest or highest value
SKEW = 3  # how many times as long as the lower tail the upper must be
FACTOR_SPREADS = 3  # a factor of a product stops growing here, so that no few rows carry it


class Logarithm(NamedTuple):
    """An inverse hyperbolic sine, which acts as a logarithm on all but the lowest values, and takes any."""

    column: int
    origin: float
    unit: float

    def at(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh((x[self.column] - self.origin) / self.unit)

    def undo(self, value: float) -> float:
        return self.origin + self.unit * float(np.sinh(value))


@dataclass(frozen=True)
class Shape:
    column: int
    values: np.ndarray  # sorted
    bulk: np.ndarray  # the same without outliers, and without a heap at either end, such as zeros or -999

    @classmethod
    def of(cls, column: int, values: np.ndarray) -> "Shape":
        ordered = np.sort(values)
        low, high = ordered.searchsorted(ordered[0], "right"), ordered.searchsorted(ordered[-1])
        if low >= high:  # a flag
            return cls(column, ordered, ordered)
        heap = max(HEAPED_SHARE * len(ordered), 3)
        bulk = ordered[low if low >= heap else 0 : high if len(ordered) - high >= heap else None]
        return cls(column, ordered, bulk[len(bulk) - _before_gap(-bulk[::-1]) : _before_gap(bulk)])

    @property
    def is_flag(self) -> bool:
        return self.bulk is self.values

    @property
    def has_outliers(self) -> bool:
        reach = max(self.bulk[0] - self.values[0], self.values[-1] - self.bulk[-1])
        return bool(reach > self.bulk[-1] - self.bulk[0] > 0)

    @property
    def is_skewed(self) -> bool:
        """Whether the upper tail is long, as that of money is."""
        low, middle, high = self._quantiles(0.02, 0.5, 0.98)
        return not self.is_flag and high - middle > SKEW * (middle - low) > 0

    def logarithm(self) -> Logarithm:
        low, near = self._quantiles(0, 0.05)
        return Logarithm(self.column, low, max(near, self.bulk[self.bulk.searchsorted(low, "right")]) - low)

    def step(self) -> Ramp | None:
        """A factor that levels off either side of the median."""
        low, middle, high = self._quantiles(0.3, 0.5, 0.7)
        return Ramp(self.column, middle, (high - low) / 2, -1.0) if high > low and not self.is_flag else None

    def factor(self) -> Ramp:
        """The covariate, centred, for use in products."""
        values = self.bulk if self.has_outliers else self.values
        centre = float(values.mean())
        width = values[-1] - values[0] if self.is_flag else FACTOR_SPREADS * values.std()
        return Ramp(self.column, centre, float(width), -1.0)

    def line(self) -> Curve:
        """The covariate, as far as its outliers."""
        values = self.bulk if self.has_outliers else self.values
        return Curve("line", (Ramp.between(self.column, values[0], values[-1]),))

    def extremes(self) -> list[Curve]:
        ends = [(self.bulk[end], self.values[end]) for end in (0, -1)]
        return [Curve("extreme", (Ramp.between(self.column, inner, outer),)) for inner, outer in ends if inner != outer]

    def curves(self) -> list[Curve]:
        """A square, and a linear spline whose pieces each run from a knot to the nearer end."""
        low, high = self.bulk[0], self.bulk[-1]
        if self.is_flag or low == high:
            return []
        shares = next(shares for rows, shares in KNOTS.items() if len(self.bulk) >= rows)
        ends = dict(zip(self._quantiles(*shares), (low if share < 0.5 else high for share in shares), strict=True))
        hinges = [(Ramp.between(self.column, knot, end),) for knot, end in ends.items() if low < knot < high]
        square = Ramp(self.column, self.factor().start, float(high - low), -1.0)
        return [Curve("curve", ramps) for ramps in [(square, square), *hinges]]

    def bumps(self) -> list[Curve]:
        """A linear spline with many knots, whose pieces each rise and fall again, for what goes up and down."""
        count = next(count for rows, count in BUMPS.items() if len(self.bulk) >= rows)
        knots = sorted({*self._quantiles(*np.arange(count) / count), float(self.bulk[-1])})
        sides = zip(knots, knots[1:], knots[2:], strict=False)
        return [Curve("curve", tuple(Ramp.between(self.column, end, top) for end in (a, b))) for a, top, b in sides]

    def _quantiles(self, *shares: float) -> list[float]:
        return [float(self.bulk[int(share * len(self.bulk))]) for share in shares]


def _before_gap(ordered: np.ndarray) -> int:
    """How many values come before the first wide gap in the upper half."""
    half = len(ordered) // 2
    spanned = ordered[half:-1] - ordered[half // 2]
    wide = np.flatnonzero((ordered[half + 1 :] - ordered[half:-1] > FAR * spanned) & (spanned > 0))
    return half + 1 + int(wide[0]) if len(wide) else len(ordered)
