"""Solve every model of every group in shared scans.

One scan brings each small group whole, to be solved at once, and a sample of each large one for a warm
start. Large groups then take Newton steps together, one scan a step.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np
import pyarrow as pa

from duckipw import solver
from duckipw.engines.base import Progress
from duckipw.kernel import Sample, Sums, accumulate
from duckipw.methods import OUTCOME_MODELS, Logit
from duckipw.model import CENSORING, FIRST_OUTCOME, PROPENSITY, Model
from duckipw.solver import Failure, Newton, Problem, Solution
from duckipw.stream import Rows, Stream, pieces, whole_groups

MAX_LANES = 8  # and half the cores: the engine needs the rest
LANE_CELLS = 10_000_000  # in all lanes' Hessians

Key = tuple[int, int]  # group, model id


@dataclass(frozen=True)
class Task:
    """One model: its equations, the streamed column that it explains, and the arm that it is confined to."""

    problem: Problem
    response: str
    arm: int | None = None

    def sample(self, rows: Rows) -> Sample:
        value, weight = rows.columns[self.response], rows.columns["weight"]
        if self.response == "arm":
            arms = [(value == arm).astype(float) for arm in range(self.problem.method.arms)]
            return Sample(rows.dense, rows.codes, arms, weight)
        if self.arm is None:
            return Sample(rows.dense, rows.codes, [1 - value, value], weight)
        used = np.flatnonzero((rows.columns["arm"] == self.arm) & ~np.isnan(value))
        response = [1 - value[used], value[used]]
        return Sample(rows.dense.take(used, axis=1), rows.codes.take(used, axis=1), response, weight[used])


def tasks_of(model: Model) -> dict[int, Task]:
    request, design, arms = model.request, model.design, model.method.arms
    tasks = {}
    if request.parametric:
        tasks[PROPENSITY] = Task(Problem(model.method, design), "arm")
    if request.censored:
        tasks[CENSORING] = Task(Problem(Logit(), design, uses_arms=True), "observed")
    if request.parametric_outcomes:
        problem = Problem(OUTCOME_MODELS[request.outcome_model](), design)
        for k in range(len(model.modelled_outcomes)):
            tasks |= {FIRST_OUTCOME + k * arms + arm: Task(problem, f"y_{k}", arm) for arm in range(arms)}
    return tasks


def solve_groups(
    stream: Stream, tasks: Mapping[int, Task], groups: Sequence[int], counts: np.ndarray, progress: Progress
) -> dict[Key, Solution | Failure]:
    if not tasks or not groups:
        return {}
    engine, rates = stream.engine, stream.keep_rates(counts)
    sampled = rates.min(axis=1) < 1
    report = partial(progress, "Fitting")
    first_scan = partial(_solve_in_memory, tasks, sampled, report, int((counts * rates)[list(groups)].sum()))
    results: dict[Key, Solution | Failure] = {}
    running: dict[Key, Newton] = {}
    by_group = len(groups) > 1 or engine.distributed
    for key, found in engine.map_batches(stream.select(groups, rates), first_scan, by_group):
        if isinstance(found, np.ndarray):
            running[key] = Newton(tasks[key[1]].problem, found, solver.LAST_STEP_STREAMED)
        else:
            results[key] = found

    number, cells = 0, sum(newton.point.size**2 for newton in running.values())
    lanes = 1 if engine.distributed else max(1, min(MAX_LANES, (os.cpu_count() or 1) // 2, LANE_CELLS // (cells or 1)))
    while running:
        number += 1
        active = sorted({group for group, _ in running})
        points = {key: newton.point for key, newton in running.items()}
        report = partial(progress, f"Fitting, pass {number}")
        scan = partial(_sum_up, tasks, points, number == 1, lanes, report, int(counts[active].sum()))
        totals, *others = engine.map_batches(stream.select(active), scan)
        for key, newton in list(running.items()):
            for other in others:
                totals[key] += other[key]
            newton.advance(totals[key])
            if newton.result is not None:
                results[key] = newton.result
                del running[key]
    return results


def _solve_in_memory(
    tasks: Mapping[int, Task], sampled: np.ndarray, report: partial, total: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[Key, Solution | Failure | np.ndarray]]:
    done = 0
    for rows in whole_groups(next(iter(tasks.values())).problem.design, batches):
        attempt = solver.warm_start if sampled[rows.group] else solver.solve
        for model_id, task in tasks.items():
            yield (rows.group, model_id), attempt(task.problem, task.sample(rows))
        done += rows.dense.shape[1]
        report(min(done, total), total)


def _sum_up(
    tasks: Mapping[int, Task],
    points: Mapping[Key, np.ndarray],
    first: bool,
    lanes: int,
    report: partial,
    total: int,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[dict[Key, Sums]]:
    """Batches go to the lanes in turn, each a thread with its own sums, so the result does not depend on timing."""
    design = next(iter(tasks.values())).problem.design
    sums = [
        {key: Sums.zero(tasks[key[1]].problem.method, point.shape[1], first) for key, point in points.items()}
        for _ in range(lanes)
    ]

    def add(into: dict[Key, Sums], batch: pa.RecordBatch) -> None:
        for rows in pieces(design, batch):
            for model_id, task in tasks.items():
                if (key := (rows.group, model_id)) in points:
                    accumulate(into[key], task.problem.method, points[key], task.sample(rows))

    running: deque[Future[None]] = deque()
    done = 0
    with ThreadPoolExecutor(lanes) as pool:
        for into, batch in zip(cycle(sums), filter(len, batches)):
            if len(running) == lanes:
                running.popleft().result()
            running.append(pool.submit(add, into, batch))
            done += len(batch)
            report(min(done, total), total)
        for last in running:
            last.result()
    yield from sums
