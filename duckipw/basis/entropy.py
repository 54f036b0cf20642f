"""Entropy balancing (Hainmueller 2012) within a tolerance, which is a ridge on its dual (Wang and Zubizarreta 2020).

An arm's weights are exp(terms x coefficients). Their mean of each term misses the target's by penalty x coefficient.
"""

from functools import reduce

import numpy as np

from duckipw.basis.matrix import Matrix
from duckipw.formula import exp

MAX_STEPS = 200


class Total:
    """A sum to which workers add at once. Each has its own part, so that the rounding does not depend on timing."""

    def __init__(self) -> None:
        self._parts: dict[int, np.ndarray] = {}

    def add(self, values: np.ndarray, worker: int) -> None:
        self._parts[worker] = self._parts.get(worker, 0) + values

    def value(self) -> np.ndarray:
        return reduce(np.add, (self._parts[worker] for worker in sorted(self._parts)))


class Balancer:
    """Newton's method for one arm. `add` all the rows, in any parts, and `advance`, while it is `running`."""

    def __init__(self, penalty: np.ndarray, start: np.ndarray, last_gain: float) -> None:
        self.penalty, self.coefficients, self.last_gain = penalty, start, last_gain
        self.running, self.imbalance = True, np.zeros(len(start))  # the target's means less the arm's
        self._base, self._loss, self._steps = start, np.inf, 0
        self._sums, self._hessian = Total(), Total()

    def add(self, terms: Matrix, weight: np.ndarray, worker: int = 0) -> None:
        """Rows of the arm with their sampling weights."""
        tilted = weight * exp(terms.predict(self.coefficients))
        self._sums.add(terms.sums(tilted), worker)
        self._hessian.add(terms.gram(tilted), worker)

    def advance(self, target: np.ndarray) -> None:
        """`target` sums the terms over the target population."""
        size, point, sums, hessian = target[0], self.coefficients, self._sums.value(), self._hessian.value()
        loss = (sums[0] - target @ point) / size + self.penalty @ point**2 / 2
        self._steps += 1
        if loss <= self._loss + 1e-13:
            self._base, self._loss, self.imbalance = point, loss, (target - sums) / size
            gradient = self.imbalance - self.penalty * point
            step = np.linalg.solve(hessian / size + np.diag(self.penalty), gradient)
            self.coefficients, self.running = point + step, gradient @ step > self.last_gain
        else:
            self.coefficients = self._base + (point - self._base) / 4
        if self._steps == MAX_STEPS:  # the balance table shows how far it got
            self.coefficients, self.running = self._base, False
        self._sums, self._hessian = Total(), Total()
