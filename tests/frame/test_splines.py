"""A spline's terms span the natural cubic splines that SciPy builds on the same knots."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.interpolate import CubicSpline
from support import campaign, fit

FRAME = campaign(800)
COLUMNS = {
    "normal": FRAME.x,
    "skewed": np.exp(FRAME.x / 2),
    "far from zero": 1e6 + FRAME.x,
    "mostly zero": FRAME.x.clip(lower=0),
}


@pytest.mark.parametrize(
    "shape, terms", [("normal", 2), ("normal", 8), ("skewed", 5), ("far from zero", 4), ("mostly zero", 5)]
)
def test_scores_are_those_of_a_natural_spline_basis(con, shape, terms):
    x = COLUMNS[shape].to_numpy()
    knots = np.quantile(np.unique(x), np.linspace(0, 1, terms + 1))  # ties would merge the plain quantiles
    basis = CubicSpline(knots, np.eye(terms + 1), bc_type="natural")(x)
    expected = sm.Logit(FRAME.z.to_numpy(), basis).fit(disp=0, tol=1e-12).predict()
    fit(con, FRAME.assign(x=x), covariates=[f"spline(x, {terms})"])
    assert con.sql("SELECT ipw_score FROM t ORDER BY id").fetchnumpy()["ipw_score"] == approx(expected, rel=1e-6)
