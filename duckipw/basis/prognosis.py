"""What the bias check needs of one group: a prognostic score (Hansen 2008) for each arm and outcome.

The score is a regression of the outcome on the terms and on a few curves. Whatever imbalance the weights leave in
it is bias. For an outcome that the fit has not seen there is a test of the propensity model instead.
"""

from dataclasses import dataclass

import numpy as np

from duckipw.basis.curves import Curve, Ramp
from duckipw.basis.expansion import expand, joint_p_value
from duckipw.basis.shapes import Shape
from duckipw.basis.stepwise import RIDGE_UNITS, choose_curves, regressions
from duckipw.basis.study import Study, solve
from duckipw.basis.treatment import Scores, cliff

MAX_CURVES = 16  # each costs a scan as much as a covariate does
MAX_CURVES_OF_MANY_OUTCOMES = 40


@dataclass(frozen=True)
class Prognosis:
    curves: list[Curve]
    slopes: np.ndarray  # (outcomes, arms, terms and then curves), on their own scales
    noise: np.ndarray  # (outcomes, arms, 2): the residuals' spread in all rows, and in those that weigh most
    missed: Curve | None  # the curve that the propensity model misses most
    p_value: float  # of its score test, times the number of curves tested


def prognosis(study: Study, p: np.ndarray) -> Prognosis:
    """`p` holds each arm's probability in the whole group. The curves read those as further columns, after x."""
    study, _, units = study.rescaled()
    inverse = 1 / np.maximum(p[study.arm, np.arange(len(study))], 1e-30)
    fitted, p = (
        p,
        p * (np.bincount(study.arm) / np.bincount(study.arm, study.weight))[:, None],
    )  # as they are in the sample
    p /= p.sum(axis=0)
    arms, linear = len(study.in_arm), len(study.linear)
    shapes = [Shape.of(j, study.x[j]) for j in study.varying.tolist()]
    # With two arms, each test says what the other does.
    scores = [Scores(study, arm, study.linear, p[arm]) for arm in range(arms == 2, arms)]
    expansion = expand(study, shapes, scores, lean=True)
    problems = list(regressions(study, study.linear, expansion.values))
    most = min(MAX_CURVES + 4 * (len(study.outcomes) - 1), MAX_CURVES_OF_MANY_OUTCOMES)
    chosen = choose_curves(study, expansion, problems, most)

    places = [*study.varying, *range(len(study.x), len(study.x) + len(chosen))]
    scales = np.append([study.x[j].std() for j in study.varying], expansion.spreads[chosen])
    # These rules have no slope. They are there for the check that an arm has rows which meet each rule.
    # A rule in the covariates that leaves an arm out says the same more plainly.
    meets = expansion.values[[j for j in chosen if expansion.curves[j].kind == "rule"]] > 0
    unexplained = [arm for arm in range(arms) if meets[:, study.in_arm[arm]].any(axis=1).all()]
    ends = {len(study.x) + arm: cliff(study, arm, fitted[arm], p[arm]) for arm in unexplained}
    kept = [expansion.curves[j] for j in chosen]
    kept += [Curve("rule", (Ramp.between(column, *end),)) for column, end in ends.items() if end]
    slopes = np.zeros((len(study.outcomes), arms, len(study.x) + len(kept)))
    residuals = np.zeros(study.outcomes.shape)
    for problem in problems:
        terms = problem.terms(chosen)
        gram = terms @ terms.T
        # The ridge is on the part of a curve that is not a straight line.
        bent = gram.diagonal() - (gram[:linear] * solve(gram[:linear, :linear], gram[:linear])).sum(axis=0)
        ridge = RIDGE_UNITS * study.rows_per_unit * (bent / gram[0, 0] + 0.01) * (np.arange(len(terms)) >= linear)
        ridge[1:] += len(terms) ** 2 / (2 * len(problem.rows))  # felt only where rows are few for the terms
        coefficients, hat = np.split(
            solve(gram + np.diag(ridge), np.hstack([terms @ problem.responses.T, gram])).T, [len(problem.outcomes)]
        )
        inflation = np.sqrt(len(problem.rows) / max(len(problem.rows) - hat.trace(), 1))
        slopes[np.c_[problem.outcomes], problem.arm, places] = coefficients[:, 1:] / scales
        residuals[np.c_[problem.outcomes], problem.rows] = (
            (problem.responses - coefficients @ terms) * inflation / terms[0]
        )

    noise = np.zeros((len(study.outcomes), arms, 2))
    for arm, k in np.ndindex(arms, 2) if len(study.outcomes) else ():
        w = study.relative_weight * study.in_arm[arm] * inverse**k
        squares = np.maximum(~np.isnan(study.outcomes) @ w**2, 1e-300)
        noise[:, arm, k] = np.sqrt((study.by_unit(residuals * w) ** 2).sum(axis=1) / squares)
    errors, curves = expansion.errors, expansion.curves
    missed, p_value = curves[errors.argmax()] if curves else None, expansion.p_value
    if curves and not len(study.outcomes):  # then the tests of the scores are all there is
        p_value = min(p_value, joint_p_value(study, shapes, scores))
    return Prognosis(kept, slopes * units[..., None], noise * units[..., None], missed, p_value)
