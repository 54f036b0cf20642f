"""Solve every model of every group in shared scans.

One scan brings each small group whole, to be solved at once, and a sample of each large one for a warm
start. Large groups then take Newton steps together, one scan a step.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import TypeVar

import numpy as np
import pyarrow as pa

from duckipw import nudging, solver
from duckipw.engines.base import Progress
from duckipw.kernel import Sums, accumulate
from duckipw.problem import Failure, Solution
from duckipw.rows import Reader, Rows, joined
from duckipw.solver import Newton
from duckipw.stream import Census, Stream
from duckipw.tasks import Key, Task

MAX_LANES = 8
LANE_CELLS = 10_000_000  # in all lanes' Hessians
BUNDLE_CELLS = 2_000_000  # in the rows and Hessians of the small groups that are solved side by side

Result = TypeVar("Result")


def solve_groups(
    stream: Stream, tasks: Mapping[int, Task], groups: Sequence[int], census: Census, progress: Progress
) -> dict[Key, Solution | Failure]:
    if not tasks or not groups:
        return {}
    engine, counts, will_nudge = stream.engine, census.counts, nudging.is_worthwhile(stream.model)
    # A start that will be nudged needs fewer rows.
    rates = stream.keep_rates(counts, stream.sample_size(stream.sample_rows // 3) if will_nudge else stream.sample_rows)
    sampled = rates.min(axis=1) < 1
    large = [group for group in groups if sampled[group]]
    sizes = counts.sum(axis=1) if census.compact and not large else None
    work = _Work(
        tasks, stream.reader, _lanes(stream, tasks, 1), progress, "Fitting", int((counts * rates)[groups].sum())
    )
    by_group = engine.distributed or (len(groups) > 1 and sizes is None)
    scan = partial(work.solve_in_memory, sampled, sizes)
    found = dict(engine.map_batches(stream.select(groups, rates, stream.has_weight), scan, by_group))
    starts = {key: start for key, start in found.items() if sampled[key[0]] and isinstance(start, Solution)}
    if large and will_nudge:
        starts = nudging.nudged(stream, tasks, starts, work.rows)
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
    newtons = {k: Newton(task.problem, starts[k], solver.LAST_STEP_STREAMED) for k, task in tasks.items()}
    lanes, number = _lanes(stream, tasks, len(groups)), 0
    while running := {k: newton for k, newton in newtons.items() if newton.running.any()}:
        number += 1
        active = groups[np.any([newton.running for newton in running.values()], axis=0)].tolist()
        work = _Work(tasks, stream.reader, lanes, progress, f"Fitting, pass {number}", int(counts[active].sum()))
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
    return max(1, min(MAX_LANES, os.cpu_count() or 1, LANE_CELLS // (groups * _hessian_cells(tasks))))


def _hessian_cells(tasks: Mapping[int, Task]) -> int:
    return sum((task.problem.method.blocks * len(task.problem.design.terms)) ** 2 for task in tasks.values())


@dataclass(frozen=True)
class _Work:
    """What is done to one scan's batches, wherever the engine runs it."""

    tasks: Mapping[int, Task]
    reader: Reader
    lanes: int
    progress: Progress
    stage: str
    rows: int

    def solve_in_memory(
        self, sampled: np.ndarray, sizes: np.ndarray | None, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[tuple[Key, Solution | Failure]]:
        """The answer for each small group, and a start for each that is `sampled`."""

        def solve(bundle: list[list[Rows]]) -> list[tuple[Key, Solution | Failure]]:
            groups = [parts[0].group for parts in bundle]
            if sampled[groups[0]]:
                return [
                    ((groups[0], k), solver.warm_start(task.problem, [task.sample(rows) for rows in bundle[0]]))
                    for k, task in self.tasks.items()
                ]
            places = np.repeat(np.arange(len(bundle)), [sum(map(len, parts)) for parts in bundle])
            rows = joined([part for parts in bundle for part in parts])
            bundle.clear()
            return [
                ((groups[place], k), result)
                for k, task in self.tasks.items()
                for place, result in solver.solve(task.problem, task.sample(rows, places), len(groups)).items()
            ]

        bundles = self._bundles(self.reader.whole_groups(self._reported(batches), sizes), sampled)
        for solved in _in_lanes(self.lanes, (partial(solve, bundle) for bundle in bundles)):
            yield from solved

    def sum_up(
        self, groups: np.ndarray, points: Mapping[int, np.ndarray], first: bool, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[dict[int, Sums]]:
        """Batches go to the lanes in turn, each with its own sums, so the result does not depend on timing."""
        methods = {k: self.tasks[k].problem.method for k in points}
        sums = [
            {k: Sums.zero(methods[k], point.shape, first) for k, point in points.items()} for _ in range(self.lanes)
        ]
        places = np.zeros(groups.max() + 1, np.int32)
        places[groups] = range(len(groups))

        def add(into: dict[int, Sums], batch: pa.RecordBatch) -> None:
            rows = self.reader.rows(batch)
            placed = places.take(rows.columns["group_id"])
            for k, point in points.items():
                accumulate(into[k], methods[k], point, self.tasks[k].sample(rows, placed))

        turns = zip(cycle(sums), filter(len, self._reported(batches)))
        deque(_in_lanes(self.lanes, (partial(add, into, batch) for into, batch in turns)), maxlen=0)
        yield from sums

    def _bundles(self, groups: Iterator[list[Rows]], sampled: np.ndarray) -> Iterator[list[list[Rows]]]:
        """Small groups go together, and a sampled one alone."""
        bundle, cells, hessians = list[list[Rows]](), 0, _hessian_cells(self.tasks)
        for parts in groups:
            if sampled[parts[0].group]:
                yield [parts]
                continue
            bundle.append(parts)
            cells += hessians + sum(part.dense.size for part in parts)
            if cells > BUNDLE_CELLS:
                yield bundle
                bundle, cells = [], 0
        if bundle:
            yield bundle

    def _reported(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in batches:
            yield batch
            done += len(batch)
            self.progress(self.stage, min(done, self.rows), self.rows)


def _in_lanes(lanes: int, jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Each job's result, in order. Jobs go to the lanes in turn, and each lane is one thread."""
    running: deque[Future[Result]] = deque()
    with ExitStack() as stack:
        pools = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(lanes)]
        for pool, job in zip(cycle(pools), jobs):
            running.append(pool.submit(job))
            if len(running) > lanes:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
