"""The peer's side of each case: DuckDB to pandas, then scikit-learn and NumPy, for the same numbers."""

from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from scipy import linalg, optimize, sparse, special
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from timing import formulas
from timing.formulas import Array, Design, Model, arm_weights, effect, effect_influence
from timing.task import TABLE, Numbers, Task

TIMED_REPLICATES = 20
FOLDS = 5
MIN_EXPLAINED = 7.2  # rows x adjusted R-squared, past which a slope in each arm is significant at 1%


def job(
    task: Task,
    method: str = "logit",
    estimand: str = "ATT",
    outcome_model: str | None = None,
    cluster: str | None = None,
    sample_weight: str | None = None,
    trim: tuple[float, float] | None = None,
    write_scores: bool = True,
) -> Numbers:
    with duckdb.connect(task.database) as con:
        frame, x, z = _load(con, task, "revenue", cluster, sample_weight)
        share = frame[sample_weight].to_numpy() if sample_weight else None
        if method == "logit":
            beta, model = formulas.fit_logit(x, z, share)
        else:
            beta, model = formulas.newton(getattr(formulas, method), x, z)
        if trim:
            kept = np.flatnonzero((trim[0] <= model.score) & (model.score <= trim[1]))
            frame, x, z = frame.iloc[kept], Design(x.dense[kept]), z[kept]
            model = formulas.fit_logit(x, z)[1]
            _write(con, kept, ipw_score=model.score)
        elif method == "probit" or x.levels is not None:
            _write(con, frame.index, ipw_score=model.score)
        elif write_scores:
            _write_formula(con, task, beta)
    before, after = (z, 1 - z), arm_weights(z, model.odds, estimand)
    if share is not None:
        before, after = (share * before[0], share * before[1]), (share * after[0], share * after[1])
    influence = formulas.aipw_influence if outcome_model else effect_influence
    clusters = pd.factorize(frame[cluster])[0] if cluster else None
    return effect(*influence(model, after, frame["revenue"].to_numpy()), clusters) | formulas.balance(x, before, after)


def analyze(task: Task) -> Numbers:
    with duckdb.connect() as con:
        frame, x, z = _load(con, task, "revenue")
    model, found = formulas.fit_logit(x, z)[1], []
    for estimand in ("ATT", "ATE", "ATU"):
        weights = arm_weights(z, model.odds, estimand)
        influence = effect_influence(model, weights, frame["revenue"].to_numpy(), estimand=estimand)
        found.append(effect(*influence) | {"max_abs_smd": formulas.worst_smd(x, z, weights)})
    return _joined(found)


def several_arms(task: Task, control: int) -> Numbers:
    with duckdb.connect(task.database) as con:
        frame, x, arm = _load(con, task, "revenue")
        p = special.softmax(formulas.scikit_learn(x, arm) @ x.dense.T, axis=0)
        others = [a for a in range(len(p)) if a != control]
        _write(con, frame.index, **{f"ipw_score_{a}": p[a] for a in others})
    member = np.equal.outer(np.arange(len(p)), arm).astype(float)
    weights, residuals = member / p, (member - p)[others]
    grams = {(a, b): x.gram(p[a] * ((a == b) - p[b])) for a in others for b in others if a <= b}
    hessian = np.block([[grams[min(a, b), max(a, b)] for b in others] for a in others])
    means, own = zip(*(formulas.mean_influence(w, frame["revenue"].to_numpy()) for w in weights), strict=True)
    found = []
    for a in others:
        gap = own[a] - own[control]
        direction = linalg.solve(hessian, ((residuals * gap) @ x.dense).ravel()).reshape(len(others), -1)
        influence = gap - (direction @ x.dense.T * residuals).sum(axis=0)
        smds = formulas.balance(x, (member[a], member[control]), (weights[a], weights[control]))
        found.append(effect(means[a] - means[control], influence) | smds)
    return _joined(found)


