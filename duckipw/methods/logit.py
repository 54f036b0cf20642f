"""Logistic regression; multinomial with three arms or more."""

import numpy as np

from duckipw.formula import Value, Values, total
from duckipw.methods.base import Method


class Logit(Method):
    def residuals(self, arm: Values, p: Values, eta: Values) -> Values:
        return [arm[k] - p[k] for k in range(1, self.arms)]

    def curvatures(self, arm: Values, p: Values, eta: Values) -> dict[tuple[int, int], np.ndarray]:
        return {
            (b, c): p[b + 1] * (total(p[: b + 1] + p[b + 2 :]) if b == c else -p[c + 1])
            for b in range(self.blocks)
            for c in range(b, self.blocks)
        }

    def loss(self, arm: Values, p: Values, eta: Values) -> np.ndarray:
        return -np.log(total(is_in * share for is_in, share in zip(arm, p, strict=True)))


class Fractional(Logit):
    """For an outcome model, whose response may lie between 0 and 1."""

    def loss(self, arm: Values, p: Values, eta: Values) -> np.ndarray:
        return -total(part * np.log(share) for part, share in zip(arm, p, strict=True))

    def mean_slope(self, mean: Value) -> Value:
        """d mean / d eta."""
        return mean * (1 - mean)
