"""Write each row's probabilities and predictions into the table."""

from collections.abc import Mapping, Sequence

import numpy as np

from duckipw.formula import Sql, Value, call, choose, indicator, text, total
from duckipw.model import CENSORING, FIRST_OUTCOME, PROPENSITY, Model, level_term_sql
from duckipw.passes import Key, Task
from duckipw.solver import Solution
from duckipw.stream import Stream

# What a double can hold, not a clip: one minus a score must not round to 0, nor a weight's square overflow.
SMALLEST, LARGEST = 1e-100, 1 - 2.0**-53


def normalised(model: Model, p: Sequence[Value]) -> list[Value]:
    return list(p) if model.method.sums_to_one else [share / total(p) for share in p]


def probability_values(model: Model, p: Sequence[Value]) -> dict[str, Value]:
    """The columns that record the arms' probabilities, by stem."""
    request, arms = model.request, model.arms
    shares = normalised(model, p)
    own = total(indicator(f"{arms.sql} = {arm}") * share for arm, share in enumerate(shares))
    low, high = request.clip or (0, 1)
    score = shares[arms.treated] if arms.treated else own
    values = {"score": call("least", call("greatest", score, max(low, SMALLEST)), min(high, LARGEST))}
    if not model.score_says_all:
        values |= {f"arm_{arm}": call("greatest", share, SMALLEST) for arm, share in enumerate(p)}
    return values


def write_values(stream: Stream, values: Mapping[str, Value], groups: Sequence[int]) -> None:
    """Set columns, by stem, in these groups. Rows outside the stream get NULL."""
    engine, model = stream.engine, stream.model
    kept = " AND ".join(map(str, stream.conditions))
    assignments = {
        model.written(stem): text(choose(kept, value, None) if kept else value) for stem, value in values.items()
    }
    joined = model.groups_sql(engine.side("groups"), stream.among(groups)) if model.roles.by else ()
    engine.write(assignments, *joined)


def write_solutions(
    stream: Stream, tasks: Mapping[int, Task], solutions: Mapping[Key, Solution], groups: Sequence[int]
) -> None:
    model = stream.model
    eta = _linear_predictors(stream, tasks, solutions)
    values: dict[str, Value] = {}
    if PROPENSITY in tasks:
        if model.method.needs_eta:
            write_values(stream, {"link": eta[PROPENSITY][0]}, groups)
            eta[PROPENSITY] = [Sql(model.read("link"))]
        values |= probability_values(model, model.method.probabilities(eta[PROPENSITY]))
    for model_id in tasks.keys() - {PROPENSITY}:
        outcome, arm = divmod(model_id - FIRST_OUTCOME, model.method.arms)
        stem = "observed" if model_id == CENSORING else f"outcome_{outcome}_{arm}"
        values[stem] = tasks[model_id].problem.method.probabilities(eta[model_id])[1]
    write_values(stream, values, groups)


def _linear_predictors(
    stream: Stream, tasks: Mapping[int, Task], solutions: Mapping[Key, Solution]
) -> dict[int, list[Value]]:
    """With groups, coefficients are looked up in one flat list: (group, model's block, term)."""
    engine, model, design = stream.engine, stream.model, stream.model.design
    blocks = [(model_id, b) for model_id, task in tasks.items() for b in range(task.problem.method.blocks)]
    flat = np.zeros((model.groups, len(blocks), len(design.terms)))
    for (group, model_id), solution in solutions.items():
        first = blocks.index((model_id, 0))
        flat[group, first : first + len(solution.coefficients)] = solution.coefficients
    if model.roles.by:
        engine.save_columns("lookup", {"position": np.arange(flat.size), "value": flat.ravel()})
        listed = f"SELECT list(value ORDER BY position) AS coefficients FROM {engine.side('lookup')}"
        engine.save_query("lookup", listed)

    def coefficient(block: int, term: int | str, among: range) -> Sql:
        if model.roles.by:
            start = f"{stream.group} * {flat[0].size} + {block * len(design.terms) + 1}"
            return Sql(f"list_extract((SELECT coefficients FROM {engine.side('lookup')}), {start} + {term})")
        if isinstance(term, int):
            return Sql(text(float(flat[0, block, term])))
        return Sql(f"list_extract({text(flat[0, block, among].tolist())}, {term} - {among.start - 1})")

    def predictor(block: int) -> Value:
        slopes = [
            coefficient(block, j, design.numeric) * Sql(f"({design.terms[j].sql})")
            for j in design.numeric
            if flat[:, block, j].any()
        ]
        levels = [coefficient(block, level_term_sql(c, engine.dialect), c.terms) for c in design.categories]
        return total([coefficient(block, 0, range(1)), *slopes, *levels])

    predictors: dict[int, list[Value]] = {model_id: [] for model_id in tasks}
    for block, (model_id, _) in enumerate(blocks):
        predictors[model_id].append(predictor(block))
    return predictors
