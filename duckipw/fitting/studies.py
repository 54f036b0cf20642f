"""Rows in memory, for the models on an expanded basis: all of a small group, or a sample of a large one."""

from collections.abc import Sequence

import numpy as np

from duckipw.basis.shapes import Logarithm
from duckipw.basis.study import Study
from duckipw.basis.words import Words
from duckipw.fitting.rows import Rows
from duckipw.fitting.stream import Stream
from duckipw.spec.columns import nan_as_null
from duckipw.spec.design import Design
from duckipw.spec.model import Model

WHOLE_ROWS = 100_000
SAMPLE_ROWS = 64_000


def keep_rates(stream: Stream, counts: np.ndarray) -> np.ndarray:
    """By group and arm. A sample has as many rows of each arm, so that a rare arm comes whole."""
    rates = np.minimum(1, min(SAMPLE_ROWS, stream.sample_rows) / counts.shape[1] / np.maximum(counts, 1))
    return np.where(counts.sum(axis=1, keepdims=True) <= min(WHOLE_ROWS, stream.sample_rows), 1.0, rates)


def outcome_values(model: Model) -> list[str]:
    """The fit's outcomes as SQL, NULL where they are missing."""
    values = [nan_as_null(outcome.as_number) for outcome in model.roles.measured(model.request.missing_outcome)]
    if model.request.censored:  # all are read in the rows that have the first
        return [f"CASE WHEN {values[0]} IS NOT NULL THEN {value} END" for value in values]
    return [f"coalesce({value}, 0)" for value in values] if model.request.missing_outcome == "zero" else values


def study_columns(model: Model) -> dict[str, str]:
    """What a study needs beside the terms."""
    columns = {f"outcome_{k}": f"coalesce({y}, CAST('nan' AS DOUBLE))" for k, y in enumerate(outcome_values(model))}
    return columns | ({"cluster": model.unit_sql("")} if model.roles.cluster else {})


def term_places(design: Design) -> list[int]:
    """The terms that are a study's columns."""
    return [j for j in range(design.dense) if design.terms[j].shown]


def repeated(rows: Rows) -> Rows:
    """Rows with a frequency, as the rows that they stand for, or a sample of those."""
    arm, frequency = rows.columns["arm"], rows.columns["frequency"]
    totals = np.bincount(arm, frequency)
    rates = np.minimum(1, SAMPLE_ROWS / len(totals) / totals if totals.sum() > WHOLE_ROWS else 1 + 0 * totals)[arm]
    copies = np.diff(np.floor(np.cumsum(frequency * rates) + 0.5), prepend=0).astype(np.intp)
    columns = {**rows.columns, "weight": rows.columns["weight"] / frequency / rates}
    return Rows(rows.dense, rows.codes, columns).taken(np.arange(len(rows)).repeat(copies))


def study_of(rows: Rows, design: Design) -> Study:
    columns = rows.columns
    outcomes = np.reshape([y for name, y in columns.items() if name.startswith("outcome_")], (-1, len(rows)))
    outcomes[np.isinf(outcomes)] = np.nan  # a call refuses such an outcome
    cluster = np.unique(columns["cluster"], return_inverse=True)[1] if "cluster" in columns else None
    x, arm = rows.dense[term_places(design)], columns["arm"].astype(np.intp)
    return Study(x, arm, outcomes, columns["weight"], cluster, codes=rows.codes, terms=len(design.terms))


def words_of(design: Design, logarithms: Sequence[Logarithm] = ()) -> Words:
    large = [design.terms[category.first].covariate for category in design.categories if category.first >= design.dense]
    return Words([design.terms[j] for j in term_places(design)], logarithms, large)
