"""The terms that a model of straight lines may have missed: curves, products and targeting rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from duckipw.basis import screens
from duckipw.basis.curves import Curve, evaluate
from duckipw.basis.rules import find_rules
from duckipw.basis.shapes import Shape
from duckipw.basis.study import Study, solve, spreads, standardised
from duckipw.basis.treatment import Scores

SCREENED_COLUMNS = 60
CURVED_COLUMNS = 16
PAIRS = 45
TRIPLED_COLUMNS = 5
TRIPLES_FROM_ROWS = 1_000
STEPPED_COLUMNS = 4
SQUARED_COLUMNS = 3
BENT_FROM_ROWS = 500
RULE_COLUMNS = 8
RULES_FROM_P_VALUE = 0.1  # a rule shows in the curves and products around it, so without such a sign none is sought
SCREENED_OUTCOMES = 8
# A lean expansion has the most promising curves and products, and of the others those with so many standard errors.
LEAN_COLUMNS, LEAN_PAIRS, LEAN_ERRORS = 4, 10, 2.5


@dataclass(frozen=True)
class Expansion:
    curves: list[Curve]
    values: np.ndarray  # (curves, rows), standardised
    centres: np.ndarray
    spreads: np.ndarray
    errors: np.ndarray  # each curve's score test against the treatment, in standard errors
    p_value: float  # of the largest, times the number of curves considered


def expand(study: Study, shapes: Sequence[Shape], arms: Sequence[Scores], lean: bool) -> Expansion:
    """`arms` holds the scores of each arm; of two arms, only the treated."""
    factors = [shape.factor() for shape in shapes]
    centred = np.array([factor.at(study.x) for factor in factors]).reshape(-1, len(study))
    centred /= spreads(centred)[:, None]
    # A confounder must matter to both the outcome and the treatment, if only in a product.
    treatments, outcomes = np.array([scores.residual for scores in arms]), _within_arms(study)
    alone = _strength(centred, outcomes), _strength(centred, study.in_arm[1:] - study.in_arm[1:].mean(1)[:, None])
    outcomes -= solve(study.linear @ study.linear.T, study.linear @ outcomes.T).T @ study.linear
    paired = _pair_strength(centred, outcomes[:SCREENED_OUTCOMES]), _pair_strength(centred, treatments)
    del centred  # its memory serves the curves
    ranked = np.argsort(-(alone[0] + alone[1] + (paired[0] + paired[1]).max(axis=1, initial=0)), kind="stable")

    curved = [shapes[j] for j in ranked if not shapes[j].is_flag]
    curves, passed_over = _curves(study, curved, treatments, outcomes[:SCREENED_OUTCOMES], lean)
    first, second = np.triu_indices(len(shapes), 1)
    promise = (paired[0] + paired[1] + np.sqrt(np.minimum.outer(alone[0], alone[0])))[first, second]
    products: list[tuple[int, ...]] = [(first[k], second[k]) for k in np.argsort(-promise, kind="stable")[:PAIRS]]
    if lean:
        faint = [pair for pair in products[LEAN_PAIRS:] if max(paired[0][pair], paired[1][pair]) < LEAN_ERRORS]
        products, passed_over = [pair for pair in products if pair not in faint], passed_over + len(faint)
    if len(study) >= TRIPLES_FROM_ROWS:
        products += combinations(sorted(ranked[:TRIPLED_COLUMNS]), 3)
    if len(study) >= BENT_FROM_ROWS:
        products += [(j, j, k) for j, k in permutations(ranked[:SQUARED_COLUMNS], 2) if not shapes[j].is_flag]
    curves += [Curve("product", tuple(factors[j] for j in product)) for product in products]
    if len(study) >= BENT_FROM_ROWS:
        steps = [(shapes[j].step(), k) for j, k in permutations(ranked[:STEPPED_COLUMNS], 2)]
        curves += [Curve("product", (step, factors[k])) for step, k in steps if step]
    values = evaluate(curves, study.x)
    tests = np.array([scores.test(values) for scores in arms])
    errors = tests.max(axis=0)

    # Where the treatment is given to whole clusters, a tree would learn the clusters; the test allows for them.
    rules: dict[Curve, float] = {}
    if _p_value(errors, passed_over) < RULES_FROM_P_VALUE:
        telling = np.argsort(-(alone[1] + paired[1].max(axis=1)), kind="stable")
        columns = [ramp.column for ramp in curves[errors.argmax()].ramps] + [shapes[j].column for j in telling]
        rules = find_rules(arms[tests.max(axis=1).argmax()], list(dict.fromkeys(columns))[:RULE_COLUMNS])
    more, partners = rules, [factors[j] for j in ranked[:CURVED_COLUMNS]]
    for treatment in treatments:
        more |= screens.level_products(study, partners, treatment, outcomes[:SCREENED_OUTCOMES])
    if more:
        curves, errors = curves + list(more), np.append(errors, list(more.values()))
        values = np.vstack([values, evaluate(list(more), study.x, study.codes)])
    centres = values.mean(axis=1)
    values -= centres[:, None]
    scales = spreads(values)
    values /= scales[:, None]
    return Expansion(curves, values, centres, scales, errors, _p_value(errors, passed_over))


def joint_p_value(study: Study, shapes: Sequence[Shape], arms: Sequence[Scores]) -> float:
    """Of many slight misfits together. The covariates are picked by their lines, since misfit would bias the test."""
    strength = _strength(standardised(study.x[[shape.column for shape in shapes]]), standardised(1.0 * study.in_arm))
    best = [shapes[j] for j in np.argsort(-strength, kind="stable")[:TRIPLED_COLUMNS]]
    curves = [curve for shape in best for curve in shape.curves()]
    curves += [Curve("product", (a.step() or a.factor(), b.factor())) for a, b in permutations(best, 2)]
    if not curves:
        return 1.0
    values = standardised(evaluate(curves, study.x))
    return math.erfc(max(scores.joint_test(values) for scores in arms) / math.sqrt(2)) / 2 * len(arms)


def _curves(
    study: Study, shapes: Sequence[Shape], treatments: np.ndarray, outcomes: np.ndarray, lean: bool
) -> tuple[list[Curve], int]:
    """In one covariate each, and how many more were passed over. The most promising shapes come first."""
    residuals = np.vstack([treatments, outcomes])
    residuals /= spreads(residuals)[:, None]
    curves, passed_over, room = [shape.line() for shape in shapes if shape.has_outliers], 0, CURVED_COLUMNS
    for place, shape in enumerate(shapes[:SCREENED_COLUMNS]):
        found = screens.waves(shape, study.x, residuals)
        has_tail = shape.is_skewed or shape.has_outliers  # which ranks do not show
        is_sure = place < (LEAN_COLUMNS if lean else CURVED_COLUMNS) or (has_tail and place < CURVED_COLUMNS)
        if is_sure or found[:, : screens.SLOW_WAVES + 1].max() > (LEAN_ERRORS if room > 0 else screens.SURE):
            curves, room = curves + shape.curves() + shape.extremes(), room - 1
        else:
            passed_over += len(shape.curves())
        quick = np.split(found[:, screens.SLOW_WAVES :] / np.sqrt(study.rows_per_unit), [len(treatments)])
        if (
            len(study) >= BENT_FROM_ROWS
            and screens.may_confound(*(side.max(axis=0, initial=0) for side in quick)).any()
        ):
            curves += shape.bumps()
    return curves, passed_over


def _p_value(errors: np.ndarray, passed_over: int) -> float:
    return math.erfc(errors.max(initial=0) / math.sqrt(2)) * max(len(errors) + passed_over, 1)


def _within_arms(study: Study) -> np.ndarray:
    """The outcomes less their arm's mean, and 0 where they are missing."""
    seen = ~np.isnan(study.outcomes)
    values = np.where(seen, study.outcomes, 0)
    means = (values @ study.in_arm.T) / np.maximum(1.0 * seen @ study.in_arm.T, 1)
    return (values - means[:, study.arm]) * seen


def _strength(columns: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Each column's largest correlation with a response, in standard errors."""
    return np.abs(columns @ responses.T / spreads(responses)).max(axis=1, initial=0) / np.sqrt(columns.shape[1])


def _pair_strength(columns: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """The same for the product of every two columns."""
    found = np.zeros((len(columns), len(columns)))
    for response, spread in zip(responses, spreads(responses), strict=True):
        found = np.maximum(found, np.abs((columns * response) @ columns.T) / spread)
    return found / np.sqrt(columns.shape[1])
