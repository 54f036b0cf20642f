"""One group's rows in memory: all of a small group, or a sample of a large one."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Study:
    """The last axis of every array is the row."""

    x: np.ndarray  # (terms, rows), without the intercept
    arm: np.ndarray
    outcomes: np.ndarray  # (outcomes, rows); NaN where one is missing
    weight: np.ndarray  # the sampling weight, over the chance of being in the sample
    cluster: np.ndarray | None = None  # numbered from 0
    first_linear: int = 0  # the rows of x before this one enter only through curves
    codes: np.ndarray = field(default_factory=lambda: np.empty((0, 0), int))  # (large categories, rows)
    terms: int = 0  # a code is the place of its level among so many

    def __len__(self) -> int:
        return len(self.arm)

    @cached_property
    def in_arm(self) -> np.ndarray:
        """(arms, rows)."""
        return self.arm == np.arange(self.arm.max() + 1)[:, None]

    @cached_property
    def relative_weight(self) -> np.ndarray:
        """With a mean of 1 in each arm."""
        return self.weight * (np.bincount(self.arm) / np.bincount(self.arm, self.weight))[self.arm]

    @cached_property
    def rows_per_unit(self) -> float:
        return 1.0 if self.cluster is None else len(self) / (self.cluster.max() + 1)

    @cached_property
    def varying(self) -> np.ndarray:
        return self.first_linear + np.flatnonzero(np.ptp(self.x[self.first_linear :], axis=1))

    @cached_property
    def linear(self) -> np.ndarray:
        """The intercept and the terms that vary, standardised."""
        return np.vstack([np.ones(len(self)), standardised(self.x[self.varying])])

    def rescaled(self) -> tuple["Study", np.ndarray, np.ndarray]:
        """With outcomes from 0 to 1, whatever their size; and the origin and unit of each."""
        low = np.fmin.reduce(self.outcomes, axis=1, keepdims=True)
        high = np.fmax.reduce(self.outcomes, axis=1, keepdims=True)
        origins, units = np.nan_to_num(low), np.where(high > low, high - low, 1)
        return replace(self, outcomes=(self.outcomes - origins) / units), origins, units

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Each row of `values`, summed within the independent units."""
        return values if self.cluster is None else np.array([np.bincount(self.cluster, row) for row in values])


def standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=1, keepdims=True)
    centred /= spreads(centred)[:, None]
    return centred


def spreads(centred: np.ndarray) -> np.ndarray:
    """Each row's root mean square, or 1 where that is 0."""
    found = np.sqrt(np.einsum("ji,ji->j", centred, centred) / centred.shape[1])
    return np.where(found > 0, found, 1)


def solve(gram: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Least squares on standardised terms, the intercept first. Redundant terms share their coefficient."""
    slight = (1e-9 * gram[0, 0] or 1) * np.append(1e-6, np.ones(len(gram) - 1))
    return np.linalg.solve(gram + np.diag(slight), sums)
