"""Solve with each group's Hessian, and find its redundant columns.

A row is in one level of a category, so the levels' block is diagonal. Eliminating it first leaves a small dense
system, however many levels there are.
"""

import numpy as np

REDUNDANT = 1e-10  # the share of a term's variance that earlier terms must leave unexplained


class Factored:
    """Hessians (groups, size, size), each cut to its columns that are `free` (groups, size).

    `levels` are the columns of the diagonal block, and `rest` the others, in the order in which they are kept.
    """

    def __init__(
        self, hessian: np.ndarray, free: np.ndarray, levels: np.ndarray, rest: np.ndarray, ridge: np.ndarray | int = 0
    ) -> None:
        self.levels, self.rest = levels, rest
        # A column that is not free gets a scale of 0, and so a row of the identity.
        reciprocals = 1 / np.where(free, hessian.diagonal(axis1=1, axis2=2) + ridge, np.inf)
        self.by_level, self.scale = reciprocals[:, levels], np.sqrt(reciprocals[:, rest])
        rows = hessian.take(rest, axis=1) * self.scale[:, :, None]
        # The Schur complement, in units of each term's own size.
        self.reduced = rows.take(rest, axis=2) * self.scale[:, None, :]
        self.reduced[:, range(len(rest)), range(len(rest))] = 1
        beside = rows.take(levels, axis=2)
        self.lean = beside * self.by_level[:, None, :]
        if len(levels):
            self.reduced -= self.lean @ beside.mT

    def redundant(self) -> np.ndarray:
        """(groups, size): the columns that add nothing to those before them."""
        try:
            pivots = np.linalg.cholesky(self.reduced).diagonal(axis1=1, axis2=2) ** 2
        except np.linalg.LinAlgError:
            pivots = np.zeros(self.scale.shape)
        if not (pivots > REDUNDANT).all():
            pivots = _skipping_cholesky(self.reduced).diagonal(axis1=1, axis2=2) ** 2
        return self._placed(np.zeros(self.by_level.shape, bool), ~(pivots > REDUNDANT))

    def solve(self, values: np.ndarray) -> np.ndarray:
        of_levels, of_rest = values[:, self.levels, None], (self.scale * values[:, self.rest])[:, :, None]
        rest = np.linalg.solve(self.reduced, of_rest - self.lean @ of_levels)
        levels = self.by_level * of_levels[:, :, 0] - (self.lean.mT @ rest)[:, :, 0]
        return self._placed(levels, rest[:, :, 0] * self.scale)

    def inverse(self, groups: np.ndarray) -> np.ndarray:
        """Zero in the rows and columns that are not free."""
        outer = self._placed(-self.lean[groups], self.scale[groups, :, None] * np.eye(len(self.rest)))
        inverse = outer.mT @ np.linalg.solve(self.reduced[groups], outer)
        inverse[:, self.levels, self.levels] += self.by_level[groups]
        return inverse

    def _placed(self, levels: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """The two joined along their last axis, in the Hessian's own order."""
        joined = np.empty((*rest.shape[:-1], len(self.levels) + len(self.rest)), rest.dtype)
        joined[..., self.levels], joined[..., self.rest] = levels, rest
        return joined


def _skipping_cholesky(matrices: np.ndarray) -> np.ndarray:
    """A redundant column stays zero."""
    factor = np.zeros_like(matrices)
    for j in range(factor.shape[1]):
        rest = matrices[:, j:, j] - (factor[:, j:, :j] @ factor[:, j, :j, None])[:, :, 0]
        factor[:, j:, j] = rest / np.sqrt(np.where(rest[:, :1] > REDUNDANT, rest[:, :1], np.inf))
    return factor
