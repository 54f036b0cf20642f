"""Least squares, for outcome models. As in logistic regression, arm[1] is the response."""

import numpy as np

from duckipw.formula import Value, Values
from duckipw.methods.logit import Logit


class Linear(Logit):
    linear = True

    def start(self, shares: np.ndarray) -> np.ndarray:
        return shares[1:]

    def probabilities(self, eta: Values) -> Values:
        return [1 - eta[0], eta[0]]

    def curvatures(self, arm: Values, p: Values, eta: Values) -> dict[tuple[int, int], np.ndarray]:
        return {(0, 0): np.ones_like(eta[0])}

    def loss(self, arm: Values, p: Values, eta: Values) -> np.ndarray:
        return (arm[1] - p[1]) ** 2 / 2

    def mean_slope(self, mean: Value) -> Value:
        return 1
