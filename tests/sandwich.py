"""An independent answer for any design: solve the stacked estimating equations, and differentiate them numerically.

It shares no code and no derivative with duckipw. Jacobians are taken by complex step, which is exact to rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

STEP = 1e-30


def jacobian(function, at):
    return np.column_stack([function(at + 1j * STEP * unit).imag / STEP for unit in np.eye(len(at))])


def expit(eta):
    return 1 / (1 + np.exp(-eta))


def terms(frame, covariates):
    """An orthonormal basis for an intercept, the numbers, their missing-value indicators and the levels."""
    columns = [np.ones(len(frame))]
    for name in covariates:
        if pd.api.types.is_numeric_dtype(frame[name]):
            columns += [frame[name].fillna(0), frame[name].isna()]
        else:
            columns.append(pd.get_dummies(frame[name], dummy_na=True))
    return linalg.orth(np.column_stack(columns).astype(float), 1e-10) * np.sqrt(len(frame))


@dataclass
class Model:
    """Solves sum(x * residual(link(x @ theta))) = 0 on `rows` of the table."""

    role: object
    rows: np.ndarray
    x: np.ndarray
    blocks: int
    link: Callable
    residual: Callable

    def __post_init__(self):
        start = np.zeros(self.x.shape[1] * self.blocks)
        self.theta = optimize.root(self.equations, start, jac=lambda at: jacobian(self.equations, at), tol=1e-12).x
        self.slope = jacobian(self.equations, self.theta)
        self.theta -= np.linalg.solve(self.slope, self.equations(self.theta))
        assert np.abs(self.equations(self.theta)).max() < 1e-8, f"the oracle did not solve {self.role}"

    def fitted(self, theta):
        return self.link(self.x @ theta.reshape(-1, self.blocks))

    def equations(self, theta):
        return (self.x.T @ self.residual(self.fitted(theta))).ravel()

    def by_row(self):
        return (self.x[:, :, None] * self.residual(self.fitted(self.theta))[:, None, :]).reshape(len(self.x), -1)


def score_equations(method, estimand, arm, s):
    """(blocks, link, residual), where the link gives each arm's probability and `arm` is one-hot."""
    arms, s = arm.shape[1], s[:, None]

    def multinomial(eta):
        odds = np.column_stack([np.ones(len(eta)), np.exp(eta)])
        return odds / odds.sum(axis=1, keepdims=True)

    def probit_residual(p):
        real = special.ndtri(p[:, 1:].real)
        eta = real + 1j * p[:, 1:].imag / np.exp(-(real**2) / 2) * np.sqrt(2 * np.pi)  # ndtri is for reals only
        found = s * (arm[:, 1:] - p[:, 1:]) * np.exp(-(eta**2) / 2) / (p[:, :1] * p[:, 1:])
        return found if np.iscomplexobj(p) else found.real

    if method == "logit":
        return arms - 1, multinomial, lambda p: s * (arm - p)[:, 1:]
    if method == "probit":
        return 1, lambda eta: special.ndtr(eta * [-1, 1]), probit_residual
    if estimand == "ATE" and method != "cbps":  # each arm on its own comes to match all rows
        return arms, {"entropy": np.exp, "ipt": expit}[method], lambda p: s * (arm / p - 1)

    def gaps(p):  # each weighted arm matches the weighted controls
        weights = s * arm * tilt(estimand, p, 1)[:, None] / p
        return weights[:, 1:] - weights[:, :1]

    return arms - 1, multinomial, gaps


def tilt(estimand, p, focal):
    return {
        "ATT": lambda: p[:, focal],
        "ATU": lambda: p[:, 0],
        "ATE": lambda: np.ones(len(p)),
        "ATO": lambda: 1 / (1 / p).sum(axis=1),
        "ATM": lambda: p[np.arange(len(p)), p.real.argmin(axis=1)],
    }[estimand]()


def scores(p):
    """What trim and clip judge: the treated arm's probability, or with more arms every arm's."""
    p = p / p.sum(axis=1, keepdims=True)  # where each arm is fitted on its own, they need not sum to 1
    return p[:, 1:] if p.shape[1] == 2 else p


def cells_of(frame, column):
    if column is None:
        return [(None, np.ones(len(frame), bool))]
    values = frame[column]
    return [(None, values.isna().to_numpy()) if pd.isna(v) else (v, (values == v).to_numpy()) for v in values.unique()]


