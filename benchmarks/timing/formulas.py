"""The peers' statistics, in NumPy and scikit-learn: arrays in, arrays out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse, special
from sklearn.linear_model import LogisticRegression

from timing.task import Numbers

Array = np.ndarray
BLOCK_ROWS = 8_192  # a block's temporaries stay in cache, where the whole matrix's would double the memory
NEWTON_STEPS = 50


def blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS))


@dataclass(frozen=True)
class Design:
    dense: Array  # rows x terms, the intercept first
    levels: Any = None  # rows x levels, one-hot and sparse; the first level is the reference

    def times(self, beta: Array) -> Array:
        width = self.dense.shape[1]
        product = self.dense @ beta[:width]
        return product if self.levels is None else product + self._contrasts @ beta[width:]

    def sums(self, values: Array) -> Array:
        dense = (values.T @ self.dense).T
        return dense if self.levels is None else np.concatenate([dense, self._contrasts.T @ values])

    def gram(self, weights: Array) -> Array:
        dense: Any = sum((self.dense[rows].T * weights[rows]) @ self.dense[rows] for rows in blocks(len(weights)))
        if self.levels is None:
            return dense
        weighted = sparse.csr_array((weights, self.levels.indices, self.levels.indptr), self.levels.shape)
        mixed = (weighted.T @ self.dense)[1:]
        return np.block([[dense, mixed.T], [mixed, np.diag(mixed[:, 0])]])

    @cached_property
    def _contrasts(self) -> Any:
        return self.levels[:, 1:]


@dataclass(frozen=True)
class Model:
    """A propensity model at some coefficients. Each array has one value for each row."""

    x: Design
    z: Array
    odds: Array
    residual: Array  # times the terms, the estimating equation
    curvature: Array  # minus its derivative in the linear predictor
    slope: Any = 1.0  # the log odds' derivative in the linear predictor

    @property
    def score(self) -> Array:
        return self.odds / (1 + self.odds)

    @cached_property
    def _factor(self) -> Any:
        return linalg.cho_factor(self.x.gram(self.curvature), check_finite=False)

    def solve(self, gradient: Array) -> Array:
        return linalg.cho_solve(self._factor, gradient, check_finite=False)

    def through_fit(self, gradient: Array) -> Array:
        """Each row's influence, through the coefficients, on estimates with these gradients: estimates x rows."""
        return self.x.times(self.solve(gradient)).T * self.residual


def logit(x: Design, z: Array, eta: Array, share: Array | None = None) -> Model:
    odds = np.exp(eta)
    score = odds / (1 + odds)
    residual, curvature = z - score, score * (1 - score)
    return Model(x, z, odds, *((residual, curvature) if share is None else (share * residual, share * curvature)))


def probit(x: Design, z: Array, eta: Array) -> Model:
    score = special.ndtr(eta)
    slope = np.exp(-eta * eta / 2) / (np.sqrt(2 * np.pi) * score * (1 - score))
    residual = (z - score) * slope
    return Model(x, z, score / (1 - score), residual, residual * (residual + eta), slope)


def entropy(x: Design, z: Array, eta: Array) -> Model:
    """For the ATT."""
    odds = np.exp(eta)
    weight = (1 - z) * odds
    return Model(x, z, odds, z - weight, weight)


def newton(family: Callable[[Design, Array, Array], Model], x: Design, z: Array) -> tuple[Array, Model]:
    start = (special.ndtri if family is probit else special.logit)(z.mean())
    beta = np.zeros(x.dense.shape[1] + (0 if x.levels is None else x.levels.shape[1] - 1))
    beta[0], eta = start, np.full(len(z), start)
    for _ in range(NEWTON_STEPS):
        model = family(x, z, eta)
        gradient = x.sums(model.residual)
        step = model.solve(gradient)
        if step @ gradient < 1e-10:  # the step is under 1e-5 standard errors
            return beta, model
        beta += step
        eta = x.times(beta)
    raise ArithmeticError("Newton's method did not converge")


def scikit_learn(x: Design, arm: Array, share: Array | None = None) -> Array:
    """The coefficients: one row of them for two arms, else one for each arm."""
    solver = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8, fit_intercept=False)
    return solver.fit(x.dense, arm, sample_weight=share).coef_


def fit_logit(x: Design, z: Array, share: Array | None = None) -> tuple[Array, Model]:
    if x.levels is not None:  # scikit-learn's sparse Hessian is far slower than one that knows its blocks
        return newton(logit, x, z)
    (beta,) = scikit_learn(x, z, share)
    return beta, logit(x, z, x.times(beta), share)


def arm_weights(z: Array, odds: Array, estimand: str = "ATT") -> tuple[Array, Array]:
    """Each row's weight among the treated and among the controls."""
    if estimand == "ATT":
        return z, (1 - z) * odds
    return (z / odds, 1 - z) if estimand == "ATU" else (z + z / odds, (1 - z) * (1 + odds))


