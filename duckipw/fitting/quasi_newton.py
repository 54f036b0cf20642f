"""Improve a warm start by quasi-Newton steps, which take the sample's Hessian and the gradient of all rows.

The engine sums a gradient in under half the time of a streamed pass, and one such pass is then usually enough.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from duckipw.fitting.stream import Stream
from duckipw.fitting.tasks import Key, Task
from duckipw.formula import Sql, Value, choose, indicator, text, total
from duckipw.solver.problem import Solution
from duckipw.spec.model import Model

MAX_STEPS = 4
MAX_SUMS = 2_000
LONGEST_STEP = 0.25  # in log odds per spread; a longer step shows that the sample's Hessian is not to be trusted


def is_worthwhile(model: Model, tasks: Mapping[int, Task]) -> bool:
    """SQL is slow at the probit's link, at many levels, and at the coefficients of many groups or models."""
    design = model.design
    sums = len(design.terms) * sum(task.problem.method.blocks for task in _curved(tasks).values())
    return not (model.roles.by or model.method.needs_eta or design.dense < len(design.terms) or sums > MAX_SUMS)


def _curved(tasks: Mapping[int, Task]) -> dict[int, Task]:
    """Least squares takes one pass from anywhere."""
    return {k: task for k, task in tasks.items() if not task.problem.method.linear}


def improved(
    stream: Stream, tasks: Mapping[int, Task], starts: Mapping[Key, Solution], rows: int, within: float
) -> dict[Key, Solution]:
    """Better starts than these, which come from a sample of this many rows: if it can, `within` this of the answer."""
    by_model = {k: starts[0, k] for k in tasks}
    longest = dict.fromkeys(_curved(tasks), LONGEST_STEP)
    for _ in range(MAX_STEPS):
        for k, gradient in _gradients(stream, tasks, {k: by_model[k].coefficients for k in longest}).items():
            step = np.tensordot(by_model[k].inverse, gradient)
            size = float(np.abs(step * tasks[k].problem.spreads).max())
            if size < longest.pop(k):
                by_model[k] = replace(by_model[k], coefficients=by_model[k].coefficients + step)
                # A step leaves about its length times the sampling error of the Hessian.
                if 2 * tasks[k].problem.reach(step) * (step.size / rows) ** 0.5 > within:
                    longest[k] = size / 2
    return {(0, k): start for k, start in by_model.items()}


def _gradients(stream: Stream, tasks: Mapping[int, Task], points: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
    """The terms are summed as they are streamed, off their centres, which is accurate enough for a start."""
    if not points:
        return {}
    design = stream.model.design
    values = [f"CAST(x_{j} AS DOUBLE)" for j in design.numeric]
    values += [indicator(f"level_{c.first} = {term}").text for c in design.categories for term in c.terms]
    terms = [1, *(Sql(f"term_{j}") for j in range(len(values)))]
    centres = np.pad(stream.reader.centres, (0, len(terms) - len(stream.reader.centres)))
    etas, residuals = list[Value](), list[Value]()
    for k, point in points.items():
        residuals += _residuals(tasks[k], [Sql(f"eta_{len(etas) + b}") for b in range(len(point))])
        for slopes in point:
            products = (slope * term for slope, term in zip(slopes.tolist(), terms, strict=True))
            etas.append(total(products) - float(slopes @ centres))

    query = stream.select([0])
    for stem, columns in (("term", values), ("eta", map(text, etas)), ("residual", map(text, residuals))):
        query = f"SELECT *{''.join(f', {column} AS {stem}_{j}' for j, column in enumerate(columns))} FROM ({query})"
    sums = ", ".join(f"sum({Sql(f'residual_{r}') * term})" for r in range(len(residuals)) for term in terms)
    found = np.array(stream.engine.rows(f"SELECT {sums} FROM ({query})"), float).reshape(len(residuals), -1)
    ends = np.cumsum([len(point) for point in points.values()])
    return dict(zip(points, np.split(found - found[:, :1] * centres, ends[:-1]), strict=True))


def _residuals(task: Task, eta: list[Value]) -> list[Value]:
    method, nuisance = task.problem.method, task.nuisance
    value = Sql(nuisance.response_name)
    residuals = [Sql("weight") * r for r in method.residuals(nuisance.responses(value), method.probabilities(eta), eta)]
    if nuisance.within_trial:
        return [choose("arm >= 0", residual, 0) for residual in residuals]
    if nuisance.confined_to is None:
        return residuals
    return [choose(f"arm = {nuisance.confined_to} AND NOT isnan({value})", residual, 0) for residual in residuals]