class Oracle:
    """Takes the arguments of duckipw.fit. The treatment's values are 0 (the control), 1, 2 and so on."""

    def __init__(
        self,
        frame,
        *,
        treatment,
        covariates,
        outcome,
        method="logit",
        estimand="ATT",
        by=None,
        cluster=None,
        sample_weight=None,
        trim=None,
        clip=None,
        cap=None,
        outcome_model=None,
        missing_outcome=None,
    ):
        self.frame = frame = frame[frame[treatment].notna()].reset_index(drop=True)
        self.estimand, self.cluster, self.clip, self.cap = estimand, cluster, clip, cap
        self.arm = np.eye(frame[treatment].nunique())[frame[treatment].to_numpy(int)]
        self.s = frame[sample_weight].to_numpy(float) if sample_weight else np.ones(len(frame))
        self.groups = dict(cells_of(frame, by))
        self.kept, self.models = np.zeros(len(frame), bool), []

        def score_model(rows):
            equations = score_equations(method, estimand, self.arm[rows], self.s[rows])
            return Model("score", rows, terms(frame.iloc[rows], covariates), *equations)

        def regression(role, rows, x, y, weights, link):
            return Model(role, rows, x, 1, link, lambda m: weights[:, None] * (y[:, None] - m))

        for members in self.groups.values():
            score = score_model(np.flatnonzero(members))
            if trim:
                p = scores(score.fitted(score.theta))
                score = score_model(score.rows[((p >= trim[0]) & (p <= trim[1])).all(axis=1)])
            rows, x, arm, s = score.rows, score.x, self.arm[score.rows], self.s[score.rows]
            self.kept[rows] = True
            self.models.append(score)
            if missing_outcome == "weight":
                seen = frame[outcome[0]].notna().to_numpy(float)[rows]
                self.models.append(regression("observed", rows, np.hstack([x, arm[:, 1:]]), seen, s, expit))
            for name, a in product(outcome if outcome_model else [], range(arm.shape[1])):
                y = frame[name].to_numpy(float)[rows]
                used = s * arm[:, a] * (missing_outcome == "zero" or ~np.isnan(y))
                link = expit if outcome_model == "logit" else lambda eta: eta
                self.models.append(regression((name, a), rows, x, np.nan_to_num(y), used, link))

    def effects(self, outcome, *, per=None, segment=None, across_groups=False, scale="difference", missing_outcome=None,
                estimator="ipw"):  # fmt: skip
        """{(group, segment, outcome, treated arm): what the effect row should say}."""
        groups = {None: np.ones(len(self.frame), bool)} if across_groups else self.groups
        cells = {(g, s): (one, one & other) for g, one in groups.items() for s, other in cells_of(self.frame, segment)}
        members = np.array([cell & self.kept for _, cell in cells.values()], float)
        found = {}
        for name, focal in product(outcome, range(1, self.arm.shape[1])):
            stack = Stack(self, [name, per] if per else [name], focal, members, missing_outcome, estimator == "aipw")
            for k, (key, (group, _)) in enumerate(cells.items()):
                found[*key, name, focal] = stack.effect(k, group, scale)
        return found

    def error(self, influence, rows):
        """G counts the clusters of `rows`: the group's where the fit is allowed for, else the segment's."""
        if not self.cluster:
            return np.sqrt(np.sum(influence**2))
        sums = pd.Series(influence).groupby(self.frame[self.cluster]).sum()
        count = self.frame[self.cluster][rows & self.kept].nunique()
        return np.sqrt(np.sum(sums**2) * count / (count - 1))

    def freedom(self, influence):
        """Satterthwaite's degrees of freedom for the clusters; without them intervals are normal."""
        if not self.cluster:
            return np.inf
        sums = pd.Series(influence).groupby(self.frame[self.cluster]).sum()
        return 2 * np.sum(sums**2) ** 2 / np.sum(sums**4)


