"""The sums that one Newton step needs, from a batch of rows. Arrays in, arrays out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from duckipw.methods import Method

CHUNK_CELLS = 350_000  # a chunk of the design and its scaled copy stay in the processor's cache
FLAT = 1e-15  # a row with less curvature than this is separated, and informs no coefficient


@dataclass(frozen=True)
class Sample:
    """Rows as one model sees them."""

    dense: np.ndarray  # (dense terms, rows); the first is the intercept
    codes: np.ndarray  # (large categories, rows): the index of the one term of each that is 1
    response: list[np.ndarray]  # each arm's indicator
    weight: np.ndarray

    def __getitem__(self, rows: slice) -> Sample:
        response = [column[rows] for column in self.response]
        return Sample(self.dense[:, rows], self.codes[:, rows], response, self.weight[rows])


@dataclass
class Sums:
    loss: float
    gradient: np.ndarray  # (blocks, terms), pointing downhill
    upper: np.ndarray  # (blocks, terms, blocks, terms); `hessian` fills in the rest
    support: np.ndarray  # (arms, terms): each term summed over each arm; empty after the first pass

    @classmethod
    def zero(cls, method: Method, terms: int, first: bool) -> Sums:
        shape = (method.blocks, terms)
        return cls(0.0, np.zeros(shape), np.zeros(shape + shape), np.zeros((method.arms * first, terms)))

    def __iadd__(self, other: Sums) -> Sums:
        self.loss += other.loss
        self.gradient += other.gradient
        self.upper += other.upper
        self.support += other.support
        return self

    def hessian(self) -> np.ndarray:
        places = np.arange(self.gradient.size)
        upper = self.upper.reshape(len(places), -1)
        return np.where(places[:, None] <= places, upper, upper.T)


def accumulate(sums: Sums, method: Method, coefficients: np.ndarray, sample: Sample) -> None:
    """Add the sample's part, at `coefficients` (blocks, terms), to `sums`."""
    chunk = max(CHUNK_CELLS // len(sample.dense), 4_096)
    with np.errstate(all="ignore"):  # a wild trial step shows as a loss that is not finite
        for start in range(0, len(sample.weight), chunk):
            _add_chunk(sums, method, coefficients, sample[start : start + chunk])


def _add_chunk(sums: Sums, method: Method, coefficients: np.ndarray, sample: Sample) -> None:
    dense, weight = sample.dense, sample.weight
    eta = coefficients[:, : len(dense)] @ dense
    for code in sample.codes:
        eta += coefficients[:, code]
    state = (sample.response, method.probabilities(list(eta)), list(eta))
    sums.loss += float(weight @ method.loss(*state))

    multipliers = [*method.residuals(*state), *sample.response]
    for into, multiplier in zip([*sums.gradient, *sums.support], multipliers, strict=False):
        weighted = multiplier * weight
        into[: len(dense)] += dense @ weighted
        for code in sample.codes:
            into += np.bincount(code, weighted, len(into))

    for (b, c), curvature in method.curvatures(*state).items():
        curvature = np.where(np.abs(curvature) < FLAT, 0, curvature) * weight
        _add_gram(sums.upper[b, :, c, :], sample, curvature, diagonal=b == c)


def _add_gram(into: np.ndarray, sample: Sample, curvature: np.ndarray, diagonal: bool) -> None:
    """Add the sum of curvature * x x'. On the diagonal only the upper triangle is needed."""
    dense, size = sample.dense, len(sample.dense)
    if diagonal:
        root = dense * np.sqrt(curvature)
        into[:size, :size] += root @ root.T
    else:
        into[:size, :size] += (dense * curvature) @ dense.T
    if not len(sample.codes):
        return
    weighted = dense * curvature
    for k, code in enumerate(sample.codes):
        by_level = np.array([np.bincount(code, term, len(into))[size:] for term in weighted])
        into[:size, size:] += by_level
        if not diagonal:
            into[size:, :size] += by_level.T
        for other in sample.codes[k if diagonal else 0 :]:
            np.add.at(into, (code, other), curvature)
