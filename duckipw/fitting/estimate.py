"""Fit a bound model: judge each group, solve, trim and solve again, and write the scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from duckipw import limits
from duckipw.engines.base import Engine, Progress
from duckipw.errors import FitError
from duckipw.fitting.auto import fit_auto
from duckipw.fitting.passes import solve_groups
from duckipw.fitting.scores import normalised, probability_values, write_solutions, write_values
from duckipw.fitting.stream import Stream
from duckipw.fitting.tasks import Key, Task, tasks_of
from duckipw.formula import Sql
from duckipw.quoting import literal
from duckipw.solver.problem import Failure, Solution
from duckipw.spec.model import PROPENSITY, Model
from duckipw.spec.request import Kept
from duckipw.status import REASONS, worded


@dataclass
class Estimates:
    solutions: dict[Key, Solution] = field(default_factory=dict)
    failures: dict[int, tuple[str, str]] = field(default_factory=dict)  # by group: reason code, message


def estimate(engine: Engine, model: Model, groups: Sequence[int], progress: Progress) -> Estimates:
    """Fit these groups and write their rows' columns. Other groups' rows are left alone."""
    request, tasks, found = model.request, tasks_of(model), Estimates()
    stream = Stream(engine, model, outside=bool(request.in_trial))
    # An estimator object is not stored, so a refit keeps what the learned models predicted.
    learns_scores = request.learned and not isinstance(request.method, Kept)
    learns_outcomes = request.outcome_model is not None and not (
        request.parametric_outcomes or request.keeps_predictions
    )
    if learns_scores:
        write_values(stream, dict.fromkeys(model.propensity.stems), groups)  # learners write only the rows they predict
    if learns_outcomes:
        write_values(stream, dict.fromkeys(nuisance.stems[0] for nuisance in model.outcome_models), groups)
    if request.keeps_predictions:
        _fail(found, "fold_without_arm", _unscored_groups(stream, groups))
    if request.trim and not isinstance(request.method, Kept):
        _fit(stream, {k: task for k, task in tasks.items() if k == PROPENSITY}, groups, found, progress)
        write_values(Stream(engine, model, _within_trim(model)), {"score": Sql(model.read("score"))}, groups)
    if request.trim:
        # The refit overwrites the scores that chose its rows, so from here a score's presence chooses them.
        stream = Stream(engine, model, f"{model.read('score')} IS NOT NULL")
    counts = _fit(stream, tasks, groups, found, progress)
    if learns_outcomes and not request.auto:
        _learn(stream, counts, groups, False, found, progress)
    if found.failures:
        write_values(stream, dict.fromkeys(model.owned_stems), list(found.failures))
    found.solutions = {key: solution for key, solution in found.solutions.items() if key[0] not in found.failures}
    return found


def _unscored_groups(stream: Stream, groups: Sequence[int]) -> list[int]:
    scored = f"{stream.model.read('score')} IS NOT NULL"
    found = stream.engine.rows(f"SELECT DISTINCT {stream.group} + 0 FROM {stream.source(groups, scored)}")
    return sorted(set(groups) - {group for (group,) in found})


def _fail(found: Estimates, code: str, groups: Sequence[int]) -> None:
    found.failures |= dict.fromkeys(groups, _failure(code))


def _failure(code: str, wording: str = "", **figures: object) -> tuple[str, str]:
    return code, REASONS[worded(code, wording)].explained(**figures)


def _within_trim(model: Model) -> str:
    """Judged on every arm's probability, so that a row's own arm plays no part in whether it stays."""
    low, high = map(literal, model.request.trim or ())
    if model.propensity.score_says_all:
        return f"{model.read('score')} BETWEEN {low} AND {high}"
    shares = normalised(model, [Sql(model.read(f"arm_{arm}")) for arm in range(model.method.arms)])
    return " AND ".join(f"{share} BETWEEN {low} AND {high}" for share in (shares[1:] if len(shares) == 2 else shares))


def _fit(
    stream: Stream, tasks: dict[int, Task], groups: Sequence[int], found: Estimates, progress: Progress
) -> np.ndarray:
    model, counted = stream.model, stream.counted()
    counts = counted.counts
    for group in groups:
        rows = counted.represented[group]
        if group not in found.failures and (
            cause := _too_few(model, rows, bool(tasks) or model.request.auto, stream.is_trimmed)
        ):
            found.failures[group] = cause
    if model.request.auto:
        fit_auto(stream, counts, [group for group in groups if group not in found.failures], progress)
    elif model.request.learned and not isinstance(model.request.method, Kept):
        _learn(stream, counts, groups, True, found, progress)
    elif model.roles.score and "score" in model.owned_stems:
        score = Sql(model.roles.score.as_number)
        supplied = Stream(stream.engine, model) if model.request.in_trial else stream
        write_values(supplied, probability_values(model, [1 - score, score]), groups)

    with threadpool_limits(1, "blas"):  # its threads would fight the engine's
        results = solve_groups(stream, tasks, [g for g in groups if g not in found.failures], counted, progress)
    for (group, model_id), result in results.items():
        if isinstance(result, Failure):
            found.failures[group] = _explain(model, model_id, result)
            if not model.roles.by:
                raise FitError(found.failures[group][1])
        elif result.is_perfect and model.roles.by and model_id == PROPENSITY and not model.request.balancing:
            found.failures[group] = _explain_separation(model, result)  # or it would spoil the total across groups
        else:
            found.solutions[group, model_id] = result
    if tasks:
        progress("Writing scores", 0, 0)
        write_solutions(stream, tasks, found.solutions, groups)
    return counts


def _learn(
    stream: Stream, counts: np.ndarray, groups: Sequence[int], scores: bool, found: Estimates, progress: Progress
) -> None:
    from duckipw.fitting.learners import learn

    if fittable := [group for group in groups if group not in found.failures]:
        _fail(found, "fold_without_arm", learn(stream, counts, fittable, scores, progress))


def _too_few(model: Model, counts: np.ndarray, has_coefficients: bool, trimmed: bool) -> tuple[str, str] | None:
    when = " after trimming" if trimmed else ""
    if model.request.in_trial:
        counts, outside, when = counts[:-1], counts[-1], " in the trial"
        if outside < limits.MIN_ARM_ROWS:
            return _failure("few_outside", n_outside=outside)
    if counts.min() < limits.MIN_ARM_ROWS and not _keeps_a_contrast(model, counts):
        return _failure("small_arm", arm=model.arms.labels[counts.argmin()], rows=counts.min(), when=when)
    covariates = len(model.design.numeric) + len(model.design.categories)
    if has_coefficients and counts.sum() < limits.MIN_ROWS_PER_COEFFICIENT * (covariates + 1):
        return _failure("many_covariates", rows=counts.sum(), covariates=covariates, when=when)
    return None


def _keeps_a_contrast(model: Model, counts: np.ndarray) -> bool:
    """Whether a group that is short of some arms can still compare the others with its controls."""
    request, is_small = model.request, counts < limits.MIN_ARM_ROWS
    if request.trim or (request.balancing and counts[is_small].any()):  # all would be trimmed, or none balanced
        return False
    return bool(model.roles.by) and request.parametric and not (request.in_trial or is_small[0] or is_small[1:].all())


def _explain_separation(model: Model, solution: Solution) -> tuple[str, str]:
    terms = model.design.terms
    sizes = np.abs(solution.coefficients).max(axis=0) * [term.spread for term in terms]
    return _failure("separated", covariate=terms[1 + int(sizes[1:].argmax())].covariate)


def _explain(model: Model, model_id: int, failure: Failure) -> tuple[str, str]:
    nuisance, term = model.nuisances[model_id], model.design.terms[failure.term].name
    return _failure(
        "balance_impossible" if nuisance.method.balances else "no_convergence",
        "_in_trial" * bool(model.request.in_trial),
        model=nuisance.name,
        term=term,
    )
