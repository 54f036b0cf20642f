"""Score tests of a sequence's models: does the treatment, or staying, depend on something that its model lacks?"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from duckipw import limits
from duckipw.basis.prognosis import prognosis
from duckipw.basis.study import Study
from duckipw.basis.treatment import Scores
from duckipw.basis.words import Words
from duckipw.engines.base import Engine, Texts
from duckipw.fitting import studies
from duckipw.fitting.rows import Reader, Rows, joined
from duckipw.fitting.stream import Stream
from duckipw.frame.sequence import PERIOD
from duckipw.spec.design import Term
from duckipw.spec.model import Model

Finding = tuple[float, str]  # a p-value, and what was missed


def save_misfits(engine: Engine, model: Model) -> None:
    """The side table `causes`, with at most one row for each group. A large group gives a sample of whole units."""
    stream, unit = Stream(engine, model, f"{model.read('score')} IS NOT NULL"), f"hash(hash({model.details['unit']}))"
    size = "_ipw_rows" if model.roles.by else model.arms.rows
    kept = f"{unit} % {size} < {min(studies.WHOLE_ROWS, stream.sample_rows)}"
    fitted = {f"p_{nuisance.name}": model.read(nuisance.stems[0]) for nuisance in model.nuisances}
    chosen = " AND ".join(filter(None, [kept, stream.has_weight]))
    rows = stream.select(range(model.groups), None, chosen, unit=unit, period=PERIOD, **fitted)
    with threadpool_limits(1, "blas"):
        found = engine.map_batches(rows, partial(_test_groups, model, stream.reader), model.groups > 1)
    groups, roles, causes = zip(*found, strict=True) if found else [()] * 3
    engine.save_columns(
        "causes", {"group_id": np.array(groups, np.int32), "role": Texts(roles), "cause": Texts(causes)}
    )


def _test_groups(model: Model, reader: Reader, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, str, str]]:
    for rows in map(joined, reader.whole_groups(batches)):
        found = [(*finding, role) for role in ("propensity", "dropout") for finding in _test(model, rows, role)]
        if found and min(found)[0] * len(found) < limits.MISFIT_P_VALUE:
            yield rows.group, min(found)[2], min(found)[1]


def _test(model: Model, rows: Rows, role: str) -> Iterator[Finding]:
    """Curves, products and rules in the terms; and then each term's value in the period before."""
    columns, terms = rows.columns, model.design.terms
    if f"p_{role}" not in columns:
        return
    response = columns["arm" if role == "propensity" else role]
    used = np.flatnonzero(~np.isnan(response))
    if min(np.bincount(response[used].astype(np.intp), minlength=2)) < limits.MIN_EFFECTIVE_ROWS:
        return
    values = np.vstack([rows.dense, *(_levels(model, rows))])
    places = [j for j, term in enumerate(terms) if term.shown or (term.kind == "arm" and role == "dropout")]
    x, p = values[places], columns[f"p_{role}"][used]
    study = Study(x[:, used], response[used].astype(np.intp), np.empty((0, len(used))), columns["weight"][used])
    words = Words([terms[j] for j in places])
    curved = prognosis(study, np.array([1 - p, p]))
    if curved.missed:
        yield curved.p_value, words.cause(curved.missed)

    earlier, named = _earlier(x, rows, [terms[j] for j in places], model.details["timed"])
    if named:
        errors = Scores(study, 1, study.linear, _in_sample(study, p)).test(earlier[:, used])
        yield (
            math.erfc(errors.max() / math.sqrt(2)) * len(named),
            f"the value of {named[errors.argmax()]} a period before",
        )


def _in_sample(study: Study, p: np.ndarray) -> np.ndarray:
    """As they are once the weights have a mean of 1 in each arm."""
    control, treated = np.bincount(study.arm) / np.bincount(study.arm, study.weight)
    return p * treated / (p * treated + (1 - p) * control)


def _levels(model: Model, rows: Rows) -> Iterator[np.ndarray]:
    """The large categories, such as the time, as columns."""
    large = [category for category in model.design.categories if category.first >= model.design.dense]
    for category, codes in zip(large, rows.codes, strict=True):
        yield codes == np.array(category.terms)[:, None]


def _earlier(x: np.ndarray, rows: Rows, terms: list[Term], timed: list[str]) -> tuple[np.ndarray, list[str]]:
    """The covariates that change within units, a period before, and their names. A first period has the mean."""
    order = np.lexsort((rows.columns["period"], rows.columns["unit"]))
    follows = np.diff(rows.columns["unit"][order]) == 0
    now, before = order[1:][follows], order[:-1][follows]
    varying = [
        j
        for j, term in enumerate(terms)
        if term.shown and not term.derived and term.covariate not in timed and (x[j, now] != x[j, before]).any()
    ]
    earlier = np.zeros((len(varying), len(rows)))
    for values, j in zip(earlier, varying, strict=True):
        values[now] = x[j, before] - x[j, before].mean()
    return earlier, [terms[j].covariate for j in varying]