def boosting(task: Task, method: str) -> Numbers:
    """duckipw's trees and sample sizes, with other folds. The ATT needs no outcome model of the treated."""
    with task.clock.scaled(0):
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        from duckipw.fitting.stream import SAMPLE_ROWS

    trees = {"max_leaf_nodes": 16, "min_samples_leaf": 40, "l2_regularization": 5.0, "early_stopping": False}
    with duckdb.connect(task.database) as con:
        frame, x, z = _load(con, task, "revenue")
        features, y, rng = x.dense[:, 1:], frame["revenue"].to_numpy(), np.random.default_rng(0)
        folds, shuffled = rng.integers(FOLDS, size=len(z)), rng.permutation(len(z))
        sample, controls = shuffled[:SAMPLE_ROWS], shuffled[z[shuffled] == 0][: SAMPLE_ROWS // 2]
        score, predicted = np.empty(len(z)), np.empty(len(z))
        for fold in range(FOLDS):
            held_out, rows = np.flatnonzero(folds == fold), sample[folds[sample] != fold]
            inputs = features[held_out]
            classifier = HistGradientBoostingClassifier(**trees, random_state=0).fit(features[rows], z[rows])
            score[held_out] = classifier.predict_proba(inputs)[:, 1]
            rows = controls[folds[controls] != fold]
            regressor = HistGradientBoostingRegressor(**trees, random_state=0).fit(features[rows], y[rows])
            predicted[held_out] = regressor.predict(inputs)
        _write(con, frame.index, ipw_score=score, ipw_predicted=predicted)
    weights = arm_weights(z, score / (1 - score))
    (treated, own_treated), (control, own_control) = (formulas.mean_influence(w, y - predicted) for w in weights)
    smds = formulas.balance(x, (z, 1 - z), weights)
    return effect(treated - control, own_treated - own_control) | {"smd_before": smds["smd_before"]}


def scikit_learn_loop(task: Task) -> Numbers:
    return _group_loop(task, formulas.fit_logit)


def numpy_loop(task: Task) -> Numbers:
    return _group_loop(task, lambda x, z: formulas.newton(formulas.logit, x, z))


def _group_loop(task: Task, fit: Callable[[Design, Array], tuple[Array, Model]]) -> Numbers:
    with duckdb.connect(task.database) as con, threadpool_limits(1):  # threads only slow such small matrices
        frame, x, z = _load(con, task, "revenue", "wave")
        y, score, found = frame["revenue"].to_numpy(), np.empty(len(z)), []
        for rows in frame.groupby("wave").indices.values():
            model = fit(Design(x.dense[rows]), z[rows])[1]
            score[rows] = model.score
            found.append(effect(*effect_influence(model, arm_weights(model.z, model.odds), y[rows])))
        _write(con, frame.index, ipw_score=score)
    return _joined(found)


def select(task: Task) -> Numbers:
    """Less than duckipw does: it ranks by straight lines only, and tests no candidate given the others."""
    with task.clock.scaled(0):
        from duckipw.selection import SAMPLED_ROWS_PER_ARM

    with duckdb.connect(task.database, read_only=True) as con:
        frame, x, z = _load(con, task, "revenue")
    y, arms, rng = frame["revenue"].to_numpy(), [np.flatnonzero(z == arm) for arm in (0, 1)], np.random.default_rng(0)
    outcome_r2 = formulas.adjusted_r2([(x.dense[rows, 1:], y[rows]) for rows in arms])
    treatment_r2 = formulas.adjusted_r2([(x.dense[:, 1:], z)])
    kept = np.flatnonzero(np.r_[True, outcome_r2 * len(z) > MIN_EXPLAINED])
    sample = np.hstack([rng.choice(rows, min(len(rows), SAMPLED_ROWS_PER_ARM), replace=False) for rows in arms])
    x, z = Design(x.dense[np.ix_(sample, kept)]), z[sample]
    model = formulas.fit_logit(x, z)[1]
    formulas.worst_smd(x, z, arm_weights(z, model.odds))  # part of the work, but too noisy to compare across samples
    roc_auc_score(z, model.score)  # timed, not compared: duckipw also drops instruments, which lowers the AUC
    return {"outcome_r2": outcome_r2, "treatment_r2": treatment_r2}


def att(task: Task, per: str | None = None) -> Numbers:
    frame, model = _load_fitted(task, *task.data.outcome_names, per)
    y, weights = frame[task.data.outcome_names].to_numpy().T, arm_weights(model.z, model.odds)
    return effect(*effect_influence(model, weights, y, frame[per].to_numpy(float) if per else None))


def segments(task: Task, segment: str) -> Numbers:
    frame, model = _load_fitted(task, "revenue", segment)
    y, found = frame["revenue"].to_numpy(), []
    for rows in frame.groupby(segment).indices.values():
        x, z = Design(model.x.dense[rows]), model.z[rows]
        weights = arm_weights(z, model.odds[rows])
        (treated, own_treated), (control, own_control) = (formulas.mean_influence(w, y[rows]) for w in weights)
        influence = model.through_fit(-x.sums(own_control))
        influence[rows] += own_treated - own_control
        found.append(effect(treated - control, influence) | {"max_abs_smd": formulas.worst_smd(x, z, weights)})
    return _joined(found)


def poisson_bootstrap(task: Task, replicates: int) -> Numbers:
    parts, sandwich = _bootstrap_parts(task)
    rng = np.random.default_rng(0)
    with task.clock.scaled(replicates / TIMED_REPLICATES):
        draws = [_replicate(parts @ rng.poisson(size=parts.shape[1])) for _ in range(TIMED_REPLICATES)]
    return sandwich | {"replicate_sd": np.std(draws, ddof=1)}


def resampling_loop(task: Task, replicates: int) -> Numbers:
    parts, sandwich = _bootstrap_parts(task)
    frame, rng = pd.DataFrame(parts.T), np.random.default_rng(0)
    draws = [
        _replicate(frame.sample(frac=1, replace=True, random_state=rng).to_numpy().sum(0)) for _ in range(replicates)
    ]
    return sandwich | {"replicate_sd": np.std(draws, ddof=1)}


def _bootstrap_parts(task: Task) -> tuple[Array, Numbers]:
    """The five columns that a fit-aware replicate sums, and the sandwich, as a closer check than a few draws."""
    frame, model = _load_fitted(task, "revenue")
    y, (treated, control) = frame["revenue"].to_numpy(float), arm_weights(model.z, model.odds)
    refit = model.through_fit(-model.x.sums(formulas.mean_influence(control, y)[1]))
    with task.clock.scaled(0):
        sandwich = effect(*effect_influence(model, (treated, control), y))
    return np.stack([treated * y, treated, control * y, control, refit]), sandwich


def _replicate(sums: Array) -> float:
    return sums[0] / sums[1] - sums[2] / sums[3] + sums[4]


def scan(task: Task) -> Numbers:
    """A floor, not a rival: it shares only the count of treated rows with ipw_att."""
    sums = ", ".join(f"sum({name})" for name in ["arm", "revenue", "ipw_score", *task.data.covariates])
    with duckdb.connect(task.database, read_only=True) as con:
        (row,) = task.clock.median_of(9, lambda: con.execute(f"SELECT {sums} FROM {TABLE}").fetchall())
    return {"n_treated": row[0]}


def statsmodels_fit(task: Task) -> Numbers:
    """Only the fit is timed, on arrays that are already in memory."""
    from statsmodels.discrete.discrete_model import Logit

    with duckdb.connect(task.database, read_only=True) as con:
        frame, x, z = _load(con, task, "revenue")
    model = formulas.logit(x, z, x.times(task.clock.median_of(9, lambda: Logit(z, x.dense).fit(disp=False)).params))
    return effect(*effect_influence(model, arm_weights(z, model.odds), frame["revenue"].to_numpy()))


def balance(task: Task, ks: bool = False) -> Numbers:
    with duckdb.connect(task.database, read_only=True) as con:
        frame = _frame(con, task, "arm", "ipw_score", *task.data.covariates)
    z, score = frame["arm"].to_numpy(float), frame["ipw_score"].to_numpy()
    before, after = (z, 1 - z), arm_weights(z, score / (1 - score))
    found = formulas.balance(_design(frame, task), before, after)
    if ks:
        gaps = [treated / treated.sum() - control / control.sum() for treated, control in (before, after)]
        distances = [formulas.ks_distances(frame[name].to_numpy(), gaps) for name in task.data.covariates]
        found["ks_before"], found["ks_after"] = np.transpose(distances)
    return found


def diagnostics(task: Task) -> Numbers:
    with duckdb.connect(task.database, read_only=True) as con:
        frame, x, z = _load(con, task, "ipw_score")
    score = frame["ipw_score"].to_numpy()
    weights = arm_weights(z, score / (1 - score))
    found = {"auc": roc_auc_score(frame["arm"], score), "min_score": score.min(), "max_score": score.max()}
    for arm, weight in zip(("treated", "control"), weights, strict=True):
        found[f"ess_{arm}"] = weight.sum() ** 2 / (weight @ weight)
        found[f"max_weight_share_{arm}"] = weight.max() / weight.sum()
    return found | {"max_abs_smd": formulas.worst_smd(x, z, weights)}


def sensitivity(task: Task, gamma: list[float]) -> Numbers:
    with duckdb.connect(task.database, read_only=True) as con:
        arm, y, score = (column.to_numpy() for _, column in _frame(con, task, "arm", "revenue", "ipw_score").items())
    controls = np.flatnonzero(arm == 0)
    bounds = formulas.sensitivity_bounds(y[arm == 1].mean() - y[controls], score[controls] / (1 - score[controls]))
    low, high = np.transpose([bounds(value) for value in gamma])
    vanishes = optimize.brentq(lambda value: bounds(value)[0], 1, 100, rtol=1e-4)
    return {"bound_low": low, "bound_high": high, "gamma_to_vanish": [vanishes] * len(gamma)}


def roi(task: Task, cost: float, margin: float) -> Numbers:
    found = att(task)
    low = found["estimate"] - special.ndtri(0.975) * found["std_error"]
    return {"roi": margin * found["estimate"] / cost - 1, "roi_ci_low": margin * low / cost - 1}


def policy(task: Task, cost: float, margin: float, rule_sql: str) -> Numbers:
    """Over treating nobody and everybody. duckipw also compares with today's policy."""
    frame, model = _load_fitted(task, "revenue", f"{rule_sql} AS treats")
    y, treats = frame["revenue"].to_numpy(), frame["treats"].to_numpy()
    (gain, error), (forgone, its_error) = (_gain(model, y, rows, cost, margin).values() for rows in (treats, ~treats))
    return {"estimate": gain, "std_error": error, "vs_everybody": -forgone, "vs_everybody_std_error": its_error}


def uplift(task: Task, cost: float, margin: float, rank_sql: str) -> Numbers:
    frame, model = _load_fitted(task, "revenue", f"{rank_sql} AS rank")
    y, rank = frame["revenue"].to_numpy(), frame["rank"].to_numpy()
    cutoffs = np.quantile(rank, np.arange(9, -1, -1) / 10, method="higher")
    return _joined([_gain(model, y, rank >= cutoff, cost, margin) for cutoff in cutoffs])


def _gain(model: Model, y: Array, treats: Array, cost: float, margin: float) -> Numbers:
    """What treating these rows earns for each row of the table."""
    treated, control = arm_weights(model.z, model.odds, "ATE")
    ate, influence = effect_influence(model, (treated * treats, control * treats), y, estimand="ATE")
    net, share = margin * ate - cost, treats.mean()
    return effect(share * net, share * margin * influence + net * (treats - share) / len(y))


def _frame(con: duckdb.DuckDBPyConnection, task: Task, *columns: str | None) -> pd.DataFrame:
    return con.sql(f"SELECT {', '.join(filter(None, columns))} FROM '{task.source}'").df()


def _design(frame: pd.DataFrame, task: Task) -> Design:
    """Filled in row order, which scikit-learn would otherwise copy it into."""
    columns = [frame[name].to_numpy() for name in task.data.numeric]
    dense = np.empty((len(frame), 1 + len(columns)))
    for rows in formulas.blocks(len(frame)):
        dense[rows, 0] = 1
        dense[rows, 1:] = np.array([column[rows] for column in columns], dtype=float).T
    if not task.data.levels:
        return Design(dense)
    codes = pd.factorize(frame["store"], sort=True)[0]
    return Design(dense, sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))))


