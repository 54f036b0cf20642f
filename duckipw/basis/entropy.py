"""Entropy balancing (Hainmueller 2012) within a tolerance, which is a ridge on its dual (Wang and Zubizarreta 2020).

An arm's weights are exp(terms x coefficients). Their mean of each term misses the target's by penalty x coefficient.
"""

import numpy as np

from duckipw.basis.matrix import Matrix
from duckipw.formula import exp

MAX_STEPS = 200


class Balancer:
    """Newton's method for one arm. `add` all the rows, in any parts, and `advance`, while it is `running`."""

    def __init__(self, penalty: np.ndarray, start: np.ndarray, last_gain: float) -> None:
        self.penalty, self.coefficients, self.last_gain = penalty, start, last_gain
        self.running, self.imbalance = True, np.zeros(len(start))  # the target's means less the arm's
        self._base, self._loss, self._steps = start, np.inf, 0
        self._clear()

    def _clear(self) -> None:
        self._target, self._sums = np.zeros((2, len(self.penalty)))
        self._hessian: np.ndarray | float = 0.0

    def add(self, terms: Matrix, weight: np.ndarray, target: np.ndarray) -> None:
        """Rows of the arm with their sampling weights, and sums of the terms over rows of the target population."""
        tilted = weight * exp(terms.predict(self.coefficients))
        self._target += target
        self._sums += terms.sums(tilted)
        self._hessian += terms.gram(tilted)

    def advance(self) -> None:
        size, point = self._target[0], self.coefficients
        loss = (self._sums[0] - self._target @ point) / size + self.penalty @ point**2 / 2
        self._steps += 1
        if loss <= self._loss + 1e-13:
            self._base, self._loss, self.imbalance = point, loss, (self._target - self._sums) / size
            gradient = self.imbalance - self.penalty * point
            step = np.linalg.solve(self._hessian / size + np.diag(self.penalty), gradient)
            self.coefficients, self.running = point + step, gradient @ step > self.last_gain
        else:
            self.coefficients = self._base + (point - self._base) / 4
        if self._steps == MAX_STEPS:  # the balance table shows how far it got
            self.coefficients, self.running = self._base, False
        self._clear()
