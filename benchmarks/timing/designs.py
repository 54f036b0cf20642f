"""NumPy written for each design's job. It loads the rows and fits the models too, and checks nothing."""

import duckdb
import numpy as np

from timing import formulas
from timing.formulas import Array, Design, arm_weights, mean_influence
from timing.peers import _load, _rows, _weighted
from timing.task import DOSES, Numbers, Task


def quantiles(task: Task, quantiles: list[float]) -> Numbers:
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


def transport(task: Task) -> Numbers:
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


def dose(task: Task) -> Numbers:
    """Entropy balancing, and a natural spline."""
    dose, y, *columns = _rows(task, "revenue").to_numpy().T
    knots = np.quantile(dose, [0.01, 0.17, 0.5, 0.83, 0.99])

    def spline(t: Array) -> Array:
        cubes = (t - knots[:, None]).clip(0) ** 3
        cubics = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
        return np.vstack([np.ones_like(t), t, cubics[:-1] - cubics[-1]])

    basis, x = spline(dose), np.array(columns)
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    own = basis[1:]
    kept = np.vstack([own, x, (x * x)[["flag" not in name for name in task.data.numeric]]])
    kept -= kept.mean(axis=1, keepdims=True)
    products = [term * kept[len(own) : len(own) + len(x)] for term in kept[: len(own)]]
    c = np.vstack([np.ones_like(dose), kept, *products])
    gamma = np.zeros(len(c))
    while True:
        w = np.exp(gamma @ c)
        rooted = c * np.sqrt(w)
        hessian = rooted @ rooted.T
        step = np.linalg.solve(hessian, len(w) * (np.arange(len(c)) == 0) - c @ w)
        if np.abs(step).max() < 1e-6:
            break
        gamma += step
    inverse = np.linalg.inv((basis * w) @ basis.T)
    beta = inverse @ (basis @ (w * y))
    phi = basis * (w * (y - beta @ basis))
    direction, count = np.linalg.solve(hessian, c @ phi.T).T, 1 + len(kept)
    psi = inverse @ (phi + direction[:, :count] @ c[:count] - (direction @ c) * w)
    at = spline(np.array(DOSES))
    return {"estimate": beta @ at, "std_error": np.sqrt(np.diag(at.T @ (psi @ psi.T) @ at))}


def sequence(task: Task) -> Numbers:
    """Stabilised weights, and the slope of the outcome in the number of treated periods."""
    frame = _rows(task, "revenue", "unit", "period")
    order = np.lexsort((frame["period"], frame["unit"]))
    wide = {name: column.to_numpy()[order].reshape(-1, task.data.periods) for name, column in frame.items()}
    z = wide["arm"]
    past = [np.ones(z.shape), wide["period"], np.c_[np.zeros(len(z)), z[:, :-1]]]
    w, fits = np.ones(len(z)), []
    for sign, terms in ((1, past), (-1, past + [wide[name] for name in task.data.covariates])):
        x = np.reshape(terms, (len(terms), -1))
        beta, step = np.zeros(len(x)), np.ones(1)
        while np.abs(step).max() > 1e-8:
            p = 1 / (1 + np.exp(-beta @ x))
            hessian = (x * (p * (1 - p))) @ x.T
            beta += (step := np.linalg.solve(hessian, x @ (z.ravel() - p)))
        w *= np.where(z.ravel(), p, 1 - p).reshape(z.shape).prod(axis=1) ** sign
        fits.append((sign, (x * (z.ravel() - p)).reshape(len(x), *z.shape).sum(axis=2), hessian))
    dose, y = np.array([np.ones(len(z)), z.sum(axis=1)]), wide["revenue"][:, -1]
    levers = np.linalg.solve((dose * w) @ dose.T, dose * w)
    phi = levers[1] * (y - levers @ y @ dose)
    psi = phi + sum(sign * np.linalg.solve(hessian, s @ phi) @ s for sign, s, hessian in fits)
    return formulas.effect(levers[1] @ y, psi)
