"""Solve every model of every group in shared scans.

One scan brings each small group whole, to be solved at once, and a sample of each large one for a warm
start. Large groups then take Newton steps together, one scan a step. After a short one, a sample will do.
"""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import iadd

import numpy as np

from duckipw.engines.base import Progress
from duckipw.fitting import covariance, quasi_newton
from duckipw.fitting.stream import SAMPLE_CELLS, Counts, Stream
from duckipw.fitting.tasks import Key, Task
from duckipw.fitting.work import Point, Work, hessian_cells
from duckipw.fitting.workers import MAX_WORKERS, WORKER_CELLS
from duckipw.solver.kernel import Sums
from duckipw.solver.newton import LAST_STEP_STREAMED, Newton
from duckipw.solver.problem import Failure, Solution

SHORT_STEP = 1.5e-3  # as `Problem.reach`: after a shorter step, a sample stands in for the next pass
CORRECTION_ROWS = 100_000  # in that sample


def solve_groups(
    stream: Stream, tasks: Mapping[int, Task], groups: Sequence[int], found_rows: Counts, progress: Progress
) -> dict[Key, Solution | Failure]:
    if not tasks or not groups:
        return {}
    counts, improves = found_rows.counts, quasi_newton.is_worthwhile(stream.model, tasks)
    # A start that quasi-Newton steps will improve needs fewer rows.
    rates = stream.keep_rates(counts, stream.sample_size(stream.sample_rows // 3) if improves else stream.sample_rows)
    sampled, rows = rates.min(axis=1) < 1, int((counts * rates)[groups].sum())
    large = [group for group in groups if sampled[group]]
    sizes = counts.sum(axis=1) if found_rows.compact and not large else None
    by_group = stream.engine.distributed or (len(groups) > 1 and sizes is None)
    largest = int(counts.sum(axis=1).max()) * stream.model.design.dense
    workers = min(_workers(stream, tasks, 1), 1 + SAMPLE_CELLS // largest)  # each holds its groups whole
    # Where a unit has several rows, errors take a second scan instead of the stored covariance.
    independent = not (stream.model.roles.cluster or stream.model.request.unit)
    work = Work(tasks, stream.reader, workers, progress, "Fitting", rows, independent)
    scan = partial(work.solve_in_memory, sampled, sizes)
    found = dict(stream.engine.map_batches(stream.select(groups, rates, stream.has_weight), scan, by_group))
    starts = {key: start for key, start in found.items() if sampled[key[0]] and isinstance(start, Solution)}
    if large and improves:
        starts = quasi_newton.improved(stream, tasks, starts, rows, _short_step(stream))
    if large:
        points = {k: np.array([starts[group, k].coefficients for group in large]) for k in tasks}
        found |= _solve_streamed(stream, tasks, np.array(large), points, counts, progress)
    if large and work.wants_products:
        workers, rows = _workers(stream, tasks, len(large)), int(counts[large].sum())
        work = Work(tasks, stream.reader, workers, progress, "Fitting, the covariance", rows)
        summed = partial(work.sum_products, np.array(large), covariance.points_of(tasks, found, large))
        parts = stream.engine.map_batches(stream.select(large), summed)
        covariance.attach({pair: reduce(iadd, (part[pair] for part in parts)) for pair in parts[0]}, found, large)
    return found


def _solve_streamed(
    stream: Stream,
    tasks: Mapping[int, Task],
    groups: np.ndarray,
    starts: Mapping[int, np.ndarray],
    counts: np.ndarray,
    progress: Progress,
) -> dict[Key, Solution | Failure]:
    newtons = {k: Newton(task.problem, starts[k], LAST_STEP_STREAMED) for k, task in tasks.items()}
    workers, number = _workers(stream, tasks, len(groups)), 0
    sample_rates, short = stream.keep_rates(counts, min(stream.sample_rows, CORRECTION_ROWS)), _short_step(stream)

    def running() -> dict[int, Newton]:
        return {k: newton for k, newton in newtons.items() if newton.running.any()}

    def summed(points: Sequence[Point], stage: str, rates: np.ndarray | None = None) -> list[Sums]:
        active = groups[np.any([newtons[k].running for k, _ in points], axis=0)].tolist()
        rows = int((counts * (1 if rates is None else rates))[active].sum())
        first = any(newtons[k].is_new for k, _ in points)
        scan = partial(Work(tasks, stream.reader, workers, progress, stage, rows).sum_up, groups, points, first)
        parts = stream.engine.map_batches(stream.select(active, rates), scan)
        return [reduce(iadd, of_point) for of_point in zip(*parts, strict=True)]

    while before := {k: newton.point.copy() for k, newton in running().items()}:
        number += 1
        totals = dict(zip(before, summed(list(before.items()), f"Fitting, pass {number}"), strict=True))
        for k, sums in totals.items():
            newtons[k].advance(sums)
        steps = {k: newton.point - before[k] for k, newton in running().items()}
        if steps and all(tasks[k].problem.reach(step[newtons[k].running]) < short for k, step in steps.items()):
            ends = [(k, point) for k in steps for point in (before[k], newtons[k].point)]
            found = iter(summed(ends, "Fitting", sample_rates))
            for k, step in steps.items():
                _move(totals[k], step, next(found), next(found))
                newtons[k].advance(totals[k])
    return {(int(groups[g]), k): result for k, newton in newtons.items() for g, result in newton.results.items()}


def _move(sums: Sums, step: np.ndarray, before: Sums, after: Sums) -> None:
    """Take the sums a short step further on, without another pass.

    `before` and `after` are a weighted sample's at the step's two ends. It supplies only the second-order
    correction, which is of the size of the step squared. The loss stays, as a bound.
    """
    sums.hessian -= before.hessian
    sums.gradient += after.gradient - before.gradient - np.einsum("gbjck,gck->gbj", sums.hessian, step)
    sums.hessian += after.hessian


def _short_step(stream: Stream) -> float:
    """A model of many terms has a smaller sample, and their steps add up."""
    return SHORT_STEP * min(stream.sample_rows / CORRECTION_ROWS, 1)


def _workers(stream: Stream, tasks: Mapping[int, Task], groups: int) -> int:
    if stream.engine.distributed:
        return 1
    return max(1, min(MAX_WORKERS, WORKER_CELLS // (groups * hessian_cells(tasks))))
