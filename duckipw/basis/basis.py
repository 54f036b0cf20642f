"""The terms of method='auto' for one group, and how firmly each is held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from duckipw.basis.curves import Curve, each_curve, evaluate
from duckipw.basis.expansion import expand
from duckipw.basis.matrix import Matrix
from duckipw.basis.shapes import Logarithm, Shape
from duckipw.basis.stepwise import choose_curves, regressions
from duckipw.basis.study import Study, solve, spreads
from duckipw.basis.treatment import Scores

MAX_PROVEN = 16


@dataclass(frozen=True)
class Basis:
    """Its terms are the intercept, the curves (straight lines among them) and the levels of large categories.

    Every curve is bounded, so a value beyond the sample's range cannot take a weight with it.
    """

    logarithms: list[Logarithm]  # the curves read them as further columns, after the covariates
    curves: list[Curve]
    centres: np.ndarray  # of the curves
    scales: np.ndarray
    levels: np.ndarray  # their codes, sorted
    # The rest have one entry for each term.
    exact: np.ndarray  # whether it is balanced exactly, and not within a tolerance
    proven: np.ndarray  # whether it has proved to matter to an outcome
    bent: np.ndarray  # the share of its variance that the exact terms leave unexplained; 0 for those
    is_level: np.ndarray  # or a flag; it may be rare
    spans: np.ndarray  # from its lowest value to its highest

    def matrix(self, x: np.ndarray, codes: np.ndarray) -> Matrix:
        dense = np.empty((1 + len(self.curves), x.shape[1]))
        dense[0] = 1
        found = each_curve(self.curves, _with_logarithms(x, self.logarithms), codes)
        for into, values, centre, scale in zip(dense[1:], found, self.centres, self.scales, strict=True):
            np.subtract(values, centre, out=into)  # while the curve is still in the cache
            into *= 1 / scale
        # A row without a sampling weight may have a level that no other has. It counts for nothing.
        places = self.levels.searchsorted(codes).clip(max=len(self.levels) - 1)
        return Matrix(dense, len(dense) + places, len(self.exact))


def choose_basis(study: Study, levels: np.ndarray) -> Basis:
    shapes = [Shape.of(j, study.x[j]) for j in study.varying.tolist()]
    skewed = [shape for shape in shapes if shape.is_skewed]
    logarithms = [shape.logarithm() for shape in skewed]
    x = _with_logarithms(study.x, logarithms)
    logged = {shape.column: Shape.of(j, x[j]) for j, shape in enumerate(skewed, len(study.x))}
    shapes = [logged.get(shape.column, shape) for shape in shapes]

    # Outliers get terms of their own, so that they cannot tilt the line through the rest.
    lines = [shape.line() for shape in shapes]
    apart = [curve for shape in shapes if shape.has_outliers for curve in shape.extremes()]
    # Balancing a long tail exactly would put the weight on a few rows, so that is left to the outcome model.
    tails = [shape.line() for shape in skewed]
    plain = lines + apart + tails
    study = replace(study, x=np.vstack([x, evaluate(plain, x)]), first_linear=len(x))
    scores = [Scores.logistic(study, arm, study.linear) for arm in range(1, len(study.in_arm))]
    expansion = expand(study, shapes, scores, lean=False)
    problems = list(regressions(study, study.linear, expansion.values))
    proven = {*plain, *(expansion.curves[j] for j in choose_curves(study, expansion, problems, MAX_PROVEN))}
    curves = list(dict.fromkeys(plain + expansion.curves))
    exact = {*lines, *apart, *(curve for curve in curves if curve.kind == "rule")}
    flags = {*apart, *(shape.line() for shape in shapes if shape.is_flag)}

    values = evaluate(curves, x, study.codes)
    centres = values.mean(axis=1)
    values -= centres[:, None]
    scales = spreads(values)
    values /= scales[:, None]
    held = np.vstack([np.ones(len(study)), values[[curve in exact for curve in curves]]])
    shared = held @ values.T
    bent = np.maximum(1 - (shared * solve(held @ held.T, shared)).sum(axis=0) / len(study), 1e-6)

    def listed(intercept: float, of_curves: Sequence[float] | np.ndarray, level: float) -> np.ndarray:
        return np.array([intercept, *of_curves, *[level] * len(levels)])

    is_exact = listed(True, [curve in exact for curve in curves], True)
    return Basis(
        logarithms,
        curves,
        centres,
        scales,
        levels,
        exact=is_exact,
        proven=listed(True, [curve in proven for curve in curves], True),
        bent=listed(0, bent, 0) * ~is_exact,
        is_level=listed(False, [curve in flags for curve in curves], True),
        spans=listed(0, np.ptp(values, axis=1), 1),
    )


def _with_logarithms(x: np.ndarray, logarithms: Sequence[Logarithm]) -> np.ndarray:
    return np.vstack([x, *(logarithm.at(x) for logarithm in logarithms)])
