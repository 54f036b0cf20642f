"""A row with a count gives what that many identical rows give."""

import numpy as np
import pytest
from pytest import approx
from support import campaign, fit, flat, one, without_remedy

import duckipw


@pytest.fixture(scope="module")
def counted():
    rng = np.random.default_rng(0)
    frame = campaign(300).assign(n=rng.integers(0, 9, 300), s=rng.uniform(0.5, 2, 300), visits=rng.integers(1, 4, 300))
    return frame.assign(store=frame.id % 40, wave=frame.id % 2, later=frame.y.mask(frame.id % 7 == 0))


def both(con, counted, **arguments):
    repeated = counted.loc[counted.index.repeat(counted.n)].drop(columns="id")
    return fit(con, counted, "a", frequency="n", **arguments), fit(con, repeated, "b", **arguments)


def assert_same(fits, macro, **arguments):
    found, expected = (
        [without_remedy(flat(row)) | {"threshold": 0} for row in each.rows(macro, **arguments)] for each in fits
    )
    assert found and found == [
        {k: approx(v, rel=1e-5, abs=1e-8) if isinstance(v, float) else v for k, v in row.items()} for row in expected
    ]


@pytest.mark.parametrize(
    ("fitting", "calling"),
    [
        ({"by": "wave", "sample_weight": "s"}, {}),
        ({"by": "wave", "cluster": "store"}, {"across_groups": True}),
        ({"cap": 0.9, "covariates": ["spline(x, 3)", "flag"]}, {}),
        ({"outcome": "later", "missing_outcome": "weight"}, {}),
        ({"outcome_model": "linear"}, {"estimator": "aipw"}),
        (
            {"outcome_model": "linear", "outcome": ["y", "visits"]},
            {"estimator": "aipw", "outcome": "y", "per": "visits"},
        ),
    ],
    ids=str,
)
def test_effects_are_those_of_the_repeated_rows(con, counted, fitting, calling):
    assert_same(both(con, counted, **fitting), "effects", **calling)


def test_checks_and_the_bootstrap_are_those_of_the_repeated_rows(con, counted):
    fits = both(con, counted)
    for macro in ("balance", "diagnostics", "overlap", "model", "sensitivity"):
        assert_same(fits, macro)
    assert one(fits[0], se="bootstrap", replicates=600)["std_error"] == approx(one(fits[1])["std_error"], rel=0.12)
    top = [each.rows("influence", top=1)[0]["ipw_influence"] for each in fits]
    assert top[0] == approx(top[1])
    assert len(fits[0].rows("weights")) == len(counted)


def test_a_few_rows_can_stand_for_billions(con):
    con.execute(
        """CREATE TABLE t AS SELECT z, x, y, (1 + x * z + y * z) * 1_000_000_000 AS n
        FROM range(2) a(z), range(2) b(x), range(2) c(y)"""
    )
    fitted = fit(con, covariates="x", frequency="n")
    row = one(fitted)
    assert (row["status"], row["n_treated"], row["estimate"]) == ("ok", 8e9, approx(5 / 8 - 1 / 2))
    with pytest.raises(duckipw.InputError, match="one by one"):
        fitted.rows("att", se="bootstrap")
    con.execute("UPDATE t SET n = n + 1 WHERE z + x + y = 0")
    with pytest.raises(duckipw.StaleError):
        fitted.rows("att")


@pytest.mark.parametrize("arguments", [{"frequency": "s"}, {"frequency": "region"}, {"method": "boosting"}], ids=str)
def test_what_cannot_be_counted_is_refused_by_name(con, counted, arguments):
    with pytest.raises(duckipw.InputError, match="frequency"):
        fit(con, counted, **{"frequency": "n", **arguments})
