"""The sums that one Newton step needs, from a batch of rows. Arrays in, arrays out.

Many groups are summed at once, because each NumPy call costs as much as a thousand rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from duckipw.methods import Method

CHUNK_CELLS = 700_000  # a chunk of the design and its scaled copy stay in the processor's cache
UNBUFFERED_ROWS = 512  # NumPy copies shorter rows through a buffer, which doubles the cost of scaling them
FLAT = 1e-15  # a row with less curvature than this is separated, and informs no coefficient

Spans = list[tuple[int, slice]]  # each group, and its rows


@dataclass(frozen=True)
class Sample:
    """Rows as one model sees them, in the order of their groups."""

    group: np.ndarray  # each row's place on the first axis of the coefficients and the sums
    dense: np.ndarray  # (dense terms, rows); the first is the intercept
    codes: np.ndarray  # (large categories, rows): the index of the one term of each that is 1
    response: list[np.ndarray]  # each arm's indicator
    weight: np.ndarray

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: slice | np.ndarray) -> Sample:
        def of(values: np.ndarray) -> np.ndarray:
            return values[..., rows] if isinstance(rows, slice) else values.take(rows, axis=-1)

        return Sample(of(self.group), of(self.dense), of(self.codes), list(map(of, self.response)), of(self.weight))


@dataclass
class Sums:
    loss: np.ndarray  # (groups,)
    gradient: np.ndarray  # (groups, blocks, terms), pointing downhill
    hessian: np.ndarray  # (groups, blocks, terms, blocks, terms)
    support: np.ndarray  # (groups, arms, terms): each term summed over each arm; empty after the first pass

    @classmethod
    def zero(cls, method: Method, shape: tuple[int, ...], first: bool) -> Sums:
        """`shape` is that of the coefficients."""
        support = np.zeros((shape[0], method.arms * first, shape[2]))
        return cls(np.zeros(shape[0]), np.zeros(shape), np.zeros(shape + shape[1:]), support)

    def __iadd__(self, other: Sums) -> Sums:
        self.loss += other.loss
        self.gradient += other.gradient
        self.hessian += other.hessian
        self.support += other.support
        return self


def spans_of(group: np.ndarray) -> Spans:
    """The runs of equal values in a sorted array that is not empty."""
    changes = (np.flatnonzero(group[1:] != group[:-1]) + 1).tolist() if group[0] != group[-1] else []
    return [(int(group[start]), slice(start, stop)) for start, stop in pairwise([0, *changes, len(group)])]


def accumulate(sums: Sums, method: Method, coefficients: np.ndarray, sample: Sample) -> None:
    """Add the sample's part, at `coefficients` (groups, blocks, terms), to `sums`."""
    chunk = max(CHUNK_CELLS // len(sample.dense), 4_096)
    with np.errstate(all="ignore"):  # a wild trial step shows as a loss that is not finite
        np.setbufsize(UNBUFFERED_ROWS)
        for start in range(0, len(sample), chunk):
            _add_chunk(sums, method, coefficients, sample[start : start + chunk])


def residuals_at(method: Method, coefficients: np.ndarray, sample: Sample) -> np.ndarray:
    """(blocks, rows), weighted: times the terms, they are the rows' estimating equations."""
    if not len(sample):
        return np.empty((method.blocks, 0))
    eta = list(_predictors(coefficients, sample, spans_of(sample.group)))
    with np.errstate(all="ignore"):
        return np.array(method.residuals(sample.response, method.probabilities(eta), eta)) * sample.weight


def add_products(into: np.ndarray, sample: Sample, first: np.ndarray, second: np.ndarray) -> None:
    """Add the sums of first[b] second[c] x x' to `into`, which is shaped like a Hessian."""
    chunk = max(CHUNK_CELLS // len(sample.dense), 4_096)
    with np.errstate(all="ignore"):
        np.setbufsize(UNBUFFERED_ROWS)
        for rows in (slice(start, start + chunk) for start in range(0, len(sample), chunk)):
            part = sample[rows]
            spans = spans_of(part.group)
            for b, c in np.ndindex(len(first), len(second)):
                is_square = first is second and b == c
                _add_gram(into[:, b, :, c, :], part, spans, first[b, rows] * second[c, rows], is_square)


def _predictors(coefficients: np.ndarray, sample: Sample, spans: Spans) -> np.ndarray:
    eta = np.empty((coefficients.shape[1], len(sample)))
    for group, rows in spans:
        np.matmul(coefficients[group, :, : len(sample.dense)], sample.dense[:, rows], out=eta[:, rows])
    for code in sample.codes:
        eta += coefficients[sample.group, :, code].T
    return eta


def _add_chunk(sums: Sums, method: Method, coefficients: np.ndarray, sample: Sample) -> None:
    weight, spans = sample.weight, spans_of(sample.group)
    eta = _predictors(coefficients, sample, spans)
    state = (sample.response, method.probabilities(list(eta)), list(eta))
    losses = np.add.reduceat(weight * method.loss(*state), [rows.start for _, rows in spans])
    sums.loss[[group for group, _ in spans]] += losses

    _add_terms(sums.gradient, sample, spans, method.residuals(*state))
    if sums.support.size:
        _add_terms(sums.support, sample, spans, sample.response)
    for (b, c), curvature in method.curvatures(*state).items():
        weighted = curvature * weight
        weighted[np.abs(curvature) < FLAT] = 0
        _add_gram(sums.hessian[:, b, :, c, :], sample, spans, weighted, positive=b == c)
        if b != c:
            for group, _ in spans:
                sums.hessian[group, c, :, b, :] = sums.hessian[group, b, :, c, :]


def _add_terms(into: np.ndarray, sample: Sample, spans: Spans, multipliers: list[np.ndarray]) -> None:
    """Add the weighted sum of each multiplier times x."""
    product = np.dot if sample.dense.flags.c_contiguous and len(spans) == 1 else np.matmul  # dot would copy a slice
    for k, multiplier in enumerate(multipliers):
        weighted = multiplier * sample.weight
        for group, rows in spans:
            into[group, k, : len(sample.dense)] += product(sample.dense[:, rows], weighted[rows])
            for code in sample.codes:
                into[group, k] += np.bincount(code[rows], weighted[rows], into.shape[2])


def _add_gram(into: np.ndarray, sample: Sample, spans: Spans, curvature: np.ndarray, positive: bool) -> None:
    """Add the sum of curvature * x x'."""
    size, factor = len(sample.dense), np.sqrt(curvature) if positive else curvature
    for group, rows in spans:
        dense = sample.dense[:, rows]
        scaled = dense * factor[rows]
        # BLAS takes half as long over a matrix times its own transpose. Unlike @, dot always lets other threads run.
        into[group, :size, :size] += np.dot(scaled, (scaled if positive else dense).T)
        if len(sample.codes):
            add_levels(into[group], sample.codes[:, rows], dense * curvature[rows])


def add_levels(into: np.ndarray, codes: np.ndarray, weighted: np.ndarray) -> None:
    """`weighted` is curvature times each dense term, and so starts with the curvature itself."""
    size, levels = len(weighted), np.arange(len(weighted), len(into))
    for k, code in enumerate(codes):
        by_level = np.array([np.bincount(code, term, len(into))[size:] for term in weighted])
        into[:size, size:] += by_level
        into[size:, :size] += by_level.T
        into[levels, levels] += by_level[0]
        for other in codes[:k]:
            np.add.at(into, (code, other), weighted[0])
            np.add.at(into, (other, code), weighted[0])
