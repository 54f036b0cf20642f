"""Entropy balancing for the ATE: each arm is tilted to the means of all rows.

Its p[a] is the inverse of arm a's weight, and may pass 1.
"""

import numpy as np

from duckipw.formula import Value, Values, exp, total
from duckipw.methods.base import Method


class Entropy(Method):
    balances = True
    sums_to_one = False

    @property
    def blocks(self) -> int:
        return self.arms

    def start(self, shares: np.ndarray) -> np.ndarray:
        return np.log(shares)

    def probabilities(self, eta: Values) -> Values:
        return [1 / (exp(-own) + 1e-80) for own in eta]

    def log_slope(self, k: int, block: int, p: Values, eta: Values) -> Value:
        return int(k == block)

    def residuals(self, arm: Values, p: Values, eta: Values) -> Values:
        return [arm[k] / p[k] - 1 for k in range(self.arms)]

    def curvatures(self, arm: Values, p: Values, eta: Values) -> dict[tuple[int, int], np.ndarray]:
        return {(k, k): arm[k] / p[k] for k in range(self.arms)}

    def loss(self, arm: Values, p: Values, eta: Values) -> np.ndarray:
        return total(arm[k] / p[k] + eta[k] for k in range(self.arms))
