"""Inverse probability tilting for the ATE: entropy balancing's equations with a logistic link."""

import numpy as np

from duckipw.formula import Value, Values, exp, total
from duckipw.methods.entropy import Entropy


class Ipt(Entropy):
    def start(self, shares: np.ndarray) -> np.ndarray:
        return np.log(shares / (1 - shares))

    def probabilities(self, eta: Values) -> Values:
        return [1 / (1 + exp(-own)) for own in eta]

    def log_slope(self, k: int, block: int, p: Values, eta: Values) -> Value:
        return (1 - p[k]) * int(k == block)

    def curvatures(self, arm: Values, p: Values, eta: Values) -> dict[tuple[int, int], np.ndarray]:
        return {(k, k): arm[k] * exp(-eta[k]) for k in range(self.arms)}

    def loss(self, arm: Values, p: Values, eta: Values) -> np.ndarray:
        return super().loss(arm, p, eta) - total(arm[k] * eta[k] for k in range(self.arms))
