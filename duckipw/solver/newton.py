"""Newton's method on sums that someone else gathers, for every method and any number of rows.

Groups are solved side by side: the first axis of every array is the group.
"""

from collections.abc import Sequence

import numpy as np

from duckipw.solver.factoring import Factored
from duckipw.solver.kernel import Sample, Sums, accumulate
from duckipw.solver.problem import Failure, Note, Problem, Solution

SEPARATED = 60.0  # stands for the infinite coefficient of a level seen in one arm only
PERFECT_LOSS = 1e-13  # for each row
MAX_STEPS = 120
LONGEST_STEP = 5.0  # in log odds per spread, beyond the size of the largest coefficient
# Convergence is quadratic, so the last step, which is still taken, leaves about its square.
LAST_STEP_IN_MEMORY = 1e-7
LAST_STEP_STREAMED = 1e-6
LAST_STEP_WARM = 1e-2
FIRST_STEPS_ROWS = 80_000  # a warm start on more rows takes its first steps on a part of them
WITHIN_GROUP = (1, 2)  # axes


class Newton:
    """Evaluate the sums at `point` and pass them to `advance`, until no group is `running`."""

    def __init__(self, problem: Problem, start: np.ndarray, last_step: float, ridge: float = 0.0) -> None:
        self.problem, self.point, self.last_step, self.ridge = problem, start.copy(), last_step, ridge
        self.running = np.ones(len(start), bool)
        self.results: dict[int, Solution | Failure] = {}
        self._base, self._loss, self._steps = start.copy(), np.full(len(start), np.inf), 0
        self._penalty = ridge * problem.spreads**2
        self._pinned, self._flat = np.zeros(start.shape, bool), np.ones(start.shape, bool)
        self._gap, self._notes = np.zeros(start.shape), np.full(start.shape, Note.CONSTANT, np.int8)

    @property
    def is_new(self) -> bool:
        return self._steps == 0

    def advance(self, sums: Sums) -> None:
        method, judged = self.problem.method, self.running.copy()
        if self.is_new:
            self._support = sums.support
            self._mass = np.ones(len(judged)) if method.linear else sums.support[:, :, 0].sum(axis=1)
            judged &= ~self._pin()
            self._first_gap = np.abs(sums.gradient) / self.problem.spreads
        self._steps += 1
        loss = sums.loss + (self._penalty * self.point**2).sum(axis=WITHIN_GROUP) / 2 if self.ridge else sums.loss
        # No feasible balancing problem has an objective this low.
        self._fail(judged & ((self._steps > MAX_STEPS) | (method.balances & (loss < -1e3 * self._mass))))
        judged &= self.running
        back = judged & (~np.isfinite(loss) | ((not method.linear) & (loss > self._loss + 1e-11 * self._mass)))
        self.point[back] = self._base[back] + (self.point[back] - self._base[back]) / 3
        if len(groups := np.flatnonzero(judged & ~back)):
            self._base[groups], self._loss[groups] = self.point[groups], loss[groups]
            hessian = sums.hessian if len(groups) == len(loss) else sums.hessian[groups]
            gradient = sums.gradient[groups] - self._penalty * self.point[groups]
            self._step(groups, gradient, hessian.reshape(len(groups), gradient[0].size, -1))

    def _pin(self) -> np.ndarray:
        """Send the coefficients of levels seen in one arm only to their limit, which saves 30 passes."""
        method = self.problem.method
        if not (self.ridge or method.balances or method.linear or method.arms > 2):
            in_control, in_treated = self._support[:, :1] != 0, self._support[:, 1:] != 0
            self._pinned = self.problem.indicators & self.problem.allowed & (in_control != in_treated)
            self.point = np.where(self._pinned, np.where(in_treated, SEPARATED, -SEPARATED), self.point)
            self._base = self.point.copy()
        if method.arms > 2:  # and likewise the whole block of an arm that the group lacks
            absent = self._support[:, -method.blocks :, :1] == 0
            self._pinned = absent & self.problem.allowed
            self.point = np.where(absent, -SEPARATED * (np.arange(self.point.shape[2]) == 0), self.point)
            self._base = self.point.copy()
        return self._pinned.sum(axis=WITHIN_GROUP) > 0

    def _step(self, groups: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> None:
        method, spreads, mass = self.problem.method, self.problem.spreads, self._mass[groups]
        factored = self._factored(groups, hessian)
        step = factored.solve(gradient.reshape(len(groups), -1)).reshape(gradient.shape)
        self._gap[groups] = np.abs(gradient) / spreads
        if method.linear:
            done = np.full(len(groups), self._steps > 1 or self.last_step > LAST_STEP_IN_MEMORY)
        else:
            size, gain = np.abs(step * spreads).max(axis=WITHIN_GROUP), (step * gradient).sum(axis=WITHIN_GROUP)
            # Under separation the steps never shrink, but what they gain does.
            done = (size < self.last_step) | (gain < 1e-16 * mass)
            if self._steps == 1 and not method.balances:
                # From a cold start the step falls short of the linear discriminant by this, which costs one more.
                step /= 1 - np.minimum(gain / np.where(mass > 0, mass, 1), 0.5)[:, None, None]
            longest = LONGEST_STEP + np.abs(self.point[groups] * spreads * ~self._pinned[groups]).max(axis=WITHIN_GROUP)
            step *= (longest / np.maximum(size, longest))[:, None, None]
        self.point[groups] += step
        if done.any() and method.balances and not self.ridge:
            left = np.abs(gradient - (hessian @ step.reshape(len(groups), -1, 1)).reshape(step.shape)) / spreads
            self._fail(
                groups[
                    done & ((left * self.problem.allowed * ~self._pinned[groups]).max(axis=WITHIN_GROUP) > 1e-7 * mass)
                ]
            )
            done &= self.running[groups]
        if done.any():
            self._finish(groups[done], factored.inverse(done))

    def _factored(self, groups: np.ndarray, hessian: np.ndarray) -> Factored:
        """Also notes the coefficients that the rows cannot tell apart, which the step leaves as they are."""
        notes, order = self._notes[groups], self.problem.order
        # The notes change only when separation flattens a row's curvature, or revives it.
        flat = (hessian.diagonal(axis1=1, axis2=2).reshape(notes.shape) <= 0) | self._pinned[groups]
        if (changed := (flat != self._flat[groups]).any(axis=WITHIN_GROUP)).any():
            notes[changed] = self.problem.notes(flat[changed], self._support[groups[changed]])
        free = (notes == Note.FREE).reshape(len(groups), -1)
        factored = Factored(hessian, free, *order)
        redundant = factored.redundant()
        notes[redundant.reshape(notes.shape)] = Note.REDUNDANT
        self._flat[groups], self._notes[groups] = flat, notes
        if self.ridge or redundant.any():
            return Factored(hessian, free & ~redundant, *order, np.tile(self._penalty, notes.shape[1]))
        return factored

    def _finish(self, groups: np.ndarray, inverses: np.ndarray) -> None:
        points, notes = self.point[groups], self._notes[groups]
        notes[(notes != Note.FREE) & (notes != Note.REFERENCE) & (points != 0)] = Note.SEPARATED
        notes[notes == Note.UNSUPPORTED] = Note.CONSTANT
        points = self.problem.rebased(points, notes)
        inverses = inverses.reshape(points.shape + points.shape[1:])
        perfect = np.abs(self._loss[groups]) < PERFECT_LOSS * self._mass[groups]
        self.results |= zip(groups.tolist(), map(Solution, points, notes, inverses, perfect), strict=True)
        self.running[groups] = False

    def _fail(self, chosen: np.ndarray) -> None:
        """`chosen` indexes the groups."""
        for group in np.arange(len(self.running))[chosen].tolist():
            # Where an arm has none of a term, no reweighting of that arm can mend it.
            urgency = np.where(self._notes[group] == Note.UNSUPPORTED, 1e3, 1)
            # Weights that have collapsed onto a few rows unbalance every term, but only one was far off from the start.
            gap = (self._gap[group] * self._first_gap[group] * urgency).max(axis=0) * self.problem.allowed
            self.results[group] = Failure(int(gap[1:].argmax()) + 1 if len(gap) > 1 else 0)
            self.running[group] = False


def solve(problem: Problem, sample: Sample, groups: int) -> dict[int, Solution | Failure]:
    """The answers for groups whose rows are all in memory."""
    return _run(Newton(problem, _cold_start(problem, [sample], groups), LAST_STEP_IN_MEMORY), [sample])


def warm_start(problem: Problem, parts: Sequence[Sample]) -> Solution:
    """Near one group's answer on all rows, from a weighted sample of them.

    A slight ridge holds back levels that only the sample separates.
    """
    rows = sum(map(len, parts))
    if rows > FIRST_STEPS_ROWS:
        start = warm_start(problem, [part[np.arange(0, len(part), 8)] for part in parts]).coefficients
    else:
        (start,) = _cold_start(problem, parts, 1)
    least = min((float(part.weight.min()) for part in parts if len(part)), default=0.0)
    newton = Newton(problem, start[None], LAST_STEP_WARM, 0.0 if problem.method.linear else least / 4)
    (result,) = _run(newton, parts).values()
    if isinstance(result, Failure):
        return Solution(start, np.full(start.shape, Note.CONSTANT), np.zeros(start.shape * 2))
    return result


def _cold_start(problem: Problem, parts: Sequence[Sample], groups: int) -> np.ndarray:
    start = np.zeros((groups, problem.method.blocks, len(problem.design.terms)))
    sums = np.zeros((1 + problem.method.arms, groups))
    for part in parts:
        sums += [np.bincount(part.group, column * part.weight, groups) for column in (1, *part.response)]
    shares = sums[1:] / np.where(sums[0] > 0, sums[0], 1)
    start[:, :, 0] = problem.method.start(shares if problem.method.linear else shares.clip(1e-16, 1 - 1e-16)).T
    return start


def _run(newton: Newton, parts: Sequence[Sample]) -> dict[int, Solution | Failure]:
    method, held = newton.problem.method, len(newton.running)
    while running := int(newton.running.sum()):
        if running < 0.8 * held:  # dropping the finished groups' rows costs about a fifth of a step
            parts, held = [part[np.flatnonzero(newton.running[part.group])] for part in parts], running
        sums = Sums.zero(method, newton.point.shape, newton.is_new)
        for part in parts:
            accumulate(sums, method, newton.point, part)
        newton.advance(sums)
    return newton.results
