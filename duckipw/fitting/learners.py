"""Scores and outcome predictions from scikit-learn estimators.

Each row is predicted by a model that never saw its fold. Training takes a bounded sample of each
group.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from duckipw.engines.base import Progress
from duckipw.errors import FitError, InputError
from duckipw.fitting.rows import Rows, joined
from duckipw.fitting.scores import probability_values
from duckipw.fitting.stream import Stream
from duckipw.fitting.workers import in_workers
from duckipw.fitting.writing import row_identity, write_predictions
from duckipw.formula import Sql, Value
from duckipw.spec.model import Model
from duckipw.spec.nuisance import outcome_stem

FOLDS = 5
THREADED_ROWS = 50_000
_CONTROLLER = ThreadpoolController()
SCORED_ROWS = 200_000  # predicted at once


@dataclass(frozen=True)
class Learned:
    """What is learned: the arms' probabilities, or one arm's mean of a streamed outcome."""

    estimator: Any
    outcome: int = 0
    arm: int | None = None

    @property
    def response(self) -> str:
        return "arm" if self.arm is None else f"y_{self.outcome}"

    def outputs(self, arms: int) -> list[str]:
        if self.arm is None:
            return [f"arm_{arm}" for arm in range(arms)]
        return [outcome_stem(self.outcome, self.arm)]


class FoldLacksArm(Exception):
    """A training set has none of the rows that its model needs."""


def learn(stream: Stream, counts: np.ndarray, groups: Sequence[int], scores: bool, progress: Progress) -> list[int]:
    """Write the scores, or else the outcome predictions. Returns the groups too small to cross-fit."""
    engine, model, request = stream.engine, stream.model, stream.model.request
    row = row_identity(model)
    fold = f"CAST(hash(hash({model.unit_sql(row)}, {request.seed})) % {FOLDS} AS INTEGER)"
    arms = range(model.method.arms)
    outcomes = range(len(model.modelled_outcomes))
    targets = (
        [Learned(request.method)] if scores else [Learned(request.outcome_model, k, a) for k in outcomes for a in arms]
    )
    outputs = [name for target in targets for name in target.outputs(len(arms))]

    trained: dict[int, list[list[Any]]] = {}
    rates = stream.keep_rates(counts, stream.sample_rows)
    if scores:  # an equal number from each arm would change what a classifier takes for the base rate
        rates = np.minimum(1, stream.sample_rows / counts.sum(axis=1, keepdims=True).clip(1)) * np.ones_like(rates)

    def train(batches: Iterator[pa.RecordBatch]) -> Iterator[int]:
        for done, rows in enumerate(map(joined, stream.reader.whole_groups(batches))):
            progress("Training", done, len(groups))
            try:
                with _threads(rows):
                    trained[rows.group] = [_cross_fit(model, target, rows) for target in targets]
            except FoldLacksArm:
                yield rows.group

    too_small = engine.map_batches(stream.select(groups, rates, fold=fold), train, by_group=len(groups) > 1)

    done, rows_in_all = 0, int(counts[list(trained)].sum())

    def predict(batches: Iterator[pa.RecordBatch]) -> Iterator[list[np.ndarray]]:
        nonlocal done
        for chunk in _chunks(batches, min(SCORED_ROWS, stream.sample_rows)):
            for rows in map(joined, stream.reader.whole_groups(chunk)):
                with _threads(rows):
                    predicted = _predict(model, targets, trained[rows.group], rows)
                yield [rows.columns["row"], *predicted]
                done += len(rows)
                progress("Scoring", min(done, rows_in_all), rows_in_all)

    columns = {name: Sql(f"_ipw_{name}") for name in outputs}
    values: dict[str, Value] = probability_values(model, list(columns.values())) if scores else dict(columns)
    write_predictions(stream, list(trained), predict, outputs, values, fold=fold)
    return too_small


def _threads(rows: Rows) -> Any:
    """On few rows threads gain nothing, and on a busy machine they spin for minutes."""
    return _CONTROLLER.limit(limits=1 if len(rows) < THREADED_ROWS else None, user_api="openmp")


def _chunks(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[Iterator[pa.RecordBatch]]:
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= size:
            yield iter(held)
            held = []
    yield iter(held)


def _features(model: Model, estimator: Any, rows: Rows) -> Any:
    """Large categories come one-hot in a sparse matrix; for boosting, which takes none, as their codes."""
    terms = model.design.terms
    dense = rows.dense[[j for j in range(len(rows.dense)) if terms[j].kind not in ("intercept", "arm")] or [0]]
    if not len(rows.codes):
        return np.ascontiguousarray(dense.T)
    if isinstance(estimator, str) or not estimator.__sklearn_tags__().input_tags.sparse:
        return np.ascontiguousarray(np.vstack([dense, rows.codes]).T)
    count, first = rows.codes.shape[1], len(rows.dense)
    places = (np.tile(np.arange(count, dtype=np.int32), len(rows.codes)), (rows.codes.ravel() - first).astype(np.int32))
    levels = sparse.csr_matrix((np.ones(rows.codes.size), places), shape=(count, len(terms) - first))
    return sparse.hstack([dense.T, levels], format="csr")


def _fresh(target: Learned, rows: int, seed: int) -> Any:
    if not isinstance(target.estimator, str):
        estimator = clone(target.estimator)
        unseeded = [k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None]
        return estimator.set_params(**dict.fromkeys(unseeded, seed))
    # Shallow trees with large leaves: an overconfident score becomes an extreme weight.
    booster = HistGradientBoostingClassifier if target.arm is None else HistGradientBoostingRegressor
    return booster(
        max_iter=60 if target.arm is None and rows < 20_000 else 100,
        max_leaf_nodes=6 if rows < 20_000 else 16,
        min_samples_leaf=int(np.clip(rows // 40, 5, 40)),
        l2_regularization=5.0,
        early_stopping=False,
        random_state=seed,
    )


def _weight_arguments(estimator: Any) -> set[str]:
    """The arguments of `fit` that carry weights to the final estimator, through pipelines and searches."""
    if isinstance(estimator, Pipeline):
        step, final = estimator.steps[-1]
        return {f"{step}__{name}" for name in _weight_arguments(final)}
    own = {"sample_weight"} if has_fit_parameter(estimator, "sample_weight") else set()
    wrapped = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    # Calibration takes weights even when it cannot hand them on.
    if wrapped is not None and (not own or isinstance(estimator, CalibratedClassifierCV)):
        return own | _weight_arguments(wrapped)
    if not own:
        raise InputError(f"{type(estimator).__name__} takes no sample_weight. Use an estimator that does.")
    return own


def _cross_fit(model: Model, target: Learned, rows: Rows) -> list[Any]:
    features, response = _features(model, target.estimator, rows), rows.columns[target.response]
    usable = rows.columns["weight"] > 0
    if target.arm is not None:
        usable &= (rows.columns["arm"] == target.arm) & ~np.isnan(response)

    def train(fold: int) -> Any:
        used = np.flatnonzero(usable & (rows.columns["fold"] != fold))
        seen = np.unique(response[used])
        if len(seen) < (model.method.arms if target.arm is None else 1):
            raise FoldLacksArm
        estimator = _fresh(target, len(used), model.request.seed) if len(seen) > 1 else DummyRegressor()
        options = {}
        if model.roles.sample_weight:
            weights = rows.columns["weight"][used]
            options = dict.fromkeys(_weight_arguments(estimator), weights / weights.mean())
        try:
            with config_context(enable_metadata_routing=False):  # it would refuse the names of a pipeline's steps
                return estimator.fit(features[used], response[used], **options)
        except (ValueError, TypeError) as error:
            raise FitError(f"{type(estimator).__name__} could not be fitted: {error}") from error

    if not isinstance(target.estimator, str) or len(rows) < THREADED_ROWS:
        return [train(fold) for fold in range(FOLDS)]
    fitted: list[Any] = [None] * FOLDS

    def train_apart(_: int, fold: int) -> None:
        """Small trees give threads too little to share, so the folds take a thread each."""
        with _CONTROLLER.limit(limits=1, user_api="openmp"):
            fitted[fold] = train(fold)

    in_workers(FOLDS, range(FOLDS), train_apart, lambda: None)
    return fitted


def _predict(model: Model, targets: Sequence[Learned], trained: list[list[Any]], rows: Rows) -> list[np.ndarray]:
    features = _features(model, targets[0].estimator, rows)
    predicted = [np.empty((len(target.outputs(model.method.arms)), features.shape[0])) for target in targets]
    for fold in np.unique(rows.columns["fold"]):
        held_out = np.flatnonzero(rows.columns["fold"] == fold)
        inputs = features[held_out]
        for target, estimators, into in zip(targets, trained, predicted, strict=True):
            estimator = estimators[fold]
            if target.arm is None:
                into[:, held_out] = estimator.predict_proba(inputs).T
            elif hasattr(estimator, "predict_proba"):
                into[:, held_out] = estimator.predict_proba(inputs) @ estimator.classes_
            else:
                into[:, held_out] = estimator.predict(inputs)
    if not all(np.isfinite(values).all() for values in predicted):
        raise FitError("The estimator predicted values that are not finite. Use another, or rescale the covariates.")
    return [column for values in predicted for column in values]
