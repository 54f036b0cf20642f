"""The numerics behind the bias check and method='auto', against brute force and known truths."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from duckipw.basis.curves import evaluate
from duckipw.basis.entropy import Balancer
from duckipw.basis.matrix import Matrix
from duckipw.basis.prognosis import prognosis
from duckipw.basis.ridge import ridge
from duckipw.basis.rules import find_rules
from duckipw.basis.shapes import Shape
from duckipw.basis.study import Study
from duckipw.basis.treatment import Scores
from duckipw.basis.words import Words
from duckipw.spec.design import Term


def coded(rng, rows=60):
    """A matrix with a category held as codes, and the same in full."""
    dense, codes = np.vstack([np.ones(rows), rng.normal(size=(3, rows))]), rng.integers(4, 9, (1, rows))
    return Matrix(dense, codes, 9), np.vstack([dense, codes == np.arange(4, 9)[:, None]])


def study_of(x, z, *outcomes):
    return Study(np.array(x, float), z.astype(int), np.reshape(outcomes, (-1, len(z))), np.ones(len(z)))


@pytest.mark.parametrize("clusters", [0, 6])
def test_ridge_residuals_are_those_of_a_fit_without_the_unit(clusters):
    rng = np.random.default_rng(1)
    terms, full = coded(rng)
    y, weight = full[1] + rng.normal(size=60), rng.uniform(0.5, 2, 60)
    unit, fixed, shrunk = np.arange(60) % (clusters or 60), 0.5 * (np.arange(9) > 3), 1.0 * (np.arange(9) > 1)
    found = ridge(
        terms, y, weight, [np.flatnonzero(unit == k) for k in range(clusters)], fixed, shrunk, np.array([3.0])
    )
    for left_out in np.unique(unit):
        weighted = full * weight * (unit != left_out)
        beta = np.linalg.solve(weighted @ full.T + np.diag(fixed + 3 * shrunk), weighted @ y)
        assert found.residuals[unit == left_out] == pytest.approx((y - beta @ full)[unit == left_out], abs=1e-4)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 59), st.floats(1e-6, 10))
def test_entropy_weights_miss_the_target_by_the_penalty_times_the_coefficient(seed, cut, tolerance):
    rng = np.random.default_rng(seed)
    terms, full = coded(rng)
    weight, target = rng.uniform(0.5, 2, 60), full @ rng.exponential(size=60)
    balancer = Balancer(tolerance * (np.arange(9) > 0), np.zeros(9), 1e-14)
    while balancer.running:
        balancer.add(terms[:cut], weight[:cut])
        balancer.add(terms[cut:], weight[cut:])
        balancer.advance(target)
    missed = (target - full @ (weight * np.exp(balancer.coefficients @ full))) / target[0]
    assert missed == pytest.approx(balancer.penalty * balancer.coefficients, abs=1e-8)


def test_the_score_test_is_raos():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(2, 5000))
    z = rng.random(5000) < expit(x[0] + 0.15 * x[0] * x[1])
    study, extra = study_of(x, z), x[:1] * x[1:]
    fitted = sm.GLM(1.0 * z, study.linear.T, sm.families.Binomial()).fit()
    expected = np.sqrt(fitted.score_test(exog_extra=extra.T)[0])
    assert Scores.logistic(study, 1, study.linear).test(extra) == pytest.approx(expected, rel=0.03)


def test_a_targeting_rule_is_found_and_put_in_words():
    rng = np.random.default_rng(3)
    x = np.array([rng.integers(0, 90, 6000), rng.poisson(3, 6000), rng.normal(size=6000)], float)
    z = rng.random(6000) < np.where((x[0] < 30) & (x[1] >= 4), 0.8, 0.15)
    study = study_of(x - [[40], [3], [0]], z)
    (rule,) = find_rules(Scores.logistic(study, 1, study.linear), [0, 1, 2])
    words = Words([Term("recency", centre=40), Term("frequency", centre=3), Term("age")])
    assert words.cause(rule) == "the rule recency < 30 and frequency >= 4"


@pytest.mark.parametrize("code", [-999, 99_999_999])
@pytest.mark.parametrize("rows", [1, 30, 700])
def test_a_placeholder_is_set_apart(code, rows):
    values = np.append(np.random.default_rng(4).normal(45, 10, 1000), [code] * rows)
    shape = Shape.of(0, values)
    assert shape.has_outliers
    assert evaluate(shape.extremes(), values[None]).tolist() == [(values == code).tolist()]


def test_a_product_without_main_effects_is_found_among_many_covariates():
    rng = np.random.default_rng(5)
    x = rng.integers(0, 2, (40, 3000))
    z = rng.random(3000) < 0.3 + 0.4 * (x[17] ^ x[33])
    study = study_of(x, z, 2 * (x[17] ^ x[33]) + x[:12].sum(axis=0) + rng.normal(size=3000))
    found = prognosis(study, np.full((2, 3000), 0.5))
    score = found.slopes[0, 0] @ np.vstack([x, evaluate(found.curves, study.x)])
    assert np.std(score - 2 * (x[17] ^ x[33]) - x[:12].sum(axis=0)) < 0.25
    assert found.noise == pytest.approx(np.ones((1, 2, 2)), abs=0.1)
