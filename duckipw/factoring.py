"""Solve with a Hessian, and find its redundant columns.

A row is in one level of a category, so the levels' block is diagonal. Eliminating it first leaves a small dense
system, however many levels there are.
"""

import numpy as np

REDUNDANT = 1e-10  # the share of a term's variance that earlier terms must leave unexplained


class Factored:
    """The rows and columns `among` of hessian + diag(ridge); the first `diagonal` of them form a diagonal block."""

    def __init__(self, hessian: np.ndarray, among: np.ndarray, diagonal: int, ridge: np.ndarray | None = None) -> None:
        levels, rest = among[:diagonal], among[diagonal:]
        entries = hessian.diagonal() if ridge is None else hessian.diagonal() + ridge
        rows = hessian.take(rest, axis=0)
        self.pivots, self.scale = entries[levels], 1 / np.sqrt(entries[rest])
        # The Schur complement, in units of each term's own size.
        self.reduced = rows.take(rest, axis=1) * self.scale * self.scale[:, None]
        self.reduced.flat[:: len(rest) + 1] = 1
        self.lean = rows.take(levels, axis=1) * self.scale[:, None] / self.pivots
        if diagonal:
            self.reduced -= (self.lean * self.pivots) @ self.lean.T

    def is_independent(self) -> bool:
        try:
            return bool((np.linalg.cholesky(self.reduced).diagonal() ** 2 > REDUNDANT).all())
        except np.linalg.LinAlgError:
            return False

    def independent(self) -> np.ndarray:
        """Which columns add something to those before them: a Cholesky factorisation that skips the rest."""
        found = np.ones(len(self.pivots) + len(self.reduced), bool)
        if not self.is_independent():
            factor = np.zeros_like(self.reduced)
            for j in range(len(factor)):
                rest = self.reduced[j:, j] - factor[j:, :j] @ factor[j, :j]
                if rest[0] > REDUNDANT:
                    factor[j:, j] = rest / np.sqrt(rest[0])
            found[len(self.pivots) :] = factor.diagonal() > 0
        return found

    def solve(self, values: np.ndarray) -> np.ndarray:
        of_levels, of_rest = values[: len(self.pivots)], values[len(self.pivots) :]
        rest = np.linalg.solve(self.reduced, self.scale * of_rest - self.lean @ of_levels)
        return np.concatenate([of_levels / self.pivots - rest @ self.lean, rest * self.scale])

    def inverse(self) -> np.ndarray:
        outer = np.hstack([-self.lean, np.diag(self.scale)])
        inverse = outer.T @ np.linalg.solve(self.reduced, outer)
        levels = np.arange(len(self.pivots))
        inverse[levels, levels] += 1 / self.pivots
        return inverse
