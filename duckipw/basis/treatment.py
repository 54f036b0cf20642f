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
        sums, parts = self._score(values)
        floor = 1e-9 * np.einsum("ji,ji->j", values, values) + 1e-300  # for a term that the model has already
        return np.abs(sums) / np.sqrt(np.einsum("ji,ji->j", parts, parts) + floor)

    def joint_test(self, values: np.ndarray) -> float:
        """The same for all of these standardised terms, whose main directions count most (Goeman and others 2006)."""
        sums, parts = self._score(values)
        sizes, directions = np.linalg.eigh(parts @ parts.T)
        ridge = sizes.mean() + 1e-6 * len(self.study)
        shares = (sizes / (sizes + ridge)).clip(1e-12)
        statistic = ((sums @ directions) ** 2 / (sizes + ridge)).sum()
        return as_normal(statistic / shares.sum(), shares.sum() ** 2 / (shares @ shares))

    def _score(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each term's score, and a root of their covariance."""
        weight, residual = self.study.relative_weight, self.residual
        curvature = weight * self.p * (1 - self.p)
        weighted = self.terms * curvature
        new = solve(weighted @ self.terms.T, weighted @ values.T).T @ self.terms
        np.subtract(values, new, out=new)
        sums = new @ residual
        if self.study.cluster is not None:
            return sums, self.study.by_unit(new * residual)
        # The mean of the expected and the observed variance, so that one surprising row proves nothing.
        return sums, np.multiply(new, np.sqrt((weight * curvature + residual**2) / 2), out=new)


def as_normal(mean_square: float, freedom: float) -> float:
    """The normal deviate of a chi-squared statistic, given over its degrees of freedom (Wilson and Hilferty 1931)."""
    variance = 2 / (9 * freedom)
    return float((np.cbrt(mean_square) - 1 + variance) / np.sqrt(variance))


def cliff(study: Study, arm: int, ranking: np.ndarray, p: np.ndarray) -> tuple[float, float] | None:
    """Where an arm's rows end abruptly, as when everyone past some model's cut was treated.

    `ranking` rises with `p`, the chance of the arm. Returns its value at the arm's last row, and at the next.
    """
    last = ranking[study.in_arm[arm]].min()
    beyond = ranking < last
    if p[beyond].sum() < max(CLIFF_UNITS * study.rows_per_unit, CLIFF_CHANCE * beyond.sum()):
        return None
    return float(last), float(ranking[beyond].max())
