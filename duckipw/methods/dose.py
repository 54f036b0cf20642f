"""The two weightings of a dose. Each formula runs on arrays in the solver, and as SQL in the templates.

A row's `marginals` are the terms of its dose and of its covariates. `centred` is those less their means in the group.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from duckipw.formula import Value, Values, exp, total
from duckipw.methods.base import Method

Constants = Mapping[str, Value]  # a group's: mean_j of each marginal, gamma_j for each coefficient, and a method's own
Keep = Callable[[Value], Value]  # marks a value that is used many times, so that SQL gives it a column


class Tilt(Method):
    """What the solver descends for `Balancing`: the sum of exp(eta)."""

    balances = True

    @property
    def blocks(self) -> int:
        return 1

    def probabilities(self, eta: Values) -> Values:
        return [exp(eta[0])]

    def residuals(self, arm: Values, p: Values, eta: Values) -> Values:
        return [-p[0]]

    def curvatures(self, arm: Values, p: Values, eta: Values) -> dict[tuple[int, int], np.ndarray]:
        return {(0, 0): p[0]}

    def loss(self, arm: Values, p: Values, eta: Values) -> np.ndarray:
        return p[0]


@dataclass(frozen=True)
class Balancing:
    """Entropy balancing for a dose. The weight is exp(gamma'c), for the constraints c.

    The weights keep the mean of every marginal, and make that of every product of dose and covariate zero.
    """

    scales: tuple[float, ...]  # of the covariates' terms
    moments: int
    powered: tuple[int, ...]  # the covariates whose powers keep their means too
    curves: int = 0  # the dose's terms beside the straight line, which then stand in for its powers
    bent: tuple[int, ...] = ()  # the covariates that are made uncorrelated with those as well

    def marginals(self, dose: Values, x: Values) -> Values:
        scaled = [value * scale for value, scale in zip(x, self.scales, strict=True)]
        higher = range(2, self.moments + 1)
        powered = [scaled[j] for j in self.powered] + dose[: not self.curves]
        return [*dose[: 1 + self.curves], *scaled, *(math.prod([value] * k) for k in higher for value in powered)]

    @cached_property
    def products(self) -> list[tuple[int, int]]:
        """The places among the marginals of each one's dose term and covariate."""
        first = 1 + self.curves
        lines = [(0, first + j) for j in range(len(self.scales))]
        return lines + [(a, first + j) for a in range(1, first) for j in self.bent]

    def constraints(self, centred: Values) -> Values:
        return [1, *centred, *(centred[a] * centred[j] for a, j in self.products)]

    def log_weight(self, centred: Values, known: Constants) -> Value:
        by_dose_term: dict[int, Values] = {}
        for k, (a, j) in enumerate(self.products, 1 + len(centred)):
            by_dose_term.setdefault(a, []).append(known[f"gamma_{k}"] * centred[j])
        return _predictor(centred, known) + total(centred[a] * total(parts) for a, parts in by_dose_term.items())

    def derivatives(self, centred: Values, known: Constants, w: Value, keep: Keep) -> tuple[Values, Values]:
        """For each parameter, the derivative of ln w and the estimating equation. The means kept are estimated too."""
        constraints, residuals = self.constraints(centred), (keep(1 - w), keep(-w))
        return constraints, [residuals[k > len(centred)] * c for k, c in enumerate(constraints)]


@dataclass(frozen=True)
class Density:
    """The dose's normal density over its normal density around a linear regression on the covariates.

    The parameters are the regression's coefficients, the dose's mean, and the logarithm of each density's variance.
    """

    scales: tuple[float, ...]

    def marginals(self, dose: Values, x: Values) -> Values:
        return [dose[0], *(value * scale for value, scale in zip(x, self.scales, strict=True))]

    def log_weight(self, centred: Values, known: Constants) -> Value:
        dose, residual = centred[0], centred[0] - _predictor(centred[1:], known)
        return (residual * residual / known["noise"] - dose * dose / known["variance"] + known["log_ratio"]) / 2

    def derivatives(self, centred: Values, known: Constants, w: Value, keep: Keep) -> tuple[Values, Values]:
        """As in `Balancing`. Each variance is divided by its degrees of freedom."""
        dose, terms, residual = centred[0], [1, *centred[1:]], keep(centred[0] - _predictor(centred[1:], known))
        z_2, rho_2 = keep(dose * dose / known["variance"]), keep(residual * residual / known["noise"])
        pull = keep(-residual / known["noise"])
        slopes = [*(pull * x for x in terms), dose / known["variance"], (z_2 - 1) / 2, (1 - rho_2) / 2]
        variances = [z_2 * known["variance_factor"] - 1, rho_2 * known["noise_factor"] - 1]
        return slopes, [*(residual * x for x in terms), dose, *variances]


def centre(marginals: Values, known: Constants) -> Values:
    return [value - known[f"mean_{j}"] for j, value in enumerate(marginals)]


def _predictor(terms: Values, known: Constants) -> Value:
    return total(known[f"gamma_{k}"] * term for k, term in enumerate([1, *terms]))
