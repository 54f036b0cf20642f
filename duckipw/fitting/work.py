"""What is done to one scan's batches, wherever the engine runs it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckipw.engines.base import Progress
from duckipw.fitting import covariance
from duckipw.fitting.covariance import attach, points_of
from duckipw.fitting.rows import Reader, Rows, joined
from duckipw.fitting.tasks import Key, Task
from duckipw.fitting.workers import in_workers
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
    workers: int
    progress: Progress
    stage: str
    rows: int  # expected in the scan
    wants_products: bool = False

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
            if self.wants_products:
                products = covariance.no_products(self.tasks, len(groups))
                covariance.add_rows(products, self.tasks, points_of(self.tasks, found, groups), rows, places)
                attach(products, found, groups)

        counted, report = self._counted(batches)
        in_workers(self.workers, self._bundles(self.reader.whole_groups(counted, sizes), sampled), solve_bundle, report)
        yield from sorted(found.items())

    def sum_up(
        self, groups: np.ndarray, points: Sequence[Point], first: bool, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[list[Sums]]:
        """Each worker's sums at each point."""
        methods = {k: task.problem.method for k, task in self.tasks.items()}
        sums = [[Sums.zero(methods[k], point.shape, first) for k, point in points] for _ in range(self.workers)]

        def add(worker: int, rows: Rows, places: np.ndarray) -> None:
            for into, (k, point) in zip(sums[worker], points, strict=True):
                accumulate(into, methods[k], point, self.tasks[k].sample(rows, places))

        self._each_batch(groups, batches, add)
        yield from sums

    def sum_products(
        self, groups: np.ndarray, points: Mapping[int, np.ndarray], batches: Iterator[pa.RecordBatch]
    ) -> Iterator[covariance.Products]:
        """Each worker's sums of s s'."""
        products = [covariance.no_products(self.tasks, len(groups)) for _ in range(self.workers)]
        self._each_batch(groups, batches, lambda k, *rows: covariance.add_rows(products[k], self.tasks, points, *rows))
        yield from products

    def _each_batch(
        self, groups: np.ndarray, batches: Iterator[pa.RecordBatch], add: Callable[[int, Rows, np.ndarray], None]
    ) -> None:
        """`add` gets a worker's number, a batch's rows, and each row's place in `groups`."""
        places = np.zeros(groups.max() + 1, np.int32)
        places[groups] = range(len(groups))

        def work(worker: int, batch: pa.RecordBatch) -> None:
            rows = self.reader.rows(batch)
            add(worker, rows, places.take(rows.columns["group_id"]))

        counted, report = self._counted(batches)
        in_workers(self.workers, filter(len, counted), work, report)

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
