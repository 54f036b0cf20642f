"""Newton's method on sums that someone else gathers, for every method and any number of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from duckipw.design import Design
from duckipw.factoring import Factored
from duckipw.kernel import Sample, Sums, accumulate
from duckipw.methods import Method

SEPARATED = 60.0  # stands for the infinite coefficient of a level seen in one arm only
MAX_STEPS = 120
LONGEST_STEP = 5.0  # in log odds per spread, beyond the size of the largest coefficient
# Convergence is quadratic, so the last step, which is still taken, leaves about its square.
LAST_STEP_IN_MEMORY = 1e-7
LAST_STEP_STREAMED = 1e-4


@dataclass(frozen=True)
class Problem:
    method: Method
    design: Design
    uses_arms: bool = False  # the censoring model alone has the treatment among its terms

    @cached_property
    def allowed(self) -> np.ndarray:
        return np.array([self.uses_arms or term.kind != "arm" for term in self.design.terms])

    @cached_property
    def spreads(self) -> np.ndarray:
        return np.array([term.spread for term in self.design.terms])

    @cached_property
    def indicators(self) -> np.ndarray:
        return np.array([term.is_indicator for term in self.design.terms])

    @cached_property
    def largest_category(self) -> range:
        """Its terms, if it is too large to be held as columns."""
        return self.design.categories[-1].terms if self.design.dense < len(self.design.terms) else range(0)

    @cached_property
    def order(self) -> np.ndarray:
        """Of two redundant terms the later is dropped. The largest category comes first, to be eliminated."""
        positions = [-1 if j in self.largest_category else term.position for j, term in enumerate(self.design.terms)]
        return np.argsort(positions, kind="stable")


@dataclass(frozen=True)
class Solution:
    coefficients: np.ndarray  # (blocks, terms)
    free: np.ndarray  # flat indexes of the coefficients that were estimated
    inverse: np.ndarray  # (free, free): the inverse Hessian
    notes: np.ndarray  # (blocks, terms): why a coefficient was not estimated, else ''


@dataclass(frozen=True)
class Failure:
    term: int  # the one furthest from solving its equation


class Newton:
    """Evaluate the sums at `point` and pass them to `advance`, until there is a `result`."""

    def __init__(self, problem: Problem, start: np.ndarray, last_step: float, ridge: float = 0.0) -> None:
        self.problem, self.point, self.last_step, self.ridge = problem, start, last_step, ridge
        self.result: Solution | Failure | None = None
        self._base, self._loss, self._steps = start, np.inf, 0
        self._pinned = np.zeros(start.shape[1], bool)
        self._gap, self._notes = np.zeros(start.shape), np.full(start.shape, "", object)
        self._free, self._flat = np.empty(0, np.intp), np.ones(start.size, bool)

    @property
    def is_new(self) -> bool:
        return self._steps == 0

    def advance(self, sums: Sums) -> None:
        method = self.problem.method
        self._steps += 1
        if self._steps == 1:
            self._support = sums.support
            if self._pin(sums.support):
                return
        mass = self._support[:, 0].sum() if not method.linear else 1.0
        penalty = self.ridge * self.problem.spreads**2
        loss = sums.loss + float((penalty * self.point**2).sum()) / 2 if self.ridge else sums.loss
        # No feasible balancing problem has an objective this low.
        if self._steps > MAX_STEPS or (method.balances and loss < -1e3 * mass):
            self._fail()
        elif not np.isfinite(loss) or (not method.linear and loss > self._loss + 1e-11 * mass):
            self.point = self._base + (self.point - self._base) / 3
        else:
            self._base, self._loss = self.point, loss
            self._step(sums, penalty, mass)

    def _pin(self, support: np.ndarray) -> bool:
        """Send the coefficients of levels seen in one arm only to their limit, which saves 30 passes."""
        method = self.problem.method
        if self.ridge or method.balances or method.linear or method.arms > 2:
            return False
        present = support != 0
        self._pinned = self.problem.indicators & self.problem.allowed & (present[0] != present[1])
        self.point = self._base = np.where(self._pinned, np.where(present[1], SEPARATED, -SEPARATED), self.point)
        return bool(self._pinned.any())

    def _step(self, sums: Sums, penalty: np.ndarray, mass: float) -> None:
        spreads, hessian = self.problem.spreads, sums.hessian()
        gradient = sums.gradient - penalty * self.point
        # Which coefficients are free changes only when separation flattens a row's curvature, or revives it.
        flat = hessian.diagonal() <= 0
        factored = None if (flat != self._flat).any() else self._factored(hessian, self._free)
        if factored is None or not factored.is_independent():
            self._free, self._notes = self._estimable(hessian, self._support)
            self._flat, factored = flat, self._factored(hessian, self._free)
        if self.ridge:
            factored = self._factored(hessian, self._free, np.tile(penalty, len(gradient)))
        step = np.zeros(self.point.shape)
        step.flat[self._free] = factored.solve(gradient.flat[self._free])

        size = float(np.abs(step * spreads).max())
        self._gap = np.abs(gradient) / spreads
        if self.problem.method.linear:
            done = self._steps > 1 or self.last_step > LAST_STEP_IN_MEMORY
        else:
            # Under separation the steps never shrink, but what they gain does.
            done = size < self.last_step or float(np.vdot(step, gradient)) < 1e-16 * mass
            if size > LONGEST_STEP:
                reach = LONGEST_STEP + float(np.abs(self.point * spreads)[:, ~self._pinned].max())
                step *= min(1.0, reach / size)
        self.point = self.point + step
        if done and self.problem.method.balances and not self.ridge:
            left = np.abs(gradient - (hessian @ step.ravel()).reshape(step.shape)) / (spreads * mass)
            if left[:, self.problem.allowed].max() > 1e-7:
                self._fail()
                return
        if done:
            notes = self._notes
            notes[(notes != "") & (notes != "reference") & (self.point != 0)] = "separated"
            notes[notes == "unsupported"] = "constant"
            self.result = Solution(self.point, self._free, factored.inverse(), notes)

    def _factored(self, hessian: np.ndarray, among: np.ndarray, ridge: np.ndarray | None = None) -> Factored:
        largest = self.problem.largest_category
        levels = np.count_nonzero((largest.start <= among) & (among < largest.stop))
        return Factored(hessian, among, int(levels), ridge)

    def _fail(self) -> None:
        # Where an arm has none of a term, no reweighting of that arm can mend it.
        gap = (self._gap * np.where(self._notes == "unsupported", 1e3, 1)).max(axis=0) * self.problem.allowed
        self.result = Failure(int(gap[1:].argmax()) + 1 if len(gap) > 1 else 0)

    def _estimable(self, hessian: np.ndarray, support: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients that the rows can tell apart, and why the others are left as they are."""
        problem, (blocks, terms) = self.problem, self.point.shape
        flat = (hessian.diagonal().reshape(blocks, terms) <= 0) | self._pinned
        notes = np.full((blocks, terms), "", object)
        notes[flat] = "constant"
        notes[flat & support.any(axis=0)] = "unsupported"
        notes[:, ~problem.allowed] = "unused"
        for category in problem.design.categories:
            for levels in notes[:, category.first : category.terms.stop]:
                is_constant = np.count_nonzero(support[:, category.terms].any(axis=0)) == 1
                levels[np.flatnonzero(levels == "")[:1]] = "constant" if is_constant else "reference"
        ordered = (np.arange(blocks)[:, None] * terms + problem.order).ravel()
        candidates = ordered[notes.flat[ordered] == ""]
        independent = self._factored(hessian, candidates).independent()
        notes.flat[candidates[~independent]] = "redundant"
        return candidates[independent], notes


