"""What is done to one scan's batches, wherever the engine runs it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np
import pyarrow as pa

from duckipw.engine import Progress, Result
from duckipw.estimation.rows import Reader, Rows, joined
from duckipw.estimation.tasks import Key, Task
from duckipw.solver.kernel import Sums, accumulate
from duckipw.solver.newton import solve, warm_start
from duckipw.solver.problem import Failure, Solution

BUNDLE_CELLS = 2_000_000  # in the rows and Hessians of the small groups that are solved side by side


def hessian_cells(tasks: Mapping[int, Task]) -> int:
    return sum((task.problem.method.blocks * len(task.problem.design.terms)) ** 2 for task in tasks.values())


@dataclass(frozen=True)
class Work:
    tasks: Mapping[int, Task]
    reader: Reader
    lanes: int  # threads
    progress: Progress
    stage: str
    rows: int  # expected in the scan

    def solve_in_memory(
        self, sampled: np.ndarray, sizes: np.ndarray | None, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[tuple[Key, Solution | Failure]]:
        """The answer for each small group, and a start for each that is `sampled`."""

        def solved(bundle: list[list[Rows]]) -> list[tuple[Key, Solution | Failure]]:
            groups = [parts[0].group for parts in bundle]
            if sampled[groups[0]]:
                return [
                    ((groups[0], k), warm_start(task.problem, [task.sample(rows) for rows in bundle[0]]))
                    for k, task in self.tasks.items()
                ]
            places = np.repeat(np.arange(len(bundle)), [sum(map(len, parts)) for parts in bundle])
            rows = joined([part for parts in bundle for part in parts])
            bundle.clear()
            return [
                ((groups[place], k), result)
                for k, task in self.tasks.items()
                for place, result in solve(task.problem, task.sample(rows, places), len(groups)).items()
            ]

        bundles = self._bundles(self.reader.whole_groups(self._reported(batches), sizes), sampled)
        for results in _in_lanes(self.lanes, (partial(solved, bundle) for bundle in bundles)):
            yield from results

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
        bundle, cells, hessians = list[list[Rows]](), 0, hessian_cells(self.tasks)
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
