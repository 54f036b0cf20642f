"""Quick looks at the residuals, which say where it is worth building terms."""

from collections.abc import Sequence

import numpy as np

from duckipw.basis.curves import ByLevel, Curve, Ramp
from duckipw.basis.shapes import Shape
from duckipw.basis.study import Study
from duckipw.basis.treatment import as_normal

BINS = 40
WAVES = 16  # cosines of a covariate's rank, as in Neyman's smooth test
SLOW_WAVES = 3  # a spline with a few knots can follow these
SURE, SLIGHT = 4.0, 2.5  # in standard errors
LEVEL_ROWS = 10  # a level's slope is shrunk as if by this many rows without one
PRODUCTS_OF_A_CATEGORY = 4


def waves(shape: Shape, x: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """(residuals, WAVES): how far each standardised residual follows each wave, in standard errors."""
    rows = len(shape.values)
    # Ties stay together. np.unique would import numpy.ma.
    starts = np.array(sorted(set(shape.values.searchsorted(shape.values[np.arange(BINS) * rows // BINS]))))
    ranks = (starts + np.append(starts[1:], rows)) / (2 * rows)
    sums = np.add.reduceat(residuals.take(x[shape.column].argsort(), axis=1), starts, axis=1)
    return np.abs(sums @ np.cos(np.pi * np.outer(ranks, np.arange(1, WAVES + 1)))) * np.sqrt(2 / rows)


def may_confound(treatment: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """From the evidence, in standard errors, that a term foretells each."""
    return (treatment > SURE) | ((treatment > SLIGHT) & (outcome > SURE))


def level_products(
    study: Study, factors: Sequence[Ramp], treatment: np.ndarray, outcomes: np.ndarray
) -> dict[Curve, float]:
    """For a category with many levels, products with a slope for each level; and the evidence for each.

    The slopes are those of the treatment's residuals, which is the direction in which the arms differ. So one term
    stands for the whole interaction.
    """
    found: dict[Curve, float] = {}
    for category, code in enumerate(study.codes):
        counts, tried = np.bincount(code, minlength=study.terms), []
        for ramps in [(), *((factor,) for factor in factors)]:
            values = ramps[0].at(study.x) if ramps else np.ones(len(study))
            evidence = _differences(code, treatment * values, study)
            of_outcome = max((_differences(code, outcome * values, study) for outcome in outcomes), default=0)
            if may_confound(np.array(evidence), np.array(of_outcome)):
                slopes = np.bincount(code, treatment * values, study.terms) / (counts + LEVEL_ROWS)
                by_level = ByLevel(category, tuple((slopes / np.abs(slopes).max()).tolist()))
                tried.append((evidence, Curve("product", ramps, by_level)))
        found |= {curve: evidence for evidence, curve in sorted(tried, reverse=True)[:PRODUCTS_OF_A_CATEGORY]}
    return found


def _differences(code: np.ndarray, values: np.ndarray, study: Study) -> float:
    """The chi-squared test that every level's values sum to 0, as a normal deviate."""
    sums, squares = np.bincount(code, values), np.bincount(code, values * values)
    seen = squares > 0
    ratios = sums[seen] ** 2 / squares[seen]
    return as_normal(ratios.mean() / study.rows_per_unit, len(ratios)) if len(ratios) else 0.0