class Stack:
    """The models' equations, and under them two weighted means for each cell, arm and variable: of the residual in
    the arm, and of the prediction in the target population. Without an outcome model the prediction is 0."""

    def __init__(self, oracle, variables, focal, cells, missing_outcome, augmented):
        self.oracle, self.variables, self.focal, self.cells = oracle, variables, focal, cells
        self.values = oracle.frame[variables].to_numpy(float)
        self.seen = ~np.isnan(self.values).any(axis=1) | (missing_outcome == "zero")
        self.in_target = self.seen | (missing_outcome == "weight")
        own_arm = {"ATT": focal, "ATU": 0}.get(oracle.estimand)
        self.own_population = None if own_arm is None else oracle.arm[:, own_arm] > 0
        roles = ["score", "observed", *product(variables if augmented else [], (0, focal))]
        models = [model for model in oracle.models if model.role in roles]
        self.fitted = {}
        for model in models:
            values = model.fitted(model.theta)
            self.fitted.setdefault(model.role, np.full((len(self.seen), values.shape[1]), 0.5))[model.rows] = values
        self.caps = self.find_caps()

        self.weights, self.averaged = self.terms(self.fitted)
        self.sizes = cells @ self.weights
        self.means = cells @ (self.weights * self.averaged) / self.sizes
        # The Jacobian is block triangular: no model's equations hold another's parameters, or a mean.
        self.through_models = [
            (model, np.linalg.solve(model.slope.T, jacobian(self.equations_in(model), model.theta).T), model.by_row())
            for model in models
        ]

    def propensity_weights(self, fitted):
        p = fitted["score"]
        if self.oracle.clip:
            p, (low, high) = scores(p), self.oracle.clip
            p = np.where(p.real < low, low, np.where(p.real > high, high, p))
            p = np.hstack([1 - p, p]) if p.shape[1] == 1 else p
        h = tilt(self.oracle.estimand, p, self.focal)
        return h, h / (p * self.oracle.arm).sum(axis=1)

    def find_caps(self):
        caps, weights = np.full(len(self.seen), np.inf), self.propensity_weights(self.fitted)[1]
        varying = self.oracle.kept if self.own_population is None else self.oracle.kept & ~self.own_population
        for group in self.oracle.groups.values() if self.oracle.cap else ():
            caps[group & varying] = np.quantile(weights[group & varying], self.oracle.cap, method="closest_observation")
        return caps

    def terms(self, fitted):
        """Each mean's weights and values: a column for each (arm, variable, residual or prediction)."""
        oracle = self.oracle
        h, w = self.propensity_weights(fitted)
        w = np.where(w.real > self.caps * (1 + 1e-12), self.caps, w) * oracle.s * self.seen
        if "observed" in fitted:
            w = w / fitted["observed"][:, 0]
        target = (h if self.own_population is None else self.own_population) * oracle.s * self.in_target
        weights, values = [], []
        for a, (k, name) in product((0, self.focal), enumerate(self.variables)):
            prediction = fitted[name, a][:, 0] if (name, a) in fitted else np.zeros(len(w))
            weights += [w * oracle.arm[:, a], target]
            values += [np.nan_to_num(self.values[:, k]) - prediction, prediction]
        return np.column_stack(weights), np.column_stack(values)

    def equations_in(self, model):
        def equations(theta):
            moved = self.fitted[model.role].astype(complex)
            moved[model.rows] = model.fitted(theta)
            weights, values = self.terms(self.fitted | {model.role: moved})
            return (self.cells @ (weights * values) - self.means * (self.cells @ weights)).ravel()

        return equations

    def effect(self, cell, group, scale):
        means, error = self.means[cell], self.oracle.error
        width, weights = len(means), self.cells[cell][:, None] * self.weights
        fixed = weights * (self.averaged - means) / self.sizes[cell]
        full = fixed.copy()
        for model, direction, by_row in self.through_models:
            full[model.rows] -= by_row @ direction[:, cell * width : (cell + 1) * width] / self.sizes[cell]

        def arm_means(means):
            totals = means.reshape(2, -1, 2).sum(axis=2)
            return totals[:, 0] / totals[:, 1] if len(self.variables) == 2 else totals[:, 0]

        def contrast(means):
            m = arm_means(means)
            return np.diff(m if scale == "difference" else np.log(m if scale == "ratio" else m / (1 - m)))

        (effect,), (slope,), slopes = contrast(means), jacobian(contrast, means), jacobian(arm_means, means)
        control, treated = weights[:, 0], weights[:, width // 2]
        return {
            "estimate": effect if scale == "difference" else np.exp(effect),
            "mean_control": arm_means(means)[0],
            "mean_treated": arm_means(means)[1],
            "n_control": np.count_nonzero(control),
            "n_treated": np.count_nonzero(treated),
            "ess_control": control.sum() ** 2 / np.sum(control**2),
            "ess_treated": treated.sum() ** 2 / np.sum(treated**2),
            "population": self.sizes[cell, 1],
            "sandwich": error(full @ slope, group),
            "freedom": self.oracle.freedom(full @ (slopes[1] - slopes[0])),
            "fixed": error(fixed @ slope, self.cells[cell] > 0),
            "mean_errors": [error(full @ row, group) for row in slopes],
            "log_ratio_error": error(full @ (np.array([-1, 1]) / arm_means(means) @ slopes), group),
        }
