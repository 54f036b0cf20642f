"""Curves in the user's words, such as "recency < 30 and frequency >= 4"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from duckipw.basis.curves import Curve, Ramp
from duckipw.basis.shapes import Logarithm
from duckipw.spec.design import MISSING, Term


@dataclass(frozen=True)
class Words:
    terms: Sequence[Term]  # one for each column of x
    logarithms: Sequence[Logarithm] = ()  # the columns after those
    categories: Sequence[str] = ()  # the large ones

    def cause(self, curve: Curve) -> str:
        """What a message names. The pieces of one curve or product share it."""
        if curve.kind == "rule":
            return "the rule " + " and ".join(map(self._comparison, _tightest(curve.ramps)))
        names = [self.terms[j].covariate for j in sorted(map(self._column, curve.ramps))]
        *others, last = dict.fromkeys(names + ([self.categories[curve.by_level.category]] if curve.by_level else []))
        if others:
            return f"the product of {', '.join(others)} and {last}"
        if curve.kind == "product":  # of a category's levels
            return last
        if curve.kind == "extreme":
            return f"the {'highest' if curve.ramps[0].width > 0 else 'lowest'} values of {last}"
        if curve.kind == "line":
            return last if curve.ramps[0].column < len(self.terms) else f"the logarithm of {last}"
        return self.curve_in(last)

    def curve_in(self, covariate: str) -> str:
        return f"a curve in {covariate}"

    def _column(self, ramp: Ramp) -> int:
        return ramp.column if ramp.column < len(self.terms) else self.logarithms[ramp.column - len(self.terms)].column

    def _value(self, ramp: Ramp, part: float) -> float:
        """The covariate's own value, this far up the ramp."""
        term, value = self.terms[self._column(ramp)], ramp.start + part * ramp.width
        if ramp.column >= len(self.terms):
            value = self.logarithms[ramp.column - len(self.terms)].undo(value)
        return float(f"{value / term.factor + term.centre:.12g}")

    def _comparison(self, ramp: Ramp) -> str:
        term, rises = self.terms[self._column(ramp)], ramp.width > 0
        if term.level == MISSING:
            return f"{term.covariate} is {'' if rises else 'not '}missing"
        if term.kind == "level":
            return f"{term.covariate} {'=' if rises else '<>'} {term.level}"
        if term.kind == "binary":
            return f"{term.name} = {self._value(ramp, 1):.12g}"
        return (
            f"{term.name} {'>=' if rises else '<'} {_roundest(*sorted(self._value(ramp, end) for end in (0, 1))):.12g}"
        )


def _tightest(ramps: Sequence[Ramp]) -> list[Ramp]:
    """Of two cuts on the same side of a column, one says it all."""
    by_side = {(r.column, r.width > 0): r for r in sorted(ramps, key=lambda r: r.start * math.copysign(1, r.width))}
    return sorted(by_side.values())


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and no higher than `high`."""
    largest = math.ceil(math.log10(max(abs(low), abs(high)) or 1))
    rounded = (round(end, digits) for digits in range(-largest, 12 - largest) for end in ((low + high) / 2, high))
    return next((value + 0.0 for value in rounded if low < value <= high), high)
