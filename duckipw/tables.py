"""The side tables that hold a fitted model, for the templates to read."""

from collections.abc import Mapping

import numpy as np

from duckipw.engines.base import Engine
from duckipw.estimation import Estimates
from duckipw.model import CENSORING, PROPENSITY, Model
from duckipw.passes import Key
from duckipw.solver import Solution

NOTES = {
    "": None,
    "constant": "dropped: constant",
    "redundant": "dropped: redundant, a combination of earlier terms",
    "separated": "dropped: separates the arms, so its coefficient is infinite",
}


def save_model(engine: Engine, model: Model, estimates: Estimates) -> None:
    terms = model.design.terms
    listed = {name: [getattr(term, name) for term in terms] for name in ("covariate", "level", "other_level", "kind")}
    numbers = ("position", "centre", "factor", "high", "kurtosis")
    engine.save_columns(
        "terms",
        {
            "term": np.arange(len(terms), dtype=np.int32),
            **listed,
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
            "status": [status for status, _ in failures.values()],
            "message": [message for _, message in failures.values()],
        },
    )
    engine.save_columns("coefficients", _coefficients(model, estimates.solutions))
    engine.save_columns("inverse", _inverses(model, estimates.solutions))


def _coefficients(model: Model, solutions: Mapping[Key, Solution]) -> dict[str, np.ndarray | list[str | None]]:
    """On the covariates' own scale. Standard errors are model-based, so only for plain maximum likelihood."""
    terms, roles = model.design.terms, model.roles
    factors = np.array([term.factor for term in terms])
    uncentre = -np.array([term.centre for term in terms]) * factors
    uncentre[0] = 1
    shown = {key: solution for key, solution in solutions.items() if key[1] in (PROPENSITY, CENSORING)}
    keys, values, errors, notes = [np.empty((0, 4), np.int32)], [np.empty(0)], [np.empty(0)], list[str]()
    for (group, model_id), solution in shown.items():
        coefficients = solution.coefficients * factors
        coefficients[:, 0] = solution.coefficients @ uncentre
        variances = np.full(coefficients.shape, np.nan)
        if not (roles.sample_weight or roles.cluster or (model_id == PROPENSITY and model.method.balances)):
            blocks, free_terms = np.divmod(solution.free, len(terms))
            variances[blocks, free_terms] = solution.inverse.diagonal() * factors[free_terms] ** 2
            for block in range(len(coefficients)):
                direction = uncentre[free_terms] * (blocks == block)
                variances[block, 0] = direction @ solution.inverse @ direction
        listed = np.nonzero((solution.notes != "reference") & (solution.notes != "unused"))
        keys.append(np.column_stack(np.broadcast_arrays(group, model_id, *listed)).astype(np.int32))
        values.append(coefficients[listed])
        errors.append(np.sqrt(np.abs(variances[listed])))
        notes += solution.notes[listed].tolist()
    group, model_ids, block, term = np.concatenate(keys).T
    dropped = np.array([note != "" for note in notes], bool)
    labels = model.arms.labels[model.method.arms - model.method.blocks :]
    return {
        "group_id": group,
        "model_id": model_ids,
        "block": block,
        "term_id": term,
        "coefficient": np.where(dropped, np.nan, np.concatenate(values)),
        "std_error": np.where(dropped, np.nan, np.concatenate(errors)),
        "note": [NOTES[note] for note in notes],
        "model": ["censoring" if model_id == CENSORING else "propensity" for model_id in model_ids.tolist()],
        "arm": [None if m == CENSORING else labels[b] for m, b in zip(model_ids.tolist(), block.tolist(), strict=True)],
    }


def _inverses(model: Model, solutions: Mapping[Key, Solution]) -> dict[str, np.ndarray]:
    """One row for each entry of each inverse Hessian."""
    found = list(solutions.values())
    sizes = [len(solution.free) ** 2 for solution in found]
    none = np.empty(0, np.int32)
    free = [solution.free.astype(np.int32) for solution in found]
    row_block, row_term = np.divmod(
        np.concatenate([none, *(np.repeat(f, len(f)) for f in free)]), len(model.design.terms)
    )
    block, term = np.divmod(np.concatenate([none, *(np.tile(f, len(f)) for f in free)]), len(model.design.terms))
    group, model_id = np.repeat(np.array(list(solutions), np.int32).reshape(-1, 2), sizes, axis=0).T
    entry = np.concatenate([np.empty(0), *(solution.inverse.ravel() for solution in found)])
    names = ("group_id", "model_id", "row_block", "row_term", "block", "term", "entry")
    return dict(zip(names, (group, model_id, row_block, row_term, block, term, entry), strict=True))
