"""A design matrix whose large categories are held as codes, so that its size does not grow with their levels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duckipw.solver.kernel import add_levels

CHUNK_CELLS = 2_000_000


@dataclass(frozen=True)
class Matrix:
    dense: np.ndarray  # (dense terms, rows); the first is the intercept
    codes: np.ndarray  # (large categories, rows): the index of the one term of each that is 1
    terms: int

    def __len__(self) -> int:
        return self.dense.shape[1]

    def __getitem__(self, rows: np.ndarray | slice) -> "Matrix":
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(np.arange(len(self))[rows], axis=1)
        return Matrix(dense, self.codes[:, rows], self.terms)

    def chunks(self) -> Iterator["Matrix"]:
        size = CHUNK_CELLS // self.terms + 1
        return (self[start : start + size] for start in range(0, len(self), size))

    def predict(self, coefficients: np.ndarray) -> np.ndarray:
        """The terms are on the last axis of `coefficients`, and the rows on that of the result."""
        return sum((coefficients[..., code] for code in self.codes), coefficients[..., : len(self.dense)] @ self.dense)

    def sums(self, weight: np.ndarray) -> np.ndarray:
        dense = np.pad(self.dense @ weight, (0, self.terms - len(self.dense)))
        return sum((np.bincount(code, weight, self.terms) for code in self.codes), dense)

    def gram(self, weight: np.ndarray) -> np.ndarray:
        gram, size, scaled = np.zeros((self.terms, self.terms)), len(self.dense), self.dense * np.sqrt(weight)
        gram[:size, :size] = scaled @ scaled.T
        if len(self.codes):
            add_levels(gram, self.codes, self.dense * weight)
        return gram
