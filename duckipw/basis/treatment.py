"""Rao's score test: does a term foretell the treatment beyond what the scores already do?"""

from dataclasses import dataclass

import numpy as np

from duckipw.basis.study import Study, solve

NEWTON_STEPS = 25


@dataclass(frozen=True)
class Scores:
    """The chance of being in one arm, from a model that was fitted on `terms`."""

    study: Study
    arm: int
    terms: np.ndarray
    p: np.ndarray

    @classmethod
    def logistic(cls, study: Study, arm: int, terms: np.ndarray) -> "Scores":
        """A logistic regression, with a slight ridge against separation."""
        weight, coefficients, ridge = study.relative_weight, np.zeros(len(terms)), 0.01
        for _ in range(NEWTON_STEPS):
            p = 0.5 + 0.5 * np.tanh(coefficients @ terms / 2)
            gradient = terms @ (weight * (study.in_arm[arm] - p)) - ridge * coefficients
            step = solve((terms * (weight * p * (1 - p))) @ terms.T + ridge * np.eye(len(terms)), gradient)
            if step @ gradient < 0.01:
                break
            coefficients += step
        return cls(study, arm, terms, p)

    @property
    def residual(self) -> np.ndarray:
        return self.study.relative_weight * (self.study.in_arm[self.arm] - self.p)

    def test(self, values: np.ndarray) -> np.ndarray:
        """The size, in standard errors, of each row of `values` as one more term."""
        weight, residual = self.study.relative_weight, self.residual
        curvature = weight * self.p * (1 - self.p)
        weighted = self.terms * curvature
        new = values - solve(weighted @ self.terms.T, weighted @ values.T).T @ self.terms
        sums = new @ residual
        floor = 1e-9 * np.einsum("ji,ji->j", values, values) + 1e-300  # for a term that the model has already
        if self.study.cluster is not None:
            return np.abs(sums) / np.sqrt((self.study.by_unit(new * residual) ** 2).sum(axis=1) + floor)
        # The mean of the expected and the observed variance, so that one surprising row proves nothing.
        return np.abs(sums) / np.sqrt(np.square(new, out=new) @ (weight * curvature + residual**2) / 2 + floor)
