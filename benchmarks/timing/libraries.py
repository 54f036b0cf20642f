"""Published libraries, each in its quickest use. Each loads the rows and fits the scores too.

Most take the weights as known, so only their estimates are compared. Those that fit scores themselves use their own
tolerances and limits.
"""

from importlib import import_module
from typing import Any

import duckdb
import numpy as np
from sklearn.linear_model import LogisticRegression

from timing.peers import _frame, _load, _rows, _weighted
from timing.task import Numbers, Task


def _library(task: Task, name: str) -> Any:
    with task.clock.scaled(0):
        return import_module(name)


def causallib(task: Task, write_scores: bool) -> Numbers:
    """Its only standard error is a bootstrap of refits, which is left out."""
    weighting, metrics = _library(task, "causallib.estimation").IPW, _library(task, "causallib.metrics.weight_metrics")
    frame = _rows(task, "revenue")
    x, z = frame[task.data.covariates], frame.arm.astype(int)
    model = weighting(LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)).fit(x, z)
    score = model.compute_propensity(x, z)
    weights = z + (1 - z) * score / (1 - score)
    means = model.estimate_population_outcome(x, z, frame.revenue, weights)
    metrics.calculate_covariate_balance(x, z, weights)  # timed, not compared: it scales the gaps differently
    return {"difference": means[1] - means[0]}


def statsmodels(task: Task, write_scores: bool) -> Numbers:
    """Its standard error needs a Nelder-Mead search over every coefficient, which is left out."""
    api, effects = _library(task, "statsmodels.api"), _library(task, "statsmodels.treatment.treatment_effects")
    with duckdb.connect(task.database, read_only=True) as con:
        frame, x, z = _load(con, task, "revenue")
    scores, means = api.Logit(z, x.dense).fit(disp=False), api.OLS(frame.revenue.to_numpy(), x.dense[:, :1])
    return {"difference": effects.TreatmentEffect(means, z, scores).ipw(return_results=False, effect_group=1)[0]}


def doubleml(task: Task, method: str, estimand: str) -> Numbers:
    """With its five folds, and LightGBM's defaults on as many threads as OpenMP allows."""
    dml, trees = _library(task, "doubleml"), _library(task, "lightgbm")
    data = dml.DoubleMLData(_rows(task, "revenue"), "revenue", "arm", task.data.covariates)
    settings = {"verbose": -1, "n_jobs": 0, "force_col_wise": True}
    model = dml.DoubleMLIRM(data, trees.LGBMRegressor(**settings), trees.LGBMClassifier(**settings), score="ATTE").fit()
    return {"estimate": model.coef, "std_error": model.se}


def diff_diff(task: Task) -> Numbers:
    estimator = _library(task, "diff_diff").CallawaySantAnna
    with duckdb.connect(task.database, read_only=True) as con:
        frame = _frame(con, task, "revenue", "unit", "period", "start", *task.data.covariates)
    model = estimator(control_group="not_yet_treated", estimation_method="ipw", base_period="universal")
    found = model.fit(frame, "revenue", "unit", "period", "start", covariates=task.data.covariates)
    rows = found.aggregate("event_study").to_dataframe().query("event_time >= 0")
    return {"estimate": rows.att, "std_error": rows.se}


def causal_curve(task: Task) -> Numbers:
    model = _library(task, "causal_curve").GPS_Regressor(gps_family="normal", treatment_grid_num=10, n_splines=6)
    frame = _rows(task, "revenue")
    model.fit(T=frame.arm, X=frame[task.data.covariates], y=frame.revenue)
    curve = model.calculate_CDRC(0.95)
    return {"middle": np.interp(0, curve["Treatment"], curve["Causal_Dose_Response"])}


def zepid_sequence(task: Task) -> Numbers:
    """Least squares on its weights is far quicker than its own GEE."""
    weighting, formula = _library(task, "zepid.causal.ipw").IPTW, _library(task, "statsmodels.formula.api")
    frame = _rows(task, "revenue", "unit", "period").sort_values(["unit", "period"], ignore_index=True)
    frame["before"] = frame.groupby("unit").arm.shift(fill_value=0)
    model, past = weighting(frame, treatment="arm", outcome="revenue"), ["period", "before"]
    model.treatment_model(" + ".join(past + task.data.covariates), " + ".join(past), print_results=False)
    units = frame.assign(w=model.iptw).groupby("unit").agg(w=("w", "prod"), dose=("arm", "sum"), y=("revenue", "last"))
    return {"difference": formula.wls("y ~ dose", units, weights=units.w).fit(cov_type="HC0").params["dose"]}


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


def statspai_quantiles(task: Task, quantiles: list[float]) -> Numbers:
    qte = _library(task, "statspai").qte
    qte = getattr(qte, "qte", qte)
    found = qte(_rows(task, "revenue"), "revenue", "arm", quantiles, "firpo_qtt", task.data.covariates)
    return {"estimate": found.effects, "std_error": found.se}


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
