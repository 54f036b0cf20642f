"""The side tables that hold a fitted model, for the templates to read."""

from collections.abc import Iterator, Mapping

import numpy as np

from duckipw.engines.base import Columns, Engine, Texts
from duckipw.fitting.estimate import Estimates
from duckipw.fitting.tasks import Key
from duckipw.solver.problem import Note, Solution
from duckipw.spec.model import CENSORING, PROPENSITY, Model

NOTES = {
    Note.FREE: None,
    Note.CONSTANT: "dropped: constant",
    Note.REDUNDANT: "dropped: redundant, a combination of earlier terms",
    Note.SEPARATED: "dropped: separates the arms, so its coefficient is infinite",
}


def save_model(engine: Engine, model: Model, estimates: Estimates) -> None:
    terms = model.design.terms
    listed = {name: [getattr(term, name) for term in terms] for name in ("covariate", "level", "other_level", "kind")}
    numbers = ("position", "centre", "factor", "high", "kurtosis")
    engine.save_columns(
        "terms",
        {
            "term": np.arange(len(terms), dtype=np.int32),
            **{name: Texts(values) for name, values in listed.items()},
            **{name: np.array([getattr(term, name) for term in terms], float) for name in numbers},
            # Past the end of every list of sums, for a term that is never missing.
            "missing_term": np.array([term.missing_term or len(terms) for term in terms], np.int32),
            "shown": np.array([term.shown for term in terms], np.int8),
        },
    )
    failures = estimates.failures
    engine.save_columns(
        "failures",
        {
            "group_id": np.array(list(failures), np.int32),
            "status": Texts([status for status, _ in failures.values()]),
            "message": Texts([message for _, message in failures.values()]),
        },
    )
    engine.save_columns("coefficients", _coefficients(model, estimates.solutions))
    engine.save_columns("inverse", _inverses(model, estimates.solutions))


def _stacked(solutions: Mapping[Key, Solution]) -> Iterator[tuple[int, np.ndarray, Solution]]:
    """Each model's id, its groups, and their solutions along a new first axis."""
    by_model: dict[int, dict[int, Solution]] = {}
    for (group, model_id), solution in sorted(solutions.items()):
        by_model.setdefault(model_id, {})[group] = solution
    for model_id, found in sorted(by_model.items()):
        fields = zip(*((s.coefficients, s.notes, s.inverse) for s in found.values()), strict=True)
        coefficients, notes, inverses = map(np.array, fields)
        yield model_id, np.array(list(found)), Solution(coefficients, notes, inverses)


def _coefficients(model: Model, solutions: Mapping[Key, Solution]) -> Columns:
    """On the covariates' own scale. Standard errors are model-based, so only for plain maximum likelihood."""
    terms, roles = model.design.terms, model.roles
    factors = np.array([term.factor for term in terms])
    uncentre = -np.array([term.centre for term in terms]) * factors
    uncentre[0] = 1
    keys, numbers = [np.empty((5, 0), np.int32)], [np.empty((2, 0))]
    for model_id, groups, found in _stacked({k: s for k, s in solutions.items() if k[1] in (PROPENSITY, CENSORING)}):
        coefficients = found.coefficients * factors
        coefficients[:, :, 0] = found.coefficients @ uncentre
        variances = np.einsum("gbjbj->gbj", found.inverse) * factors**2
        variances[:, :, 0] = np.einsum("gbjb->gbj", found.inverse @ uncentre) @ uncentre
        if roles.sample_weight or roles.cluster or (model_id == PROPENSITY and model.method.balances):
            variances[:] = np.nan
        listed = np.nonzero((found.notes != Note.REFERENCE) & (found.notes != Note.UNUSED))
        keys.append(
            np.array(np.broadcast_arrays(groups[listed[0]], model_id, *listed[1:], found.notes[listed]), np.int32)
        )
        numbers.append(np.array([coefficients[listed], np.sqrt(np.abs(variances[listed]))]))
    group, model_ids, block, term, notes = np.hstack(keys)
    coefficient, error = np.where(notes == Note.FREE, np.hstack(numbers), np.nan)
    labels = model.arms.labels[model.method.arms - model.method.blocks :]
    is_censoring = model_ids == CENSORING
    return {
        "group_id": group,
        "model_id": model_ids,
        "block": block,
        "term_id": term,
        "coefficient": coefficient,
        "std_error": error,
        "note": Texts([NOTES.get(note) for note in Note], notes),
        "model": Texts(["propensity", "censoring"], is_censoring),
        "arm": Texts([None, *labels], np.where(is_censoring, 0, block + 1)),
    }


def _inverses(model: Model, solutions: Mapping[Key, Solution]) -> Columns:
    """One row for each free coefficient and each block: its entries in the inverse Hessian, one for each term."""
    keys, entries = [np.empty((5, 0), np.int32)], [np.empty((0, len(model.design.terms)))]
    for model_id, groups, found in _stacked(solutions):
        rows = np.nonzero(np.broadcast_to((found.notes == Note.FREE)[..., None], found.inverse.shape[:-1]))
        keys.append(np.array(np.broadcast_arrays(groups[rows[0]], model_id, *rows[1:]), np.int32))
        entries.append(found.inverse[rows])
    names = ("group_id", "model_id", "row_block", "row_term", "block")
    return dict(zip(names, np.hstack(keys), strict=True)) | {"entries": np.vstack(entries)}
