"""The models of method='auto' for one group: balancing weights and ridge outcome models, on one expanded basis.

Together they make an augmented balancing estimator (Athey, Imbens and Wager 2018; Bruns-Smith and others 2025).
A row's prediction in its own arm is made without its unit, which gives the variance its jackknife form.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from duckipw import limits
from duckipw.basis.basis import choose_basis
from duckipw.basis.entropy import Balancer, Total
from duckipw.basis.matrix import Matrix
from duckipw.basis.ridge import ridge
from duckipw.basis.study import Study, solve
from duckipw.basis.treatment import Scores, cliff

TOLERANCE = 20.0  # the ridge on a curve's imbalance, in variances of the imbalance that chance alone would leave
RIDGES = np.array([1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1, 10])  # for each row, on standardised curves
PROVEN_RIDGE = 0.1  # as a share of the other curves'
LEVEL_UNITS = 2.0  # a level's weight is shrunk as if by this many units, so that a rare one needs no counterpart
LIKELY_EFFECT = 3.0  # of a term over its whole span, in standard deviations of the outcome: a weak prior
FOLDS = 31  # of clusters
OUT_OF_REACH = 10.0  # the logarithm of a weight, beyond that of a row which stands for the whole group


class Auto:
    """Fitted on a study. If that is a sample, `resume`, then `add` all rows and `advance`, while it is `running`."""

    def __init__(
        self,
        study: Study,
        levels: np.ndarray,
        units: np.ndarray,
        target: Sequence[int],
        counts: np.ndarray,
    ) -> None:
        """`units` names each row's cluster, or else the row. `target` lists the arms that make up the population,
        and `counts` has each arm's rows in the whole group.
        """
        study, self._origins, self._scales = study.rescaled()
        self.basis, self.target, self.counts = choose_basis(study, levels), list(target), counts
        self._sampled, self._rows_per_unit = study.in_arm.sum(axis=1), study.rows_per_unit
        terms = self.basis.matrix(study.x, study.codes)
        self.balancers = self._balance(study, terms)
        self._edges = self._find_edges(study, terms)

        # By outcome and arm. An allowance is the variance of the mean prediction at the imbalance that remains.
        self._folds = 0 if study.cluster is None else FOLDS
        self.allowances = np.zeros((len(study.outcomes), len(counts)))
        self._coefficients = np.zeros((*self.allowances.shape, self._folds or 1, terms.terms))
        left_out = np.full(study.outcomes.shape, np.nan)
        for k, arm in np.ndindex(self.allowances.shape):
            if len(rows := np.flatnonzero(study.in_arm[arm] & ~np.isnan(study.outcomes[k]))):
                left_out[k, rows] = self._regress(study, terms[rows], rows, units[rows], k, arm)
        self.allowances *= self._scales**2
        self._units, self._left_out = np.sort(units), left_out[:, units.argsort()]

    def _penalty(self, counts: np.ndarray) -> np.ndarray:
        """On each term's coefficient in the weights, for so many rows in each arm."""
        basis, tolerance = self.basis, self._tolerance(counts)
        levels = LEVEL_UNITS * self._unit_size(counts) / counts[self.target].sum() * basis.is_level * basis.spans**2
        penalty = tolerance * basis.bent + levels + min(tolerance / 100, 1e-4) * basis.exact
        penalty[0] = 1e-12
        return penalty

    def _tolerance(self, counts: np.ndarray) -> float:
        return TOLERANCE * self._unit_size(counts) * float((1 / np.sort(counts)[:2]).sum())

    def _unit_size(self, counts: np.ndarray) -> float:
        """A sample holds only a share of the rows that go with any one."""
        return 1 + (self._rows_per_unit - 1) * float(counts.sum() / self._sampled.sum())

    def _balance(self, study: Study, terms: Matrix) -> dict[int, Balancer]:
        balancers, penalty = {}, self._penalty(self._sampled)
        target = terms.sums(study.weight * np.isin(study.arm, self.target))
        for arm in (arm for arm in range(len(self.counts)) if [arm] != self.target):
            own, weight = terms[study.in_arm[arm]], study.weight[study.in_arm[arm]]
            start = np.log(target[0] / weight.sum()) * (np.arange(terms.terms) == 0)
            balancer = balancers[arm] = Balancer(penalty, start, 1e-10)
            while balancer.running:
                balancer.add(own, weight)
                balancer.advance(target)
        return balancers

    def _find_edges(self, study: Study, terms: Matrix) -> dict[int, tuple[np.ndarray, float]]:
        """For an arm that some rows cannot be in: a logistic score's coefficients, and where those rows begin."""
        edges: dict[int, tuple[np.ndarray, float]] = {}
        exact = self.basis.exact[: len(terms.dense)]
        is_rule = np.array([False, *(curve.kind == "rule" for curve in self.basis.curves)])
        # Rules would blur a cliff in the lines.
        for arm, used in product(self.balancers, [exact, exact & ~is_rule][: 1 + is_rule.any()]):
            scores, coefficients = Scores.logistic(study, arm, terms.dense[used]), np.zeros(len(used))
            coefficients[used] = scores.coefficients
            index = coefficients @ terms.dense
            ruled_out = (scores.p < limits.MIN_EXPECTED_COUNTERPARTS / len(study)).mean()
            if cliff(study, arm, index, scores.p) or ruled_out > limits.MAX_SHARE_WITHOUT_COUNTERPART:
                edges.setdefault(arm, (coefficients, index[study.in_arm[arm]].min()))
        return edges

    def _regress(
        self, study: Study, terms: Matrix, rows: np.ndarray, units: np.ndarray, k: int, arm: int
    ) -> np.ndarray:
        """Fit outcome `k` on these rows, and return their predictions."""
        basis, weight, y = self.basis, study.relative_weight[rows], study.outcomes[k, rows]
        lines, centred = study.linear[:, rows], y - y.mean()
        left = centred - solve(lines @ lines.T, lines @ centred) @ lines
        unexplained = left @ left / (centred @ centred or 1) if len(rows) > 2 * len(lines) else 1
        fixed = 1e-8 * len(rows) + unexplained * study.rows_per_unit * (basis.spans / LIKELY_EFFECT) ** 2
        shrunk = basis.bent * np.where(basis.proven, PROVEN_RIDGE, 1)
        # Leaving out one row of a cluster would favour too little shrinkage.
        least = self._tolerance(self._sampled) * (1 - 1 / study.rows_per_unit)
        folds = [np.flatnonzero(units % FOLDS == fold) for fold in range(self._folds)]
        found = ridge(terms, y, weight, folds, fixed, shrunk, len(rows) * np.maximum(RIDGES, least))
        self._coefficients[k, arm] = found.without
        if balancer := self.balancers.get(arm):
            tilt = terms.predict(balancer.coefficients)
            noise = np.average(found.residuals**2, weights=np.exp(2 * (tilt - tilt.max())))
            gap = balancer.imbalance * self._tolerance(self.counts) / self._tolerance(self._sampled)
            shrinkage = gap @ (found.coefficients - found.flattest)
            self.allowances[k, arm] = noise * ((found.root @ gap) ** 2).sum() + shrinkage**2
        return y - found.residuals

    def resume(self) -> None:
        # The last step, which is still taken, leaves about the square of its gain.
        penalty, last_gain = self._penalty(self.counts), 0.01 / np.sqrt(self.counts.sum())
        self.balancers = {arm: Balancer(penalty, old.coefficients, last_gain) for arm, old in self.balancers.items()}
        self._target_sums, self._unsummed = Total(), self.target

    @property
    def running(self) -> dict[int, Balancer]:
        return {arm: balancer for arm, balancer in self.balancers.items() if balancer.running}

    def add(self, x: np.ndarray, codes: np.ndarray, arms: np.ndarray, weight: np.ndarray, worker: int = 0) -> None:
        """The target's sums do not change, so only the first pass makes them."""
        for arm in sorted({*self.running, *self._unsummed}):
            rows = np.flatnonzero(arms == arm)
            terms = self.basis.matrix(x.take(rows, axis=1), codes[:, rows])
            if arm in self._unsummed:
                self._target_sums.add(terms.sums(weight[rows]), worker)
            if arm in self.running:
                self.balancers[arm].add(terms, weight[rows], worker)

    def advance(self) -> None:
        self._unsummed = []
        for balancer in self.running.values():
            balancer.advance(self._target_sums.value())

    def predict(
        self, x: np.ndarray, codes: np.ndarray, arms: np.ndarray, units: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of the weight in each arm (arms, rows), and the predictions (outcomes, arms, rows)."""
        terms, tilts = self.basis.matrix(x, codes), np.zeros((len(self.counts), len(self.basis.exact)))
        for arm, balancer in self.balancers.items():
            tilts[arm] = balancer.coefficients
        predictions = np.empty((*self.allowances.shape, len(terms)))
        for fold in range(self._folds):
            rows = units % FOLDS == fold
            predictions[..., rows] = terms[rows].predict(self._coefficients[:, :, fold])
        if not self._folds:
            places = self._units.searchsorted(units).clip(max=len(self._units) - 1)
            left_out = np.where(self._units[places] == units, self._left_out[:, places], np.nan)[:, None]
            is_own = (arms == np.arange(len(self.counts))[:, None]) & ~np.isnan(left_out)
            predictions = np.where(is_own, left_out, terms.predict(self._coefficients[:, :, 0]))
        # Nothing holds an arm's tilt at the other arms' rows, where it weights nobody and yet would pass for a score.
        # So a plainer model decides which of those have no counterpart.
        logs, reach = terms.predict(tilts), np.log(self.counts.sum())
        is_other = arms != np.arange(len(self.counts))[:, None]
        logs = np.where(is_other, logs.clip(-reach, reach), logs)
        for arm, (coefficients, edge) in self._edges.items():
            logs[arm, is_other[arm] & (coefficients @ terms.dense < edge)] = reach + OUT_OF_REACH
        return logs, self._origins[:, None] + self._scales[:, None] * predictions
