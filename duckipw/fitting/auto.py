"""method='auto': fit each group on a sample, balance a large one on all its rows, and write weights and predictions."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from duckipw.basis.auto import Auto
from duckipw.basis.basis import Basis
from duckipw.basis.words import Words
from duckipw.engines.base import Progress, Texts
from duckipw.fitting import studies
from duckipw.fitting.rows import Rows, joined
from duckipw.fitting.scores import probability_values
from duckipw.fitting.stream import Stream
from duckipw.fitting.workers import MAX_WORKERS, WORKER_CELLS, in_workers
from duckipw.fitting.writing import HELD_VALUES, row_identity, write_predictions
from duckipw.formula import Sql, exp
from duckipw.spec.model import Model

HELD_GROUPS = 1_000  # whose models are in memory at once


def fit_auto(stream: Stream, counts: np.ndarray, groups: Sequence[int], progress: Progress) -> None:
    """Also saves the side tables allowances and additions."""
    model, rates = stream.model, studies.keep_rates(stream, counts)
    allowances = np.zeros((model.groups, len(model.roles.outcomes), model.method.arms))
    additions: list[tuple[int, str, str]] = []
    words = partial(studies.words_of, model.design)
    held = (counts * rates).sum(axis=1) * (1 + len(model.roles.outcomes))
    turns = np.maximum(held, HELD_VALUES / HELD_GROUPS)[list(groups)].cumsum() // HELD_VALUES
    with threadpool_limits(1, "blas"):  # its threads would fight the engine's
        for turn in np.unique(turns):
            some = _Groups(stream, np.array(groups)[turns == turn].tolist(), progress)
            some.train(counts, rates)
            some.balance([group for group in some.groups if rates[group].min() < 1])
            some.write()
            for group, auto in some.fitted.items():
                allowances[group] = auto.allowances
                additions += [(group, *added) for added in _additions(auto.basis, words(auto.basis.logarithms))]

    keys = dict(zip(("group_id", "outcome_model", "model_arm"), np.indices(allowances.shape, np.int32), strict=True))
    stream.engine.save_columns("allowances", {k: v.ravel() for k, v in (keys | {"allowance": allowances}).items()})
    ids, terms, notes = zip(*additions, strict=True) if additions else [()] * 3
    numbers: dict[str, np.ndarray] = {"group_id": np.array(ids, np.int32), "position": np.arange(len(ids))}
    stream.engine.save_columns("additions", {**numbers, "term": Texts(terms), "note": Texts(notes)})


class _Groups:
    def __init__(self, stream: Stream, groups: list[int], progress: Progress) -> None:
        self.stream, self.model, self.groups, self.progress = stream, stream.model, groups, progress
        self.places = studies.term_places(self.model.design)
        self.fitted: dict[int, Auto] = {}

    def train(self, counts: np.ndarray, rates: np.ndarray) -> None:
        model, design = self.model, self.model.design
        extra = studies.study_columns(model) | {"row": f"CAST({row_identity(model)} AS UBIGINT)"}

        def fit(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Auto]]:
            for rows in map(joined, self.stream.reader.whole_groups(batches)):
                self.progress("Training", rows.group, model.groups)
                is_whole = rates[rows.group].min() == 1
                levels = np.unique(rows.codes) if is_whole else np.arange(design.dense, len(design.terms))
                study = studies.study_of(rows, design)
                yield rows.group, Auto(study, levels, _units(rows), _target(model), counts[rows.group])

        sample = self.stream.select(self.groups, rates, self.stream.has_weight, **extra)
        self.fitted = dict(self.stream.engine.map_batches(sample, fit, by_group=len(self.groups) > 1))

    def balance(self, large: list[int]) -> None:
        """Newton steps on all rows, one scan a step."""

        def add(worker: int, rows: Rows) -> None:
            arms, weight = rows.columns["arm"], rows.columns["weight"]
            self.fitted[rows.group].add(rows.dense[self.places], rows.codes, arms, weight, worker)

        def scan(batches: Iterator[pa.RecordBatch]) -> Iterator[None]:
            cells = sum(len(self.fitted[group].basis.exact) ** 2 for group in large) * self.model.method.arms
            in_workers(max(1, min(MAX_WORKERS, WORKER_CELLS // cells)), self._parts(batches), add, lambda: None)
            yield None

        for group in large:
            self.fitted[group].resume()
        while large := [group for group in large if self.fitted[group].running]:
            self.progress("Balancing", 0, 0)
            self.stream.engine.map_batches(self.stream.select(large, where=self.stream.has_weight), scan)
            for group in large:
                self.fitted[group].advance()

    def write(self) -> None:
        model = self.model

        def predict(batches: Iterator[pa.RecordBatch]) -> Iterator[list[np.ndarray]]:
            for rows in self._parts(batches):
                auto, arms = self.fitted[rows.group], rows.columns["arm"]
                tilts, predictions = auto.predict(rows.dense[self.places], rows.codes, arms, _units(rows))
                # Where the population is one arm, only the ratios matter, and the chances can sum to 1.
                p = 1 / exp(tilts).clip(1e-80)
                p /= p.sum(axis=0) if model.method.sums_to_one else 1
                yield [rows.columns["row"], *p, *predictions.reshape(-1, len(rows))]

        self.progress("Scoring", 0, 0)
        arms = [f"arm_{arm}" for arm in range(model.method.arms)]
        outcomes = [nuisance.stems[0] for nuisance in model.outcome_models]
        values = probability_values(model, [Sql(f"_ipw_{name}") for name in arms])
        values |= {name: Sql(f"_ipw_{name}") for name in outcomes}
        cluster = {"cluster": model.unit_sql("")} if model.roles.cluster else {}
        write_predictions(self.stream, self.groups, predict, arms + outcomes, values, **cluster)

    def _parts(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Rows]:
        """The rows of one group in one batch."""
        for batch in batches:
            yield from map(joined, self.stream.reader.whole_groups(iter([batch])))


def _units(rows: Rows) -> np.ndarray:
    return rows.columns.get("cluster", rows.columns["row"])


def _target(model: Model) -> list[int]:
    """The arms that make up the population."""
    (population,) = model.populations(model.estimands)
    return [arm for arm in range(model.method.arms) if population["focal"] in (arm, -1)]


def _additions(basis: Basis, words: Words) -> list[tuple[str, str]]:
    """Each covariate, and each curve, product or rule that proved to matter, with how it is held."""
    notes: dict[str, str] = {}
    for curve, exact, proven in zip(basis.curves, basis.exact[1:], basis.proven[1:], strict=False):
        is_given = curve.kind == "line" and curve.ramps[0].column < len(words.terms)
        held = "balanced exactly" if exact else "balanced within a tolerance"
        why = "foretells the treatment" if curve.kind == "rule" else "foretells an outcome" if not exact else "skew"
        if proven:
            why = "outliers" if curve.kind == "extreme" and exact else why
            notes.setdefault(words.cause(curve), held if is_given else f"added ({why}): {held}")
    if others := int((~basis.proven).sum()):
        notes[f"{others} further curves and products"] = "added (as a precaution): balanced within a tolerance"
    return list(notes.items())
