"""Tests of the scores. Rao's asks whether a term foretells the treatment beyond what they already do."""

from dataclasses import dataclass, field

import numpy as np

from duckipw.basis.study import Study, solve

NEWTON_STEPS = 25
CLIFF_UNITS = 12  # that the scores expect of an arm past its last row; where they are right, that is about 1
CLIFF_CHANCE = 0.02  # their mean there: a lower one is a thin tail


@dataclass(frozen=True)
class Scores:
    """The chance of being in one arm, from a model that was fitted on `terms`."""

    study: Study
    arm: int
    terms: np.ndarray
    p: np.ndarray
    coefficients: np.ndarray = field(default_factory=lambda: np.empty(0))  # if they are known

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
        return cls(study, arm, terms, p, coefficients)

    @property
    def residual(self) -> np.ndarray:
        return self.study.relative_weight * (self.study.in_arm[self.arm] - self.p)

    def test(self, values: np.ndarray) -> np.ndarray:
        """The size, in standard errors, of each row of `values` as one more term."""
        weight, residual = self.study.relative_weight, self.residual
        curvature = weight * self.p * (1 - self.p)
        weighted = self.terms * curvature
        new = solve(weighted @ self.terms.T, weighted @ values.T).T @ self.terms
        np.subtract(values, new, out=new)
        sums = new @ residual
        floor = 1e-9 * np.einsum("ji,ji->j", values, values) + 1e-300  # for a term that the model has already
        if self.study.cluster is not None:
            return np.abs(sums) / np.sqrt((self.study.by_unit(new * residual) ** 2).sum(axis=1) + floor)
        # The mean of the expected and the observed variance, so that one surprising row proves nothing.
        return np.abs(sums) / np.sqrt(np.square(new, out=new) @ (weight * curvature + residual**2) / 2 + floor)


def cliff(study: Study, arm: int, ranking: np.ndarray, p: np.ndarray) -> tuple[float, float] | None:
    """Where an arm's rows end abruptly, as when everyone past some model's cut was treated.

    `ranking` rises with `p`, the chance of the arm. Returns its value at the arm's last row, and at the next.
    """
    last = ranking[study.in_arm[arm]].min()
    beyond = ranking < last
    if p[beyond].sum() < max(CLIFF_UNITS * study.rows_per_unit, CLIFF_CHANCE * beyond.sum()):
        return None
    return float(last), float(ranking[beyond].max())
