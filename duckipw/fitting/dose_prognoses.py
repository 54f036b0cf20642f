"""The bias check of a dose: a prognostic score for each outcome, and a test of the weights that needs no outcome."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from duckipw import limits
from duckipw.basis.curves import ByLevel, Curve, evaluate
from duckipw.basis.expansion import Expansion, expand
from duckipw.basis.prognosis import MAX_CURVES
from duckipw.basis.shapes import Shape
from duckipw.basis.stepwise import choose_curves, regressions
from duckipw.basis.study import Study, solve, spreads, standardised
from duckipw.basis.treatment import Scores
from duckipw.engines.base import Engine, Texts
from duckipw.fitting import studies
from duckipw.fitting.prognoses import curves_sql
from duckipw.fitting.rows import Reader, joined
from duckipw.fitting.stream import Stream
from duckipw.formula import Sql, text
from duckipw.spec.doses import dose_of
from duckipw.spec.model import Model


@dataclass(frozen=True)
class Found:
    curves: list[Curve]
    slopes: np.ndarray  # (outcomes, the intercept and the terms and then the curves)
    causes: list[Curve | None]  # for each outcome, the curve that adds most to the bias
    missed: Curve | None  # a curve that is still correlated with the dose, beyond chance


def save_prognoses(engine: Engine, model: Model) -> Model:
    """Saves dose_prognoses and dose_misfits, and returns the model with its curves."""
    stream = Stream(engine, model, None if model.all_scored else f"{model.read('score')} IS NOT NULL")
    dose, groups, places = dose_of(model), range(model.groups), studies.term_places(model.design)
    terms = {f"dose_{k}": text(term) for k, term in enumerate(dose.terms(Sql(dose.response)))}
    columns = {"score": model.read("score"), **terms, **studies.study_columns(model)}
    rows = stream.select(groups, studies.keep_rates(stream, stream.counted().counts), stream.has_weight, **columns)
    with threadpool_limits(1, "blas"):
        found = dict(engine.map_batches(rows, partial(_fit, stream.reader, list(terms)), model.groups > 1))

    def named(curve: Curve | None) -> str | None:
        """The term that mends it. No value is named, since it may be that of a single row."""
        ramps = curve.ramps if curve else ()
        names = list(dict.fromkeys(model.design.terms[places[ramp.column]].covariate for ramp in ramps))
        return f"{'spline' if len(names) == 1 else 'interact'}({', '.join(names[:2])})" if names else None

    ids, slots = np.array(list(found), np.int32), max((len(each.curves) for each in found.values()), default=0)
    missed = Texts([named(each.missed) for each in found.values()])
    engine.save_columns("dose_misfits", {"group_id": ids, "missed": missed})
    outcomes = [column.name.lower() for column in model.roles.outcomes]
    slopes, sizes = (
        np.zeros((len(found), len(outcomes), 1 + len(places) + slots)),
        np.zeros((model.groups, len(outcomes))),
    )
    for into, each in zip(slopes, found.values(), strict=True):
        into[:, : each.slopes.shape[1]] = each.slopes
    # A call tells by this sum that an outcome is still the same. See sql/dose/curves.sql.
    marked = f"{model.weight_sql} * (1 + abs({text(dose.scaled(Sql(dose.response)))}))"
    if summed := ", ".join(f"coalesce(fsum({marked} * abs({y})), 0)" for y in studies.outcome_values(model)):
        for group, *totals in engine.rows(
            f"SELECT {stream.group} + 0, {summed} FROM {stream.source(groups)} GROUP BY 1"
        ):
            sizes[group] = totals
    engine.save_columns(
        "dose_prognoses",
        {
            "group_id": ids.repeat(len(outcomes)),
            "fitted_outcome": Texts(outcomes * len(found)),
            "fitted_size": sizes[ids].ravel(),
            "cause": Texts([named(cause) for each in found.values() for cause in each.causes]),
            **{f"slope_{j}": slopes[:, :, j].ravel() for j in range(slopes.shape[2])},
        },
    )
    return replace(model, curves=curves_sql(engine, model, {g: each.curves for g, each in found.items()}, slots))


def _fit(reader: Reader, terms: list[str], batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Found]]:
    for rows in map(joined, reader.whole_groups(batches)):
        dose = np.array([rows.columns[name] for name in terms])
        if np.ptp(dose[0]):
            yield rows.group, _prognosis(studies.study_of(rows, reader.design), dose, 1 / rows.columns["score"])


def _prognosis(study: Study, dose: np.ndarray, w: np.ndarray) -> Found:
    """Each outcome is regressed on the dose's spline, the terms and a few curves. The score is the covariates' part."""
    study, origins, units = study.rescaled()
    dose = standardised(dose[np.ptp(dose, axis=1) > 0])
    # Curves, products and rules are sought as for two arms: the higher doses, and the lower.
    halves = replace(study, arm=(dose[0] > 0).astype(np.intp))
    shapes = [Shape.of(j, study.x[j]) for j in study.varying.tolist()]
    expansion = expand(halves, shapes, [Scores.logistic(halves, 1, study.linear)], lean=True)
    lines = np.vstack([study.linear, dose])
    expansion = _with_levels(expansion, study, lines)
    problems = list(regressions(study, lines, expansion.values))
    chosen = choose_curves(study, expansion, problems, MAX_CURVES)
    correlations, errors = _imbalance(study, dose, expansion.values, w * study.relative_weight)
    errors *= [curve.by_level is None for curve in expansion.curves]  # those were made to fit these rows

    varying, count = len(study.varying), len(study.outcomes)
    slopes, causes = np.zeros((count, 1 + len(study.x) + len(chosen))), list[Curve | None]([None] * count)
    for problem in problems:
        terms = problem.terms(chosen)
        found = solve(terms @ terms.T, terms @ problem.responses.T).T
        of_terms = found[:, 1 : 1 + varying] / study.x[study.varying].std(axis=1)
        of_curves = found[:, len(lines) :] / expansion.spreads[chosen]
        first = found[:, 0] - of_terms @ study.x[study.varying].mean(axis=1) - of_curves @ expansion.centres[chosen]
        places = [0, *(1 + study.varying), *range(1 + len(study.x), slopes.shape[1])]
        slopes[np.c_[problem.outcomes], places] = np.c_[first, of_terms, of_curves]
        for outcome, sizes in zip(problem.outcomes, abs(found[:, len(lines) :]), strict=True):
            causes[outcome] = expansion.curves[chosen[(sizes * correlations[chosen]).argmax()]] if chosen else None
    slopes *= units
    slopes[:, :1] += origins
    p_value = math.erfc(errors.max(initial=0) / math.sqrt(2)) * len(errors) * len(dose)
    missed = expansion.curves[errors.argmax()] if len(errors) and p_value < limits.MISFIT_P_VALUE else None
    return Found([expansion.curves[j] for j in chosen], slopes, causes, missed)


def _with_levels(expansion: Expansion, study: Study, lines: np.ndarray) -> Expansion:
    """The levels of a large category are no terms of a study. Each outcome's means by level stand for them."""
    curves = []
    for outcome in study.outcomes[:MAX_CURVES] if len(study.codes) else ():
        seen = ~np.isnan(outcome)
        known = lines[:, seen]
        left = outcome[seen] - solve(known @ known.T, known @ outcome[seen]) @ known
        for category, code in enumerate(study.codes[:, seen]):
            means = np.bincount(code, left, study.terms) / (np.bincount(code, minlength=study.terms) + 1)
            curves += [Curve("product", (), ByLevel(category, tuple(means.tolist())))] * bool(means.any())
    values = evaluate(curves, study.x, study.codes)
    centres = values.mean(axis=1)
    scales = spreads(values - centres[:, None])
    return replace(
        expansion,
        curves=expansion.curves + curves,
        values=np.vstack([expansion.values, (values - centres[:, None]) / scales[:, None]]),
        centres=np.append(expansion.centres, centres),
        spreads=np.append(expansion.spreads, scales),
        errors=np.append(expansion.errors, np.zeros(len(curves))),
    )


def _imbalance(study: Study, dose: np.ndarray, curves: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each curve's largest weighted covariance with a term of the dose, plainly and in standard errors.

    The part of a curve that is a straight line is left out, since the correlations show that.
    """
    weighted = study.linear * w
    bent = curves - solve(weighted @ study.linear.T, weighted @ curves.T).T @ study.linear
    centred = (dose - (dose @ w / w.sum())[:, None]) * w
    sums = np.abs(bent @ centred.T)
    if study.cluster is None:
        variances = np.square(bent, out=bent) @ centred.T**2
    else:
        variances = np.array([(study.by_unit(bent * term) ** 2).sum(axis=1) for term in centred]).T.reshape(sums.shape)
    return sums.max(axis=1) / w.sum(), (sums / np.sqrt(variances + 1e-6 * (w @ w))).max(axis=1)