def cold_start(problem: Problem, sample: Sample) -> np.ndarray:
    shares = np.array([column @ sample.weight for column in sample.response]) / (sample.weight.sum() or 1)
    start = np.zeros((problem.method.blocks, len(problem.design.terms)))
    start[:, 0] = problem.method.start(shares if problem.method.linear else shares.clip(1e-16, 1 - 1e-16))
    return start


def solve(problem: Problem, sample: Sample) -> Solution | Failure:
    """The answer on rows that are all in memory."""
    return _run(Newton(problem, cold_start(problem, sample), LAST_STEP_IN_MEMORY), sample)


def warm_start(problem: Problem, sample: Sample) -> np.ndarray:
    """A point near the answer on all rows, from a weighted sample of them.

    A slight ridge holds back levels that only the sample separates.
    """
    # Most steps are taken on a tenth of the rows.
    start = warm_start(problem, sample[::10]) if len(sample.weight) > 100_000 else cold_start(problem, sample)
    ridge = 0.0 if problem.method.linear or not len(sample.weight) else 0.25 * float(sample.weight.min())
    result = _run(Newton(problem, start, 5e-2, ridge), sample)
    return result.coefficients if isinstance(result, Solution) else start


def _run(newton: Newton, sample: Sample) -> Solution | Failure:
    while newton.result is None:
        sums = Sums.zero(newton.problem.method, newton.point.shape[1], newton.is_new)
        accumulate(sums, newton.problem.method, newton.point, sample)
        newton.advance(sums)
    return newton.result
