"""Whom an effect is for. A row in arm a weighs h / p[a], where p holds every arm's probability."""

from collections.abc import Callable
from dataclasses import dataclass

from duckipw.formula import Value, Values, call, choose, total


@dataclass(frozen=True)
class Estimand:
    """`focal` marks with 1 the arm whose effect is asked for; `arm` the arm that a row is in."""

    tilt: Callable[[Values, Values], Value]  # (p, focal) -> h
    elasticities: Callable[[Values, Values], Values]  # (p, focal) -> d log h / d log p[k]
    # (arm, focal) -> 1 for a row of the target population. None where that population is itself
    # a weighting by h, and has no size to sum an effect over.
    membership: Callable[[Values, Values], Value] | None


def _pick(values: Values, focal: Values) -> Value:
    return total(value * mark for value, mark in zip(values, focal, strict=True))


def _harmonic(p: Values, focal: Values) -> Value:
    return 1 / total(1 / share for share in p)


def _is_smallest(p: Values, focal: Values) -> Values:
    ties = total(choose(f"{share} = {call('least', *p)}", 1, 0) for share in p)
    return [choose(f"{share} = {call('least', *p)}", 1.0 / ties, 0) for share in p]


ESTIMANDS = {
    "ATT": Estimand(_pick, lambda p, focal: focal, _pick),
    "ATE": Estimand(lambda p, focal: 1, lambda p, focal: [0] * len(p), lambda arm, focal: 1),
    "ATU": Estimand(lambda p, focal: p[0], lambda p, focal: [1] + [0] * len(p[1:]), lambda arm, focal: arm[0]),
    "ATO": Estimand(_harmonic, lambda p, focal: [_harmonic(p, focal) / share for share in p], None),
    "ATM": Estimand(lambda p, focal: call("least", *p), _is_smallest, None),
}
MAIN_ESTIMANDS = ("ATT", "ATE", "ATU")
