"""Solve every model of every group in shared scans.

One scan brings each small group whole, to be solved at once, and a sample of each large one for a warm
start. Large groups then take Newton steps together, one scan a step.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from duckipw.engine import Progress
from duckipw.estimation import nudging
from duckipw.estimation.lanes import MAX_LANES
from duckipw.estimation.stream import SAMPLE_CELLS, Census, Stream
from duckipw.estimation.tasks import Key, Task
from duckipw.estimation.work import Work, hessian_cells
from duckipw.solver.newton import LAST_STEP_STREAMED, Newton
from duckipw.solver.problem import Failure, Solution

LANE_CELLS = 10_000_000  # in all lanes' Hessians


def solve_groups(
    stream: Stream, tasks: Mapping[int, Task], groups: Sequence[int], census: Census, progress: Progress
) -> dict[Key, Solution | Failure]:
    if not tasks or not groups:
        return {}
    counts, will_nudge = census.counts, nudging.is_worthwhile(stream.model, tasks)
    # A start that will be nudged needs fewer rows.
    rates = stream.keep_rates(counts, stream.sample_size(stream.sample_rows // 3) if will_nudge else stream.sample_rows)
    sampled, rows = rates.min(axis=1) < 1, int((counts * rates)[groups].sum())
    large = [group for group in groups if sampled[group]]
    sizes = counts.sum(axis=1) if census.compact and not large else None
    by_group = stream.engine.distributed or (len(groups) > 1 and sizes is None)
    largest = int(counts.sum(axis=1).max()) * stream.model.design.dense
    lanes = min(_lanes(stream, tasks, 1), 1 + SAMPLE_CELLS // largest)  # each holds its groups whole
    scan = partial(Work(tasks, stream.reader, lanes, progress, "Fitting", rows).solve_in_memory, sampled, sizes)
    found = dict(stream.engine.map_batches(stream.select(groups, rates, stream.has_weight), scan, by_group))
    starts = {key: start for key, start in found.items() if sampled[key[0]] and isinstance(start, Solution)}
    if large and will_nudge:
        starts = nudging.nudged(stream, tasks, starts, rows)
    if large:
        points = {k: np.array([starts[group, k].coefficients for group in large]) for k in tasks}
        found |= _solve_streamed(stream, tasks, np.array(large), points, counts, progress)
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
    lanes, number = _lanes(stream, tasks, len(groups)), 0
    while running := {k: newton for k, newton in newtons.items() if newton.running.any()}:
        number += 1
        active = groups[np.any([newton.running for newton in running.values()], axis=0)].tolist()
        work = Work(tasks, stream.reader, lanes, progress, f"Fitting, pass {number}", int(counts[active].sum()))
        scan = partial(work.sum_up, groups, {k: newton.point for k, newton in running.items()}, number == 1)
        totals, *others = stream.engine.map_batches(stream.select(active), scan)
        for k, newton in running.items():
            for other in others:
                totals[k] += other[k]
            newton.advance(totals[k])
    return {(int(groups[g]), k): result for k, newton in newtons.items() for g, result in newton.results.items()}


def _lanes(stream: Stream, tasks: Mapping[int, Task], groups: int) -> int:
    if stream.engine.distributed:
        return 1
    return max(1, min(MAX_LANES, LANE_CELLS // (groups * hessian_cells(tasks))))
