"""Tests of the scores. Rao's asks whether a term foretells the treatment beyond what they already do."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from duckipw.basis.study import Study, solve

NEWTON_STEPS = 25
CHUNK_CELLS = 250_000  # a copy of so many stays in the processor's cache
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
        sums, variances = self._score(values, lambda root: np.einsum("ji,ji->j", root, root))
        floor = 1e-9 * np.einsum("ji,ji->j", values, values) + 1e-300  # for a term that the model has already
        return np.abs(sums) / np.sqrt(variances + floor)

    def joint_test(self, values: np.ndarray) -> float:
        """The same for all of these standardised terms, whose main directions count most (Goeman and others 2006)."""
        sums, covariance = self._score(values, lambda root: root @ root.T)
        sizes, directions = np.linalg.eigh(covariance)
        ridge = sizes.mean() + 1e-6 * len(self.study)
        shares = (sizes / (sizes + ridge)).clip(1e-12)
        statistic = ((sums @ directions) ** 2 / (sizes + ridge)).sum()
        return as_normal(statistic / shares.sum(), shares.sum() ** 2 / (shares @ shares))

    def _score(self, values: np.ndarray, square: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each term's score, and the `square` of a root of their covariance."""
        weight, residual, terms = self.study.relative_weight, self.residual, self.terms
        curvature = weight * self.p * (1 - self.p)
        weighted = terms * curvature
        slopes = solve(weighted @ terms.T, weighted @ values.T).T
        if self.study.cluster is not None:
            new = values - slopes @ terms
            return new @ residual, square(self.study.by_unit(new * residual))
        # The mean of the expected and the observed variance, so that one surprising row proves nothing.
        spread, size = np.sqrt((weight * curvature + residual**2) / 2), CHUNK_CELLS // (len(values) or 1) + 1
        sums, squares = np.zeros(len(values)), square(values[:, :0])
        for rows in (slice(start, start + size) for start in range(0, len(spread), size)):
            new = values[:, rows] - slopes @ terms[:, rows]
            sums += new @ residual[rows]
            squares += square(np.multiply(new, spread[rows], out=new))
        return sums, squares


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
    if (expected := p[beyond].sum()) < max(CLIFF_UNITS * study.rows_per_unit, CLIFF_CHANCE * beyond.sum()):
        return None
    # Rows that come in clumps leave long gaps elsewhere too. Independent rows' gaps have a mean square of 2.
    order = np.lexsort((np.random.default_rng(0).random(len(p)), ranking))
    gaps = np.diff(p[order].cumsum()[study.in_arm[arm][order]])
    if 2 * expected * gaps.sum() < CLIFF_UNITS * (gaps @ gaps):
        return None
    return float(last), float(ranking[beyond].max())