def mean_influence(weight: Array, y: Array, per: Array | None = None) -> tuple[Array, Array]:
    """The weighted mean, and each row's influence on it at fixed weights. `y` is rows, or outcomes x rows."""
    total = weight.sum() if per is None else weight @ per
    mean = y @ weight / total
    influence = y - (np.expand_dims(mean, -1) if per is None else np.multiply.outer(mean, per))
    influence *= weight / total
    return mean, influence


def effect_influence(
    model: Model, weights: tuple[Array, Array], y: Array, per: Array | None = None, estimand: str = "ATT"
) -> tuple[Array, Array]:
    (treated, own_treated), (control, own_control) = (mean_influence(weight, y, per) for weight in weights)
    if estimand == "ATE":
        fall = own_treated * (1 - model.score) + own_control * model.score
    else:
        fall = own_control if estimand == "ATT" else own_treated
    own_treated = own_treated - own_control
    own_treated -= model.through_fit(model.x.sums((fall * model.slope).T))
    return treated - control, own_treated


def aipw_influence(model: Model, weights: tuple[Array, Array], y: Array) -> tuple[Array, Array]:
    """The ATT of what a linear model of the controls leaves over; the treated arm's model cancels."""
    x, is_control = model.x, 1 - model.z
    gram = x.gram(is_control)
    rest = y - x.times(np.linalg.solve(gram, x.sums(is_control * y)))
    estimate, influence = effect_influence(model, weights, rest)
    gap = x.sums(weights[0] / weights[0].sum() - weights[1] / weights[1].sum())
    return estimate, influence - x.times(np.linalg.solve(gram, gap)) * is_control * rest


def effect(estimate: Any, influence: Array, clusters: Array | None = None) -> Numbers:
    if clusters is not None:
        influence = np.bincount(clusters, influence)
        influence *= np.sqrt(len(influence) / (len(influence) - 1))
    return {"estimate": np.ravel(estimate), "std_error": np.ravel(np.sqrt(np.vecdot(influence, influence)))}


def balance(x: Design, before: tuple[Array, Array], after: tuple[Array, Array]) -> Numbers:
    """Each pair holds the treated's and the controls' weights."""
    weights = np.stack([*before, *after])
    weights /= weights.sum(axis=1, keepdims=True)
    means = (weights @ x.dense)[:, 1:]
    squares = np.sum([weights[:, rows] @ np.square(x.dense[rows]) for rows in blocks(len(x.dense))], axis=0)[:, 1:]
    if x.levels is not None:
        shares = weights @ x.levels
        means, squares = np.hstack([means, shares]), np.hstack([squares, shares])
    binary = np.isclose(means, squares).all(axis=0)
    variances = (squares - means**2) / np.where(binary, 1, 1 - np.vecdot(weights, weights)[:, None])
    freedom = np.array([np.count_nonzero(weight) - 1 for weight in before])
    sd = np.sqrt(freedom @ variances[:2] / freedom.sum())
    return {
        "smd_before": (means[0] - means[1]) / sd,
        "smd_after": (means[2] - means[3]) / sd,
        "variance_ratio_after": variances[2, ~binary] / variances[3, ~binary],
    }


def worst_smd(x: Design, z: Array, weights: tuple[Array, Array]) -> float:
    return np.abs(balance(x, (z, 1 - z), weights)["smd_after"]).max()


def ks_distances(values: Array, gaps: list[Array]) -> list[float]:
    """Each of `gaps` is a row's share of the treated's weight, less its share of the controls'."""
    if values.dtype.kind != "f":
        return [np.abs(np.bincount(values - values.min().astype(int), gap).cumsum()).max() for gap in gaps]
    order = np.argsort(values)
    ends = np.flatnonzero(np.diff(values[order]))
    return [np.abs(gap[order].cumsum()[ends]).max() for gap in gaps]


def sensitivity_bounds(values: Array, weights: Array) -> Callable[[float], tuple[float, float]]:
    """The least and greatest weighted mean, if each weight may be wrong by a factor of gamma."""
    order = np.argsort(values)
    below, below_sum = weights[order].cumsum(), (weights * values)[order].cumsum()
    above, above_sum = below[-1] - below, below_sum[-1] - below_sum

    def means(tilt: float) -> Array:
        return (below_sum + tilt * above_sum) / (below + tilt * above)

    return lambda gamma: (means(gamma**-2).min(), means(gamma**2).max())


def adjusted_r2(strata: list[tuple[Array, Array]]) -> Array:
    """How much of y each column of x explains alone, with its own line in each stratum of (x, y)."""
    variation, explained, freedom = 0, 0, 0
    for x, y in strata:
        y = y - y.mean()
        spread = np.einsum("ij,ij->j", x, x) - np.square(x.sum(axis=0)) / len(y)
        variation, explained, freedom = variation + y @ y, explained + np.square(y @ x) / spread, freedom + len(y) - 2
    return np.maximum(1 - (1 - explained / variation) * (freedom + len(strata)) / freedom, 0)
