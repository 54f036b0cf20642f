"""Probit regression."""

import numpy as np

from duckipw.formula import Value, Values, normal_cdf, normal_density
from duckipw.methods.logit import Logit


class Probit(Logit):
    needs_eta = True

    @property
    def needs_two_arms(self) -> bool:
        return True

    def start(self, shares: np.ndarray) -> np.ndarray:
        return super().start(shares) / 2

    def probabilities(self, eta: Values) -> Values:
        return [normal_cdf(-eta[0]), normal_cdf(eta[0])]

    def log_slope(self, k: int, block: int, p: Values, eta: Values) -> Value:
        return (2 * k - 1) * normal_density(eta[0]) / p[k]

    def residuals(self, arm: Values, p: Values, eta: Values) -> Values:
        return [(arm[1] / p[1] - arm[0] / p[0]) * normal_density(eta[0])]

    def curvatures(self, arm: Values, p: Values, eta: Values) -> dict[tuple[int, int], np.ndarray]:
        (residual,) = self.residuals(arm, p, eta)
        return {(0, 0): np.maximum(residual * (residual + eta[0]), 0)}
