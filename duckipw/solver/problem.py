"""What the solver is asked, and what it answers."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from duckipw.methods import Method
from duckipw.spec.design import Design


class Note(IntEnum):
    """Whether a coefficient is estimated, and if not, why."""

    FREE = 0
    CONSTANT = 1
    UNSUPPORTED = 2  # its rows have no curvature
    REDUNDANT = 3
    SEPARATED = 4
    REFERENCE = 5
    UNUSED = 6


@dataclass(frozen=True)
class Problem:
    method: Method
    design: Design
    uses_arms: bool = False  # the censoring model alone has the treatment among its terms
    left_out: tuple[int, ...] = ()  # terms that this model does without

    @cached_property
    def allowed(self) -> np.ndarray:
        return np.array(
            [(self.uses_arms or t.kind != "arm") and j not in self.left_out for j, t in enumerate(self.design.terms)]
        )

    @cached_property
    def spreads(self) -> np.ndarray:
        return np.array([term.spread for term in self.design.terms])

    @cached_property
    def indicators(self) -> np.ndarray:
        return np.array([term.is_indicator for term in self.design.terms])

    @cached_property
    def order(self) -> tuple[np.ndarray, np.ndarray]:
        """Flat indexes of the coefficients. Of two that are redundant, the later is dropped.

        First, to be eliminated, the levels of the largest category, if it is too large to be held as columns.
        """
        terms = self.design.terms
        levels = self.design.categories[-1].terms if self.design.dense < len(terms) else range(0)
        ranked = np.argsort([-1 if j in levels else term.position for j, term in enumerate(terms)], kind="stable")
        flat = (np.arange(self.method.blocks)[:, None] * len(terms) + ranked).ravel()
        return flat[: len(levels)], flat[len(levels) :]

    def reach(self, step: np.ndarray) -> float:
        """The most that a step in any one coefficient moves a row's linear predictor."""
        return float((np.abs(step) * [max(term.reach, 10 * term.spread) for term in self.design.terms]).max())

    def notes(self, flat: np.ndarray, support: np.ndarray) -> np.ndarray:
        """(groups, blocks, terms), from which coefficients have no curvature, and each arm's sum of each term."""
        present = np.abs(support).sum(axis=1, keepdims=True) > 0
        notes = np.where(flat, np.where(present, Note.UNSUPPORTED, Note.CONSTANT), Note.FREE).astype(np.int8)
        notes[:, :, ~self.allowed] = Note.UNUSED
        for category in self.design.categories:
            among = slice(category.first, category.terms.stop)
            free = notes[:, :, among] == Note.FREE
            is_constant = present[:, :, among].sum(axis=2, keepdims=True) == 1
            first = free & (free.cumsum(axis=2) == 1)
            notes[:, :, among] += first * np.where(is_constant, Note.CONSTANT, Note.REFERENCE).astype(np.int8)
        return notes

    def rebased(self, points: np.ndarray, notes: np.ndarray) -> np.ndarray:
        """The same model, with each category's reference at 0. A warm start may have had another reference."""
        points = points.copy()
        for category in self.design.categories:
            among = slice(category.first, category.terms.stop)
            shift = (points[:, :, among] * (notes[:, :, among] == Note.REFERENCE)).sum(axis=2, keepdims=True)
            points[:, :, among] -= shift
            points[:, :, :1] += shift
        return points


@dataclass(frozen=True)
class Solution:
    coefficients: np.ndarray  # (blocks, terms)
    notes: np.ndarray  # (blocks, terms)
    inverse: np.ndarray  # (blocks, terms, blocks, terms): the inverse Hessian of the free coefficients, else 0
    is_perfect: bool = False  # it foretells every row's arm: the arms are completely separated
    # The sum of s s' with each model of its fit, by id: (blocks, terms, that model's blocks, terms).
    products: dict[int, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    term: int  # the one furthest from solving its equation
