"""Fit a dose's weights in every group, write them, and store what sql/dose/ reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from duckipw import limits
from duckipw.engines.base import Engine, Progress
from duckipw.errors import FitError
from duckipw.fitting.dose_scans import WARM_ROWS, Scans
from duckipw.fitting.estimate import Estimates
from duckipw.fitting.rows import Rows
from duckipw.fitting.scores import write_values
from duckipw.fitting.stream import Stream
from duckipw.fitting.tables import save_model
from duckipw.formula import Sql, Values, exp, text
from duckipw.methods import Linear, Method
from duckipw.methods.dose import Balancing, Constants, Tilt, centre
from duckipw.solver.kernel import Sample, Sums, accumulate, add_products
from duckipw.solver.newton import LAST_STEP_STREAMED, LAST_STEP_WARM, Newton
from duckipw.solver.problem import Failure, Note, Problem, Solution
from duckipw.spec.design import Design, Term
from duckipw.spec.model import Model
from duckipw.status import REASONS

RIDGE_ROWS = 5.0  # a product that is not held exactly is shrunk as if by this many rows


def fit_dose(engine: Engine, model: Model, progress: Progress) -> None:
    fit = _Fit(Stream(engine, model), progress)
    with threadpool_limits(1, "blas"):
        inverse = fit.balance() if isinstance(fit.weighting, Balancing) else fit.regress()
        if fit.failures and not model.roles.by:
            raise FitError(fit.failures[0][1])
        save_model(engine, model, Estimates(failures=fit.failures))
        fit.save_covariance(inverse)
    progress("Writing scores", 0, 0)
    fit.write()


class _Fit:
    def __init__(self, stream: Stream, progress: Progress) -> None:
        """Fails the groups that are too small."""
        model, scans = stream.model, Scans(stream, progress)
        self.stream, self.scans, self.weighting, self.marginals = stream, scans, scans.weighting, scans.marginals
        self.rows, self.mass, self.known = scans.rows, scans.mass, scans.known
        self.failures: dict[int, tuple[str, str]] = {}
        covariates = len(model.design.numeric) + len(model.design.categories)
        for group in range(model.groups):
            if self.rows[group] < limits.MIN_ROWS_PER_COEFFICIENT * 2 * (covariates + 2):
                self._fail(group, "many_covariates", rows=int(self.rows[group]), covariates=covariates, when="")
            elif not scans.varies[group]:
                self._fail(group, "constant_dose")

    def _fail(self, group: int, code: str, **figures: object) -> None:
        self.failures[group] = code, REASONS[code].explained(**figures)

    @property
    def fitted(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.rows)), list(self.failures))

    def balance(self) -> np.ndarray:
        """Gives each group's inverse Hessian. By default, a group that cannot be balanced exactly comes close."""
        weighting, size = self.weighting, 1 + len(self.marginals)
        assert isinstance(weighting, Balancing)
        is_curved = np.array([False] * size + [a > 0 for a, _ in weighting.products])
        is_product = np.arange(len(is_curved)) >= size
        start = np.zeros((len(self.rows), 1, len(is_curved)))
        if self.rows.max() > self.stream.sample_rows // 2:
            start = _stacked(self._tilt(start, self.fitted, is_product, sampled=True), start)[0]
        found = self._tilt(start, self.fitted, is_curved)
        if weighting.curves:
            failed = np.array([isinstance(found.get(group), Failure) for group in range(len(start))])
            found |= self._tilt(start, failed, is_product)
        or_default = "" if weighting.curves else " Without moments, the weights come as close as they can."
        for group, result in found.items():
            if isinstance(result, Failure):
                self._fail(
                    group,
                    "dose_balance_impossible",
                    covariate=self._covariate(weighting, result.term),
                    or_default=or_default,
                )
        coefficients, inverse = _stacked(found, start)
        self.known |= {f"gamma_{k}": values for k, values in enumerate(coefficients[:, 0].T)}
        return inverse

    def _covariate(self, weighting: Balancing, constraint: int) -> str:
        """The one that a constraint is about, if it is a product or a covariate's own mean."""
        product = constraint - 1 - len(self.marginals)
        k = (weighting.products[product][1] if product >= 0 else constraint - 1) - 1 - weighting.curves
        terms = self.stream.model.design.terms
        return terms[self.scans.places[k]].covariate if 0 <= k < len(self.scans.places) else "the covariates"

    def _tilt(
        self, start: np.ndarray, groups: np.ndarray, shrunk: np.ndarray, sampled: bool = False
    ) -> dict[int, Solution | Failure]:
        weighting, method, places = self.weighting, Tilt(1), np.arange(len(shrunk))
        assert isinstance(weighting, Balancing)
        newton = Newton(_problem(method, len(shrunk)), start, LAST_STEP_WARM if sampled else LAST_STEP_STREAMED)
        newton.running &= groups
        share = RIDGE_ROWS / np.minimum(self.rows, WARM_ROWS if sampled else np.inf).clip(1)

        def add(into: Sums, rows: Rows, _: Constants, centred: Values) -> None:
            accumulate(into, method, newton.point, _sample(rows, weighting.constraints(centred), [1]))

        while newton.running.any():
            sums = self.scans.total(lambda: Sums.zero(method, start.shape, newton.is_new), add, newton.running, sampled)
            if newton.is_new:
                ridge = share[:, None, None] * _unexplained(sums.hessian[:, 0, :, 0], shrunk)
            gamma = newton.point[:, 0]
            pull = np.einsum("gjk,gk->gj", ridge, gamma)
            # The weights are to sum to the rows' own weight, and every other constraint to 0.
            sums.loss += (pull * gamma).sum(axis=1) / 2 - self.mass * gamma[:, 0]
            sums.gradient[:, 0] += self.mass[:, None] * (places == 0) - pull
            sums.hessian[:, 0, :, 0] += ridge
            newton.advance(sums)
        return newton.results

    def regress(self) -> np.ndarray:
        """The normal densities. Gives each group's inverse Hessian."""
        method, start = Linear(), np.zeros((len(self.rows), 1, len(self.marginals)))

        def add(into: Sums, rows: Rows, _: Constants, centred: Values) -> None:
            accumulate(into, method, start, _sample(rows, [1, *centred[1:]], [1, centred[0]]))

        newton = Newton(_problem(method, start.shape[2]), start, LAST_STEP_STREAMED)
        newton.running &= self.fitted
        newton.advance(sums := self.scans.total(lambda: Sums.zero(method, start.shape, True), add, self.fitted))
        coefficients, inverse = _stacked(newton.results, start)
        squares = 2 * sums.loss
        unexplained, free = squares - (coefficients * sums.gradient).sum(axis=(1, 2)), np.zeros(len(start))
        for group, result in newton.results.items():
            free[group] = isinstance(result, Solution) and (result.notes == Note.FREE).sum()
            if unexplained[group] <= 1e-10 * squares[group] or free[group] >= self.rows[group]:
                self._fail(group, "dose_determined")
        rows, mass, squares, unexplained = (
            np.where(self.fitted, values, 2) for values in (self.rows, self.mass, squares, unexplained)
        )
        factors = {"variance_factor": rows / (rows - 1), "noise_factor": rows / (rows - free * self.fitted)}
        variance, noise = squares / mass * factors["variance_factor"], unexplained / mass * factors["noise_factor"]
        self.known |= {f"gamma_{k}": values for k, values in enumerate(coefficients[:, 0].T)} | factors
        self.known |= {"variance": variance, "noise": noise, "log_ratio": np.log(noise / variance)}
        inverse = np.pad(inverse, [(0, 0), (0, 3), (0, 3)])
        inverse[:, [-3, -2, -1], [-3, -2, -1]] = 1 / mass[:, None]
        return inverse

    def save_covariance(self, inverse: np.ndarray) -> None:
        """As one block of the table that sql/inference/sandwich.sql reads. Clusters have no use for V."""
        groups, size, _ = inverse.shape

        def add(into: np.ndarray, rows: Rows, known: Constants, centred: Values) -> None:
            w = exp(self.weighting.log_weight(centred, known))
            sample = _sample(rows, self.weighting.derivatives(centred, known, w, lambda value: value)[1], [])
            weight = sample.weight[None]
            add_products(into, sample, weight, weight)

        products = np.zeros((groups, 1, size, 1, size))
        if not self.stream.model.roles.cluster:
            products = self.scans.total(products.copy, add, self.fitted)
        group, term = np.indices((groups, size), np.int32).reshape(2, -1)
        lists = {"inverse_hessian": inverse, "covariance": inverse @ products.reshape(inverse.shape) @ inverse}
        keys = {"group_id": group, "row_term": term, "row_block": 0 * term, "block": 0 * term}
        self.stream.engine.save_columns("covariance", keys | {k: v.reshape(-1, size) for k, v in lists.items()})

    def write(self) -> None:
        stream, engine, by = self.stream, self.stream.engine, self.stream.model.roles.by
        groups = np.arange(len(self.rows), dtype=np.int32)
        engine.save_columns("dose_constants", {"group_id": groups, **self.known})
        if by:
            engine.save_columns("slopes", {"_ipw_sloped": groups} | {f"_ipw_{k}": v for k, v in self.known.items()})
        known = {name: Sql(f"_ipw_{name}" if by else f"({text(float(v[0]))})") for name, v in self.known.items()}
        score = 1 / (exp(self.weighting.log_weight(centre(self.marginals, known), known)) + 1e-80)
        write_values(stream, {"score": score}, groups.tolist(), engine.side("slopes") if by else None)
        if self.failures:
            write_values(stream, {"score": None}, list(self.failures))


