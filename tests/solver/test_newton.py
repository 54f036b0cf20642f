"""The solver alone, on arrays, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from duckipw.methods import Linear, method_for
from duckipw.solver.kernel import Sample
from duckipw.solver.newton import solve, warm_start
from duckipw.solver.problem import Failure, Note, Problem
from duckipw.spec.design import Category, Design, Term

EXACT = {"method": "newton", "tol": 1e-13, "disp": 0}


def draw(seed=0, rows=600, arms=2):
    """The design matrix, each row's arm, and weights."""
    rng = np.random.default_rng(seed)
    x = sm.add_constant(rng.normal(size=(rows, 3)))
    arm = (x @ rng.normal(0, 0.4, (4, arms)) + rng.gumbel(size=(rows, arms))).argmax(axis=1)
    return x, arm, rng.uniform(0.2, 3, rows)


def posed(method, x, response, weight=None, group=None, level=None):
    terms = [Term("(intercept)", kind="intercept"), *(Term(f"x{j}", position=j) for j in range(1, x.shape[1]))]
    categories, codes = (), np.zeros((0, len(x)), int)
    if level is not None:
        names = tuple(map(str, range(level.max() + 1)))
        categories, codes = (Category("store", names, len(terms)),), len(terms) + level[None]
        terms += [Term("store", name, "level", len(terms)) for name in names]
    responses = [1 - response, response] if method.linear else [1.0 * (response == arm) for arm in range(method.arms)]
    group, weight = np.zeros(len(x), int) if group is None else group, np.ones(len(x)) if weight is None else weight
    return Problem(method, Design(tuple(terms), categories)), Sample(group, x.T.copy(), codes, responses, weight)


def solved(*arguments, **options):
    return solve(*posed(*arguments, **options), 1)[0]


LOGIT = method_for("logit", None, 2)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(80, 1000))
def test_weighted_logit(seed, rows):
    x, z, weight = draw(seed, rows)
    expected = sm.GLM(z, x, sm.families.Binomial(), var_weights=weight).fit(tol=1e-13)
    found = solved(LOGIT, x, z, weight)
    assert found.coefficients[0] == approx(expected.params, abs=1e-9)
    assert found.inverse[0, :, 0] == approx(expected.cov_params(), abs=1e-7)


def test_probit():
    x, z, _ = draw()
    found, expected = solved(method_for("probit", None, 2), x, z), sm.Probit(z, x).fit(**EXACT)
    assert found.coefficients[0] == approx(expected.params, abs=1e-9)


def test_three_arms():
    x, arm, _ = draw(arms=3)
    found, expected = solved(method_for("logit", None, 3), x, arm), sm.MNLogit(arm, x).fit(**EXACT)
    assert found.coefficients == approx(expected.params.T, abs=1e-9)
    assert found.inverse.reshape(8, 8) == approx(expected.cov_params(), abs=1e-7)


def test_least_squares():
    x, z, weight = draw()
    y = x.sum(axis=1) + z
    assert solved(Linear(), x, y, weight).coefficients[0] == approx(sm.WLS(y, x, weight).fit().params, abs=1e-10)


def test_levels_held_as_codes_match_dummy_columns():
    x, z, _ = draw(rows=1500)
    level = np.arange(1500) % 25
    expected = sm.Logit(z, np.hstack([x, np.eye(25)[level, 1:]])).fit(**EXACT)
    found = solved(LOGIT, x, z, level=level)
    assert found.coefficients[0] == approx(np.insert(expected.params, 4, 0), abs=1e-9)
    assert found.notes[0, 4] == Note.REFERENCE


def test_each_group_gets_its_own_answer():
    groups = [draw(seed, rows) for seed, rows in enumerate([60, 900, 200])]
    x, z, _ = map(np.concatenate, zip(*groups, strict=True))
    found = solve(*posed(LOGIT, x, z, group=np.repeat(range(3), [60, 900, 200])), 3)
    for k, (x, z, _) in enumerate(groups):
        assert found[k].coefficients[0] == approx(sm.Logit(z, x).fit(**EXACT).params, abs=1e-9)


def test_the_later_of_redundant_terms_is_dropped():
    x, z, _ = draw()
    found = solved(LOGIT, np.column_stack([x, x[:, 1] - x[:, 2], 0 * z]), z)
    assert found.coefficients[0] == approx([*sm.Logit(z, x).fit(**EXACT).params, 0, 0], abs=1e-9)
    assert list(found.notes[0, 4:]) == [Note.REDUNDANT, Note.CONSTANT]


def test_a_warm_start_is_near_the_answer():
    x, z, _ = draw(rows=4000)
    problem, sample = posed(LOGIT, x, z)
    found = warm_start(problem, [sample[:1000], sample[1000:]])
    assert found.coefficients[0] == approx(sm.Logit(z, x).fit(**EXACT).params, abs=1e-2)


def test_balancing_odds_give_the_controls_the_treated_sums():
    x, z, weight = draw()
    odds = np.exp(x @ solved(method_for("entropy", "ATT", 2), x, z, weight).coefficients[0])
    assert (weight * odds * (1 - z)) @ x == approx((weight * z) @ x, rel=1e-9)


@pytest.mark.parametrize("column", [1, 3])
def test_separated_arms_are_reported(column):
    x, *_ = draw()
    z = (x[:, column] > 0).astype(int)
    x[:, column] += z
    assert solved(LOGIT, x, z).is_perfect
    assert isinstance(solved(method_for("entropy", "ATT", 2), x, z), Failure)
