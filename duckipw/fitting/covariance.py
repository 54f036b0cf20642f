"""The sum of s s' over the rows, where s is a row's estimating equation: the filling of the sandwich V.

It is taken at the final coefficients, because sql/inference/sandwich.sql subtracts it from sums of its own size.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from duckipw.fitting.rows import Rows
from duckipw.fitting.tasks import Key, Task
from duckipw.solver.kernel import Sample, add_products, residuals_at
from duckipw.solver.problem import Failure, Solution

Results = Mapping[Key, Solution | Failure]
Pair = tuple[int, int]  # the ids of two nuisance models
Products = dict[Pair, np.ndarray]  # (groups, blocks, terms, blocks, terms)


def pairs_of(tasks: Mapping[int, Task]) -> list[Pair]:
    """Models that are confined to an arm share no rows, or else no estimate, with one another."""
    shared = [k for k, task in tasks.items() if task.nuisance.confined_to is None]
    return [(j, k) for j in tasks for k in tasks if j == k or (j < k and (j in shared or k in shared))]


def no_products(tasks: Mapping[int, Task], groups: int) -> Products:
    def shape(k: int) -> tuple[int, int]:
        return tasks[k].problem.method.blocks, len(tasks[k].problem.design.terms)

    return {(j, k): np.zeros((groups, *shape(j), *shape(k))) for j, k in pairs_of(tasks)}


def add_rows(
    into: Products, tasks: Mapping[int, Task], points: Mapping[int, np.ndarray], rows: Rows, places: np.ndarray
) -> None:
    """`points` has each model's coefficients, and `places` each row's place among them."""
    samples: dict[int, Sample] = {k: task.sample(rows, places) for k, task in tasks.items()}
    residuals = {k: residuals_at(tasks[k].problem.method, points[k], sample) for k, sample in samples.items()}
    if "frequency" in rows.columns:  # a residual is the sum over a row's copies, and each copy has its own product
        residuals = {k: r / np.sqrt(rows.columns["frequency"][tasks[k].used(rows)]) for k, r in residuals.items()}
    for (j, k), products in into.items():
        first = residuals[j]
        if j != k:  # on the second model's rows
            first = np.zeros((len(first), len(rows)))
            first[:, tasks[j].used(rows)] = residuals[j]
            first = first[:, tasks[k].used(rows)]
        add_products(products, samples[k], first, residuals[k])


def points_of(tasks: Mapping[int, Task], found: Results, groups: Sequence[int]) -> dict[int, np.ndarray]:
    """Each model's coefficients in these groups; zeros where it failed."""

    def coefficients(group: int, k: int) -> np.ndarray:
        result, problem = found[group, k], tasks[k].problem
        failed = np.zeros((problem.method.blocks, len(problem.design.terms)))
        return result.coefficients if isinstance(result, Solution) else failed

    return {k: np.array([coefficients(group, k) for group in groups]) for k in tasks}


def attach(products: Products, found: Results, groups: Sequence[int]) -> None:
    for (j, k), sums in products.items():
        for place, group in enumerate(groups):
            if isinstance(first := found[group, j], Solution) and isinstance(second := found[group, k], Solution):
                first.products[k], second.products[j] = sums[place], sums[place].transpose(2, 3, 0, 1)