def _load(con: duckdb.DuckDBPyConnection, task: Task, *columns: str | None) -> tuple[pd.DataFrame, Design, Array]:
    """The covariates leave the frame once they are in the design, so that the fit does not hold them twice."""
    frame = _frame(con, task, "arm", *columns, *task.data.covariates)
    return frame.drop(columns=task.data.covariates).copy(), _design(frame, task), frame["arm"].to_numpy(float)


def _load_fitted(task: Task, *columns: str | None) -> tuple[pd.DataFrame, Model]:
    """The stored scores spare the peer the fit, as they do duckipw."""
    with duckdb.connect(task.database, read_only=True) as con:
        frame, x, z = _load(con, task, "ipw_score", *columns)
    score = frame["ipw_score"].to_numpy()
    return frame, Model(x, z, score / (1 - score), z - score, score * (1 - score))


def _rows(task: Task, *columns: str) -> pd.DataFrame:
    with duckdb.connect(task.database, read_only=True) as con:
        return _frame(con, task, "arm", *columns, *task.data.covariates).astype(float)


def _weighted(task: Task, *columns: str) -> tuple[pd.DataFrame, Model, tuple[Array, Array]]:
    with duckdb.connect(task.database, read_only=True) as con:
        frame, x, z = _load(con, task, *columns)
    model = formulas.fit_logit(x, z)[1]
    return frame, model, arm_weights(z, model.odds)


