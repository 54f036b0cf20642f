"""Ridge regression, with the amount of shrinkage that has the least leave-one-out error."""

from dataclasses import dataclass

import numpy as np

from duckipw.basis.matrix import Matrix

MAX_LEVERAGE = 0.99


@dataclass(frozen=True)
class Ridge:
    coefficients: np.ndarray
    without: np.ndarray  # (folds, terms): the same without each fold of clusters; the same alone if there are none
    residuals: np.ndarray  # each row's, from a fit without its unit
    root: np.ndarray  # root.T @ root is the inverse of the penalised Gram matrix
    flattest: np.ndarray  # the coefficients under the largest ridge


def ridge(
    terms: Matrix,
    y: np.ndarray,
    weight: np.ndarray,
    folds: list[np.ndarray],
    fixed: np.ndarray,
    shrunk: np.ndarray,
    ridges: np.ndarray,
) -> Ridge:
    """The penalty on each coefficient's square is `fixed`, plus one of the ascending `ridges` times `shrunk`.

    `folds` holds the rows of each fold of clusters, and is empty where rows are independent.
    """
    # In these directions the penalised Gram matrix is diagonal for every ridge.
    whiten = np.linalg.inv(np.linalg.cholesky(terms.gram(weight) + np.diag(fixed + ridges[0] * shrunk)))
    sizes, turn = np.linalg.eigh((whiten * shrunk) @ whiten.T)
    directions, kept = turn.T @ whiten, 1 / (1 + np.outer(ridges - ridges[0], sizes.clip(0)))
    centre = np.average(y, weights=weight)
    coefficients = (kept * (directions @ terms.sums(weight * (y - centre)))) @ directions
    coefficients[:, 0] += centre
    errors = y - terms.predict(coefficients)
    leverage = weight * np.hstack([kept @ part.predict(directions) ** 2 for part in terms.chunks()])
    left_out = errors / (1 - np.minimum(leverage, MAX_LEVERAGE))
    best = (left_out**2 @ weight).argmin()
    root, residuals = directions * np.sqrt(kept[best])[:, None], left_out[best]
    without = np.tile(coefficients[best], (len(folds) or 1, 1))
    for own, rows in zip(without, folds, strict=False):
        if len(rows):
            rest = np.eye(terms.terms) * (1 + 1e-6) - root @ terms[rows].gram(weight[rows]) @ root.T
            own -= np.linalg.solve(rest, root @ terms[rows].sums(weight[rows] * errors[best, rows])) @ root
            residuals[rows] = y[rows] - terms[rows].predict(own)
    return Ridge(coefficients[best], without, residuals, root, coefficients[-1])
