"""What is done to one scan's batches, wherever the engine runs it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckipw.engines.base import Progress
from duckipw.fitting.rows import Reader, Rows, joined
from duckipw.fitting.tasks import Key, Task
from duckipw.fitting.workers import in_lanes
from duckipw.solver.kernel import Sums, accumulate
from duckipw.solver.newton import solve, warm_start
from duckipw.solver.problem import Failure, Solution

BUNDLE_CELLS = 2_000_000  # in the rows and Hessians of the small groups that are solved side by side

Point = tuple[int, np.ndarray]  # a model's id, and coefficients for each group


def hessian_cells(tasks: Mapping[int, Task]) -> int:
    return sum((task.problem.method.blocks * len(task.problem.design.terms)) ** 2 for task in tasks.values())


@dataclass(frozen=True)
class Work:
    tasks: Mapping[int, Task]
    reader: Reader
    lanes: int
    progress: Progress
    stage: str
    rows: int  # expected in the scan

    def solve_in_memory(
        self, sampled: np.ndarray, sizes: np.ndarray | None, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[tuple[Key, Solution | Failure]]:
        """The answer for each small group, and a start for each that is `sampled`."""
        found: dict[Key, Solution | Failure] = {}

        def solve_bundle(_: int, bundle: list[list[Rows]]) -> None:
            groups = [parts[0].group for parts in bundle]
            if sampled[groups[0]]:
                for k, task in self.tasks.items():
                    found[groups[0], k] = warm_start(task.problem, [task.sample(rows) for rows in bundle[0]])
                return
            places = np.repeat(np.arange(len(bundle)), [sum(map(len, parts)) for parts in bundle])
            rows = joined([part for parts in bundle for part in parts])
            bundle.clear()
            for k, task in self.tasks.items():
                for place, result in solve(task.problem, task.sample(rows, places), len(groups)).items():
                    found[groups[place], k] = result

        counted, report = self._counted(batches)
        in_lanes(self.lanes, self._bundles(self.reader.whole_groups(counted, sizes), sampled), solve_bundle, report)
        yield from sorted(found.items())

    def sum_up(
        self, groups: np.ndarray, points: Sequence[Point], first: bool, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[list[Sums]]:
        """Each lane's sums at each point."""
        methods = {k: task.problem.method for k, task in self.tasks.items()}
        sums = [[Sums.zero(methods[k], point.shape, first) for k, point in points] for _ in range(self.lanes)]
        places = np.zeros(groups.max() + 1, np.int32)
        places[groups] = range(len(groups))

        def add(lane: int, batch: pa.RecordBatch) -> None:
            rows = self.reader.rows(batch)
            placed = places.take(rows.columns["group_id"])
            for into, (k, point) in zip(sums[lane], points, strict=True):
                accumulate(into, methods[k], point, self.tasks[k].sample(rows, placed))

        counted, report = self._counted(batches)
        in_lanes(self.lanes, filter(len, counted), add, report)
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

    def _counted(self, batches: Iterator[pa.RecordBatch]) -> tuple[Iterator[pa.RecordBatch], Callable[[], None]]:
        """The same batches, and a function that reports how many rows have come."""
        done = 0

        def count(batch: pa.RecordBatch) -> pa.RecordBatch:
            nonlocal done
            done += len(batch)
            return batch

        return map(count, batches), lambda: self.progress(self.stage, min(done, self.rows), self.rows)
