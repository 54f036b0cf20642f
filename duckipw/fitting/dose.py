"""Fit a dose's weights in every group, write them, and store what sql/dose/ reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from duckipw import limits
from duckipw.engines.base import Engine, Progress
from duckipw.errors import FitError
from duckipw.fitting.estimate import Estimates
from duckipw.fitting.passes import WORKER_CELLS
from duckipw.fitting.rows import Rows
from duckipw.fitting.scores import write_values
from duckipw.fitting.stream import SAMPLE_CELLS, Stream
from duckipw.fitting.tables import save_model
from duckipw.fitting.workers import MAX_THREADS, in_workers
from duckipw.formula import Sql, Values, exp, indicator, text
from duckipw.methods import Linear, Method
from duckipw.methods.dose import Balancing, Constants, Tilt, centre
from duckipw.solver.kernel import CHUNK_CELLS, Sample, Sums, accumulate, add_products
from duckipw.solver.newton import LAST_STEP_STREAMED, LAST_STEP_WARM, Newton
from duckipw.solver.problem import Failure, Note, Problem, Solution
from duckipw.spec.design import Design, Term
from duckipw.spec.doses import covariate_terms, dose_of, weighting_of
from duckipw.spec.model import Model, level_term_sql
from duckipw.status import REASONS

WARM_ROWS = 60_000
RIDGE_ROWS = 5.0  # a product that is not held exactly is shrunk as if by this many rows

Add = Callable[[Any, Rows, Constants, Values], None]  # into, rows, their groups' constants, their centred marginals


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


@dataclass
class _Fit:
    stream: Stream
    progress: Progress
    failures: dict[int, tuple[str, str]] = field(default_factory=dict)
    held: dict[bool, list[Rows]] = field(default_factory=dict)  # the rows, or a sample, where they fit in memory

    def __post_init__(self) -> None:
        """Reads each group's size and means, and fails those that are too small."""
        stream, model = self.stream, self.stream.model
        self.weighting, self.places, dose = weighting_of(model), covariate_terms(model.design), dose_of(model)
        self.dose_terms = dose.terms(Sql(dose.response))
        self.marginals = self.weighting.marginals(self.dose_terms, list(map(self._term, self.places)))
        weight, groups = Sql(model.weight_sql), range(model.groups)
        means = ", ".join(f"sum({weight * value}) / sum({weight})" for value in self.marginals)
        found = np.zeros((4 + len(self.marginals), model.groups))
        for row in stream.engine.rows(
            f"""SELECT {stream.group} + 0, count(*), sum({weight}), min({dose.response}) < max({dose.response}), {means}
            FROM {stream.source(groups, stream.has_weight)} GROUP BY 1"""
        ):
            found[:, row[0]] = row
        self.rows, self.mass, varies = found[1:4]
        # A mean keeps 13 digits, as the rest depend on the order of summation.
        self.known = {f"mean_{j}": mean.round(13) for j, mean in enumerate(found[4:])}
        covariates = len(model.design.numeric) + len(model.design.categories)
        for group in groups:
            if self.rows[group] < limits.MIN_ROWS_PER_COEFFICIENT * 2 * (covariates + 2):
                self._fail(group, "many_covariates", rows=int(self.rows[group]), covariates=covariates, when="")
            elif not varies[group]:
                self._fail(group, "constant_dose")

    def _term(self, j: int) -> Sql:
        design, dialect = self.stream.model.design, self.stream.engine.dialect
        levels = (indicator(f"{level_term_sql(c, dialect)} = {j}") for c in design.categories if j in c.terms)
        return next(levels, None) or Sql(f"({design.terms[j].sql})")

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
        for group, result in found.items():
            if isinstance(result, Failure):
                self._fail(group, "dose_balance_impossible", covariate=self._covariate(weighting, result.term))
        coefficients, inverse = _stacked(found, start)
        self.known |= {f"gamma_{k}": values for k, values in enumerate(coefficients[:, 0].T)}
        return inverse

    def _covariate(self, weighting: Balancing, constraint: int) -> str:
        """The one that a constraint is about, if it is a product or a covariate's own mean."""
        product = constraint - 1 - len(self.marginals)
        k = (weighting.products[product][1] if product >= 0 else constraint - 1) - 1 - weighting.curves
        terms = self.stream.model.design.terms
        return terms[self.places[k]].covariate if 0 <= k < len(self.places) else "the covariates"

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
            sums = self._sum(lambda: Sums.zero(method, start.shape, newton.is_new), add, newton.running, sampled)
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
        newton.advance(sums := self._sum(lambda: Sums.zero(method, start.shape, True), add, self.fitted))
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
            products = self._sum(products.copy, add, self.fitted)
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

    def _sum(self, zero: Callable[[], Any], add: Add, chosen: np.ndarray, sampled: bool = False) -> Any:
        """One pass over the chosen groups' rows, or over a sample of each."""
        stream, design, width = self.stream, self.stream.model.design, 2 * len(self.marginals)
        workers = max(1, min(MAX_THREADS, WORKER_CELLS // (len(chosen) * (2 * width) ** 2)))
        parts, chunk = [zero() for _ in range(workers)], max(CHUNK_CELLS // (4 * width), 1_024)

        def work(worker: int, batch: Any) -> None:
            whole = batch if isinstance(batch, Rows) else stream.reader.rows(batch)
            for rows in (whole[start : start + chunk] for start in range(0, len(whole), chunk)):
                group = rows.columns["group_id"]
                if not chosen[group].any():
                    continue
                known = {k: v[group[0] if group[0] == group[-1] else group] for k, v in self.known.items()}
                x = [rows.dense[j] if j < design.dense else (rows.codes == j).any(axis=0) for j in self.places]
                dose = [rows.columns[f"dose_{k}"] for k in range(len(self.dose_terms))]
                add(parts[worker], rows, known, centre(self.weighting.marginals(dose, x), known))

        def run(batches: Any) -> list[None]:
            in_workers(workers, filter(len, batches), work, lambda: self.progress("Fitting", 0, 0))
            return []

        rates = np.minimum(1, WARM_ROWS / self.rows.clip(1))[:, None] if sampled else None
        is_small = (self.rows[:, None] * (1 if rates is None else rates)).sum() * (design.dense + 8) < SAMPLE_CELLS / 2
        groups = np.flatnonzero(self.fitted if is_small else chosen).tolist()
        terms = {f"dose_{k}": text(term) for k, term in enumerate(self.dose_terms)}
        query, by_group = stream.select(groups, rates, stream.has_weight, **terms) if groups else "", len(groups) > 1
        if groups and is_small and sampled not in self.held:
            self.held[sampled] = stream.engine.map_batches(
                query, lambda batches: map(stream.reader.rows, filter(len, batches)), by_group
            )
        if groups:
            run(self.held[sampled]) if is_small else stream.engine.map_batches(query, lambda b: iter(run(b)), by_group)
        return reduce(iadd, parts)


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