def _write_formula(con: duckdb.DuckDBPyConnection, task: Task, beta: Array) -> None:
    """Quicker than joining the scores back, where SQL can say the model."""
    terms = ["1", *(f"{name}::DOUBLE" for name in task.data.numeric)]
    score = f"1 / (1 + exp(-({' + '.join(f'{b:.17e} * {term}' for b, term in zip(beta, terms, strict=True))})))"
    if task.source == TABLE:
        added = f"ALTER TABLE {TABLE} ADD ipw_score DOUBLE DEFAULT 0"  # quicker to overwrite than NULL
        con.execute(f"BEGIN; {added}; UPDATE {TABLE} SET ipw_score = {score}; COMMIT")
    else:
        con.execute(f"CREATE TABLE {TABLE} AS SELECT *, {score} AS ipw_score FROM '{task.source}'")


def _write(con: duckdb.DuckDBPyConnection, positions: Any, **columns: Array) -> None:
    con.register("found", pd.DataFrame({"position": positions, **columns}, copy=False))
    added = "".join(f"ALTER TABLE {TABLE} ADD {name} DOUBLE; " for name in columns)
    values = ", ".join(f"{name} = found.{name}" for name in columns)
    con.execute(f"BEGIN; {added}UPDATE {TABLE} SET {values} FROM found WHERE {TABLE}.rowid = found.position; COMMIT")


def _joined(found: list[Numbers]) -> Numbers:
    return {name: np.hstack([part[name] for part in found]) for name in found[0]}
