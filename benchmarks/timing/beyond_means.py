"""The peers for survival curves, quantile effects and in_trial. Each loads the rows and fits the scores too.

The libraries take the weights as known, so only their estimates are compared. Those that fit scores themselves use
their own tolerances and limits.
"""

from importlib import import_module
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from timing import formulas
from timing.formulas import Array, Design, arm_weights, mean_influence
from timing.peers import _frame, _load
from timing.task import Numbers, Task


def _library(task: Task, name: str) -> Any:
    with task.clock.scaled(0):
        return import_module(name)


def _rows(task: Task, *columns: str) -> pd.DataFrame:
    with duckdb.connect(task.database, read_only=True) as con:
        return _frame(con, task, "arm", *columns, *task.data.covariates).astype(float)


def _weighted(task: Task, *columns: str) -> tuple[pd.DataFrame, formulas.Model, tuple[Array, Array]]:
    with duckdb.connect(task.database, read_only=True) as con:
        frame, x, z = _load(con, task, *columns)
    model = formulas.fit_logit(x, z)[1]
    return frame, model, arm_weights(z, model.odds)


def lifelines(task: Task, times: list[float]) -> Numbers:
    fitter = _library(task, "lifelines").KaplanMeierFitter
    frame, model, weights = _weighted(task, "days", "churned")
    found = {}
    for name, rows, w in zip(("mean_treated", "mean_control"), (model.z == 1, model.z == 0), weights, strict=True):
        curve = fitter().fit(frame.days.to_numpy()[rows], frame.churned.to_numpy()[rows], weights=w[rows])
        found[name] = curve.predict(times).to_numpy()
    return found


def survival(task: Task, times: list[float]) -> Numbers:
    """With Greenwood's errors, which are its quickest."""
    fit = _library(task, "survival").surv_analysis.survfitkm
    frame, model, weights = _weighted(task, "days", "churned")
    found = {}
    for name, rows, w in zip(("mean_treated", "mean_control"), (model.z == 1, model.z == 0), weights, strict=True):
        days, churned = frame.days.to_numpy(float)[rows], frame.churned.to_numpy(np.int32)[rows]
        curve = fit(days, churned, weights=w[rows], robust=False, timefix=False)
        found[name] = np.take(curve.surv, np.searchsorted(curve.time, times, "right") - 1)
    return found


def numpy_quantiles(task: Task, quantiles: list[float]) -> Numbers:
    """Woodruff's interval in each arm, with errors that allow for the fit."""
    frame, model, weights = _weighted(task, "revenue")
    y, found = frame["revenue"].to_numpy(), {}
    for side, w in zip(("treated", "control"), weights, strict=True):
        rows = np.flatnonzero(w)
        rows = rows[np.argsort(y[rows])]
        reached = np.cumsum(w[rows]) / w.sum()
        found[f"quantile_{side}"] = values = y[rows[reached.searchsorted(quantiles)]]
        influence = mean_influence(w, np.greater_equal.outer(values, y).astype(float))[1]
        if side == "control":
            influence += model.through_fit(model.x.sums(influence.T))
        margin = 1.96 * np.linalg.norm(influence, axis=1)
        assert (y[rows[reached.searchsorted(quantiles + margin)]] >= values).all()
    return found


def statspai_quantiles(task: Task, quantiles: list[float]) -> Numbers:
    qte = _library(task, "statspai").qte
    qte = getattr(qte, "qte", qte)
    found = qte(_rows(task, "revenue"), "revenue", "arm", quantiles, "firpo_qtt", task.data.covariates)
    return {"estimate": found.effects, "std_error": found.se}


def numpy_transport(task: Task) -> Numbers:
    with duckdb.connect(task.database, read_only=True) as con:
        frame, x, z = _load(con, task, "revenue", "tested")
    tested, y = frame["tested"].to_numpy(), frame["revenue"].to_numpy()
    trial = formulas.fit_logit(x, tested.astype(float))[1]
    arms = formulas.fit_logit(Design(x.dense[tested]), z[tested])[1]
    weights = [w / trial.odds[tested] for w in arm_weights(arms.z, arms.odds, "ATE")]
    (treated, own_treated), (control, own_control) = (mean_influence(w, y[tested]) for w in weights)
    own = own_treated - own_control
    influence = -trial.through_fit(arms.x.sums(own))
    fall = own_treated * (1 - arms.score) + own_control * arms.score
    influence[tested] += own - arms.through_fit(arms.x.sums(fall))
    sides = (1.0 - tested, tested.astype(float))
    balance = formulas.balance(x, sides, (sides[0], sides[1] / trial.odds))
    return formulas.effect(treated - control, influence) | balance


def zepid_transport(task: Task) -> Numbers:
    """It gives no standard error."""
    weighting = _library(task, "zepid.causal.generalize").IPSW
    model = weighting(_rows(task, "revenue", "tested"), "arm", "revenue", "tested", generalize=False)
    model.sampling_model(" + ".join(task.data.covariates), print_results=False)
    model.treatment_model(" + ".join(task.data.covariates), print_results=False)
    model.fit()
    return {"difference": model.risk_difference}


def statspai_transport(task: Task) -> Numbers:
    """It has no model of the arms, and takes the weights as known."""
    weights = _library(task, "statspai.transport.weighting").transport_weights
    frame = _rows(task, "revenue", "tested")
    sides = frame[frame.tested == 1], frame[frame.tested == 0]
    return {"difference": weights(*sides, task.data.covariates, "arm", "revenue", truncate=None).effect_transported}
