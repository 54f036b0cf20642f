"""Write each row's probabilities and predictions into the table."""

from collections.abc import Mapping, Sequence

import numpy as np

from duckipw.fitting.stream import Stream
from duckipw.fitting.tasks import Key, Task
from duckipw.formula import LARGEST, SMALLEST, Share, Sql, Value, call, choose, indicator, text, total
from duckipw.solver.problem import Solution
from duckipw.spec.design import Category
from duckipw.spec.model import PROPENSITY, Model, level_term_sql


def normalised(model: Model, p: Sequence[Value]) -> list[Value]:
    return list(p) if model.method.sums_to_one else [share / total(p) for share in p]


def probability_values(model: Model, p: Sequence[Value]) -> dict[str, Value]:
    """The columns that record the arms' probabilities, by stem."""
    request, arms = model.request, model.arms
    shares = normalised(model, p)
    own = total(indicator(f"{arms.sql} = {arm}") * share for arm, share in enumerate(shares))
    low, high = request.clip or (0, 1)
    score = shares[arms.treated] if arms.treated else own
    if request.clip or not isinstance(score, Share):
        score = call("least", call("greatest", score, max(low, SMALLEST)), min(high, LARGEST))
    values = {"score": score}
    if not model.propensity.score_says_all:
        values |= {f"arm_{arm}": call("greatest", share, SMALLEST) for arm, share in enumerate(p)}
    return values


def write_values(stream: Stream, values: Mapping[str, Value], groups: Sequence[int], slopes: str | None = None) -> None:
    """Set columns, by stem, in these groups. Rows outside the stream get NULL.

    `slopes` is a table with a row for each group, whose columns the values may read.
    """
    engine, model = stream.engine, stream.model
    kept = " AND ".join(stream.conditions)
    assignments = {
        model.written(stem): text(choose(kept, value, None) if kept else value) for stem, value in values.items()
    }
    joined = model.groups_sql(engine.side("groups"), stream.among(groups), slopes) if model.roles.by else ()
    engine.write(assignments, *joined)


def write_solutions(
    stream: Stream, tasks: Mapping[int, Task], solutions: Mapping[Key, Solution], groups: Sequence[int]
) -> None:
    model = stream.model
    eta = _linear_predictors(stream, tasks, solutions)
    values: dict[str, Value] = {}
    slopes = stream.engine.side("slopes") if model.roles.by else None
    if PROPENSITY in tasks:
        if model.method.needs_eta:
            write_values(stream, {"link": eta[PROPENSITY][0]}, groups, slopes)
            eta[PROPENSITY] = [Sql(model.read("link"))]
        values |= probability_values(model, model.method.probabilities(eta[PROPENSITY]))
    for model_id in tasks.keys() - {PROPENSITY}:
        values[tasks[model_id].nuisance.stems[0]] = tasks[model_id].problem.method.probabilities(eta[model_id])[1]
    write_values(stream, values, groups, slopes)


def _linear_predictors(
    stream: Stream, tasks: Mapping[int, Task], solutions: Mapping[Key, Solution]
) -> dict[int, list[Value]]:
    """One model's coefficients are constants. With groups, they come from the side tables slopes and levels."""
    engine, model, design = stream.engine, stream.model, stream.model.design
    blocks = [(model_id, b) for model_id, task in tasks.items() for b in range(task.problem.method.blocks)]
    coefficients = np.zeros((len(blocks), model.groups, len(design.terms)))
    for (group, model_id), solution in solutions.items():
        first = blocks.index((model_id, 0))
        coefficients[first : first + len(solution.coefficients), group] = solution.coefficients
    terms = design.terms
    if model.roles.by:
        slopes = {f"_ipw_{k}_{j}": block[:, j] for k, block in enumerate(coefficients) for j in (0, *design.numeric)}
        engine.save_columns("slopes", {"_ipw_sloped": np.arange(model.groups), **slopes})
    if model.roles.by and design.categories:
        levels = {f"_ipw_{k}": block.ravel() for k, block in enumerate(coefficients)}
        engine.save_columns("levels", {"_ipw_place": np.arange(coefficients[0].size), **levels})

    def slope(k: int, j: int) -> Sql:
        return Sql(f"_ipw_{k}_{j}" if model.roles.by else text(float(coefficients[k, 0, j])))

    def level(k: int, category: Category) -> Sql:
        term = level_term_sql(category, engine.dialect)
        if model.roles.by:
            place = f"_ipw_group * {len(design.terms)} + {term}"
            return Sql(f"(SELECT max(_ipw_{k}) FROM {engine.side('levels')} WHERE _ipw_place = {place})")
        return call("list_extract", coefficients[k, 0, category.terms].tolist(), Sql(f"{term} - {category.first - 1}"))

    predictors: dict[int, list[Value]] = {model_id: [] for model_id in tasks}
    for k, (model_id, _) in enumerate(blocks):
        used = [j for j in design.numeric if coefficients[k, :, j].any()]
        numeric = [slope(k, j) * Sql(f"({terms[j].sql})") for j in used]
        predictors[model_id].append(total([slope(k, 0), *numeric, *(level(k, c) for c in design.categories)]))
    return predictors