def _unexplained(gram: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The Gram matrix of what the other columns leave of the chosen ones: a ridge that no change of basis alters."""
    size = np.sqrt(gram.diagonal(axis1=1, axis2=2))
    scales = np.where(size > 0, size, 1)[:, None, :] * np.where(size > 0, size, 1)[:, :, None]
    beside = (gram / scales)[:, ~chosen]
    explained = beside.mT @ np.linalg.solve(beside[:, :, ~chosen] + 1e-9 * np.eye(beside.shape[1]), beside)
    return (gram - explained * scales + 1e-6 * gram * np.eye(len(chosen))) * np.outer(chosen, chosen)


def _problem(method: Method, size: int) -> Problem:
    return Problem(method, Design(tuple(Term("", position=j) for j in range(size)), ()))


def _sample(rows: Rows, terms: Values, response: Sequence[Any]) -> Sample:
    dense = np.empty((len(terms), len(rows)))
    for into, term in zip(dense, terms, strict=True):
        into[:] = term
    responses = [np.broadcast_to(value, len(rows)) for value in response]
    return Sample(rows.columns["group_id"], dense, np.empty((0, len(rows)), np.intp), responses, rows.columns["weight"])


def _stacked(found: dict[int, Solution | Failure], start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every group's coefficients and inverse Hessian; zeros where it has none."""
    coefficients, inverse = np.zeros(start.shape), np.zeros((len(start), start.shape[2], start.shape[2]))
    for group, result in found.items():
        if isinstance(result, Solution):
            coefficients[group], inverse[group] = result.coefficients, result.inverse[0, :, 0]
    return coefficients, inverse
