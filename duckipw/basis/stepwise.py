"""Each arm's regression of each outcome on the linear terms, and on the few curves that prove to matter."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duckipw.basis.expansion import Expansion
from duckipw.basis.study import Study, solve

SURE_ERRORS = 8.0  # a curve that foretells the treatment this surely is kept, since a slight effect of it is a bias
RIDGE_UNITS = 10.0  # the curves' coefficients are shrunk as if by this many units that show no effect


@dataclass(frozen=True)
class Regression:
    """The outcomes that are present in the same rows of one arm."""

    arm: int
    outcomes: list[int]
    rows: np.ndarray
    lines: np.ndarray  # (terms, rows). It and the next two are times the root of the weight.
    curves: np.ndarray
    responses: np.ndarray  # (outcomes, rows)

    def terms(self, chosen: list[int]) -> np.ndarray:
        return np.vstack([self.lines, self.curves[chosen]])


def regressions(study: Study, lines: np.ndarray, curves: np.ndarray) -> Iterator[Regression]:
    for arm, inside in enumerate(study.in_arm):
        alike: dict[bytes, list[int]] = {}
        for k, outcome in enumerate(study.outcomes):
            alike.setdefault(np.isnan(outcome[inside]).tobytes(), []).append(k)
        for outcomes in alike.values():
            rows = np.flatnonzero(inside & ~np.isnan(study.outcomes[outcomes[0]]))
            if len(rows):
                parts = (_weighted(study, values, rows) for values in (lines, curves, study.outcomes[outcomes]))
                yield Regression(arm, outcomes, rows, *parts)


def _weighted(study: Study, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows that stand together and weigh 1 need no copy."""
    root = np.sqrt(study.relative_weight[rows])
    if rows[-1] - rows[0] < len(rows) and np.allclose(root, 1, rtol=1e-11, atol=0):
        return values[:, rows[0] : rows[-1] + 1]
    taken = values.take(rows, axis=1)
    return np.multiply(taken, root, out=taken)


class _Residuals:
    """A regression's sums of squares and products, with the terms chosen so far partialled out."""

    def __init__(self, regression: Regression, ridge: float) -> None:
        lines, self.curves = regression.lines, regression.curves
        self.outcomes, self.ridge, self.freedom = regression.outcomes, ridge, max(len(regression.rows) - len(lines), 1)
        gram, self.shared = lines @ lines.T, lines @ self.curves.T
        self.slopes = solve(gram, self.shared)
        left = regression.responses - solve(gram, lines @ regression.responses.T).T @ lines
        self.products = self.curves @ left.T
        self.errors = (left**2).sum(axis=1)
        self.floor = 1e-12 * (regression.responses**2).sum(axis=1) + 1e-300
        self.squares = np.einsum("ji,ji->j", self.curves, self.curves) - (self.shared * self.slopes).sum(axis=0)
        self.swept = np.empty((0, len(self.curves)))

    def gains(self) -> np.ndarray:
        """(curves, outcomes): each curve's squared t statistic."""
        variances = np.maximum(self.errors, self.floor) / self.freedom
        return self.products**2 / (self.squares + self.ridge)[:, None] / variances

    def add(self, j: int) -> None:
        pivot = np.sqrt(self.squares[j] + self.ridge)
        column = (
            self.curves @ self.curves[j] - self.slopes[:, j] @ self.shared - self.swept[:, j] @ self.swept
        ) / pivot
        explained = self.products[j] / pivot
        self.products -= np.outer(column, explained)
        self.errors -= explained**2
        self.squares -= column**2
        self.swept = np.vstack([self.swept, column])


def choose_curves(study: Study, expansion: Expansion, problems: list[Regression], most: int) -> list[int]:
    """Forward selection, for all arms and outcomes at once. The problems' curves are the expansion's."""
    ridge, count = RIDGE_UNITS * study.rows_per_unit, len(expansion.curves)
    fits = [_Residuals(problem, ridge / 10) for problem in problems]
    sure = [j for j, curve in enumerate(expansion.curves) if curve.kind == "rule"]
    if count and expansion.errors.max() > SURE_ERRORS:
        sure.append(int(expansion.errors.argmax()))
    bar = (np.log(len(study)) + len(study.in_arm) + 2 * np.log(len(study.outcomes) or 1)) * study.rows_per_unit
    chosen: list[int] = []
    while fits and len(chosen) < min(most, count):
        gains = np.zeros((count, len(study.outcomes)))
        for fit in fits:
            gains[:, fit.outcomes] += fit.gains()
        gains[sure], gains[chosen] = np.inf, 0
        if gains.max() < bar:
            break
        chosen.append(int(gains.max(axis=1).argmax()))
        for fit in fits:
            fit.add(chosen[-1])
    return chosen
