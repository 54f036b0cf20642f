"""The parametric models of one fit, and what each of them explains."""

from dataclasses import dataclass

import numpy as np

from duckipw.fitting.rows import Rows
from duckipw.methods import OUTCOME_MODELS, Logit
from duckipw.solver.kernel import Sample
from duckipw.solver.problem import Problem
from duckipw.spec.model import CENSORING, PROPENSITY, Model, outcome_stem

Key = tuple[int, int]  # group, model id


@dataclass(frozen=True)
class Task:
    """One model: its equations, the streamed column that it explains, and any arm that it is confined to."""

    problem: Problem
    response: str
    stem: str  # of the column that takes its prediction
    arm: int | None = None

    def sample(self, rows: Rows, places: np.ndarray | None = None) -> Sample:
        """`places` gives each row's group as the solver numbers them, if there are several."""
        places = np.zeros(len(rows), np.int32) if places is None else places
        value = rows.columns[self.response]
        if self.response == "arm":
            response = [(value == arm).astype(float) for arm in range(self.problem.method.arms)]
        else:
            response = [1 - value, value]
        sample = Sample(places, rows.dense, rows.codes, response, rows.columns["weight"])
        if self.arm is None:
            return sample
        return sample[np.flatnonzero((rows.columns["arm"] == self.arm) & ~np.isnan(value))]


def tasks_of(model: Model) -> dict[int, Task]:
    request, design, arms = model.request, model.design, model.method.arms
    tasks = {}
    if request.parametric:
        tasks[PROPENSITY] = Task(Problem(model.method, design), "arm", "score")
    if request.censored:
        tasks[CENSORING] = Task(Problem(Logit(), design, uses_arms=True), "observed", "observed")
    if request.parametric_outcomes:
        problem = Problem(OUTCOME_MODELS[request.outcome_model](), design)
        for k in range(len(model.modelled_outcomes)):
            for arm in range(arms):
                tasks[model.outcome_model_id(k, arm)] = Task(problem, f"y_{k}", outcome_stem(k, arm), arm)
    return tasks
