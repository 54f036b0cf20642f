"""The side tables that hold a fitted model, for the templates to read."""

from collections.abc import Iterator, Mapping

import numpy as np

from duckipw.engines.base import Columns, Engine, Texts
from duckipw.fitting.estimate import Estimates
from duckipw.fitting.tasks import Key
from duckipw.solver.problem import Note, Solution
from duckipw.spec.model import PROPENSITY, Model
from duckipw.status import REASONS

Stacked = Mapping[int, tuple[np.ndarray, Solution]]  # by model: its groups, and their solutions along a first axis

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
            "failure": Texts([code for code, _ in failures.values()]),
            "failure_status": Texts([REASONS[code].status for code, _ in failures.values()]),
            "failure_message": Texts([message for _, message in failures.values()]),
        },
    )
    stacked = dict(_stacked(estimates.solutions))
    engine.save_columns("coefficients", _coefficients(model, stacked))
    engine.save_columns("covariance", _covariance(model, stacked))


def _stacked(solutions: Mapping[Key, Solution]) -> Iterator[tuple[int, tuple[np.ndarray, Solution]]]:
    by_model: dict[int, dict[int, Solution]] = {}
    for (group, model_id), solution in sorted(solutions.items()):
        by_model.setdefault(model_id, {})[group] = solution
    for model_id, found in sorted(by_model.items()):
        fields = zip(*((s.coefficients, s.notes, s.inverse) for s in found.values()), strict=True)
        coefficients, notes, inverses = map(np.array, fields)
        products = {k: np.array([s.products[k] for s in found.values()]) for k in next(iter(found.values())).products}
        yield model_id, (np.array(list(found)), Solution(coefficients, notes, inverses, products=products))


def _coefficients(model: Model, stacked: Stacked) -> Columns:
    """On the covariates' own scale. Standard errors are model-based, so only for plain maximum likelihood."""
    terms, roles = model.design.terms, model.roles
    factors = np.array([term.factor for term in terms])
    uncentre = -np.array([term.centre for term in terms]) * factors
    uncentre[0] = 1
    keys, numbers = [np.empty((5, 0), np.int32)], [np.empty((2, 0))]
    for model_id, (groups, found) in stacked.items():
        if model.nuisances[model_id].confined_to is not None:
            continue
        coefficients = found.coefficients * factors
        coefficients[:, :, 0] = found.coefficients @ uncentre
        variances = np.einsum("gbjbj->gbj", found.inverse) * factors**2
        variances[:, :, 0] = np.einsum("gbjb->gbj", found.inverse @ uncentre) @ uncentre
        if roles.sample_weight or roles.cluster or model.nuisances[model_id].method.balances:
            variances[:] = np.nan
        listed = np.nonzero((found.notes != Note.REFERENCE) & (found.notes != Note.UNUSED))
        keys.append(
            np.array(np.broadcast_arrays(groups[listed[0]], model_id, *listed[1:], found.notes[listed]), np.int32)
        )
        numbers.append(np.array([coefficients[listed], np.sqrt(np.abs(variances[listed]))]))
    group, model_ids, block, term, notes = np.hstack(keys)
    coefficient, error = np.where(notes == Note.FREE, np.hstack(numbers), np.nan)
    labels = model.arms.labels[model.method.arms - model.method.blocks :]
    return {
        "group_id": group,
        "model_id": model_ids,
        "block": block,
        "term_id": term,
        "coefficient": coefficient,
        "std_error": error,
        "note": Texts([NOTES.get(note) for note in Note], notes),
        "model": Texts([nuisance.name for nuisance in model.nuisances], model_ids),
        "arm": Texts([None, *labels], np.where(model_ids == PROPENSITY, block + 1, 0)),
    }


def _covariance(model: Model, stacked: Stacked) -> Columns:
    """The inverse Hessian, and V = H^-1 sum(s s') H^-1: a row for each coefficient and block, with a list by term."""
    size, first = len(model.design.terms), model.first_blocks
    keys, inverses, covariances = [np.empty((5, 0), np.int32)], [np.empty((0, size))], [np.empty((0, size))]

    def matrices(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), values.shape[1] * size, -1)

    for j, (groups, found) in stacked.items():
        for k in found.products or [j]:
            other = matrices(stacked[k][1].inverse)
            # A clustered fit has no products, and no use for V.
            covariance = matrices(found.inverse) @ matrices(found.products[k]) @ other if found.products else 0 * other
            group, row_block, row_term, block = np.indices((*found.coefficients.shape, other.shape[1] // size))
            listed = np.broadcast_arrays(groups[group], first[j] + row_block, row_term, first[k] + block, j == k)
            keys.append(np.array(listed, np.int32).reshape(5, -1))
            inverses.append((other if j == k else 0 * covariance).reshape(-1, size))
            covariances.append(covariance.reshape(-1, size))
    names = ("group_id", "row_block", "row_term", "block", "same_model")
    lists = {"inverse_hessian": np.vstack(inverses), "covariance": np.vstack(covariances)}
    return dict(zip(names, np.hstack(keys), strict=True)) | lists
