"""The parametric models of one fit, as the solver sees them."""

from dataclasses import dataclass

import numpy as np

from duckipw.fitting.rows import Rows
from duckipw.solver.kernel import Sample
from duckipw.solver.problem import Problem
from duckipw.spec.model import Model
from duckipw.spec.nuisance import Nuisance

Key = tuple[int, int]  # group, model id


@dataclass(frozen=True)
class Task:
    problem: Problem
    nuisance: Nuisance

    def used(self, rows: Rows) -> np.ndarray | slice:
        """The rows that it is fitted on."""
        if self.nuisance.within_trial:
            return np.flatnonzero(rows.columns["arm"] >= 0)
        arm, value = self.nuisance.confined_to, rows.columns[self.nuisance.response_name]
        if self.nuisance.is_partial:
            return np.flatnonzero(~np.isnan(value))
        return slice(None) if arm is None else np.flatnonzero((rows.columns["arm"] == arm) & ~np.isnan(value))

    def sample(self, rows: Rows, places: np.ndarray | None = None) -> Sample:
        """`places` gives each row's group as the solver numbers them, if there are several."""
        places = np.zeros(len(rows), np.int32) if places is None else places
        response = self.nuisance.responses(rows.columns[self.nuisance.response_name])
        return Sample(places, rows.dense, rows.codes, response, rows.columns["weight"])[self.used(rows)]


def tasks_of(model: Model) -> dict[int, Task]:
    return {
        k: Task(Problem(nuisance.method, model.design, nuisance.uses_arms, nuisance.left_out), nuisance)
        for k, nuisance in enumerate(model.nuisances)
        if nuisance.parametric
    }
