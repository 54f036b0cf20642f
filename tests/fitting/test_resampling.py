"""The bootstrap that refits in full."""

import numpy as np
import pytest
from pytest import approx
from sandwich import Oracle
from support import COVARIATES, REFERENCE, campaign, fit, needs_reference, one, reference

import duckipw
from duckipw.engines.duckdb import resampling

pytestmark = pytest.mark.slow


def bootstrap_cases():
    names = ["lalonde", "nhefs"] if REFERENCE.is_dir() else []
    cases = [(name, case) for name in names for case in reference(name)["cases"] if case["kind"] == "bootstrap"]
    cases = [(name, case) for name, case in cases if name == "lalonde" or case["id"].endswith("ATT/wt82_71")]
    return [pytest.param(name, case, id=f"{name}/{case['id']}") for name, case in cases]


@needs_reference
@pytest.mark.parametrize("name, case", bootstrap_cases())
def test_agrees_with_r(con, name, case):
    spec, expected, replicates = reference(name)["spec"], case["results"], 300 if name == "lalonde" else 150
    con.execute(f"CREATE TABLE t AS FROM '{REFERENCE / name}.csv'")
    fitted = duckipw.fit(con, "t", treatment=spec["treatment"], covariates=spec["covariates"])
    draws = fitted.refit_bootstrap(case["outcome"], estimand=case["estimand"], replicates=replicates).df().estimate
    both = np.sqrt(1 + 1000 / replicates)  # R's 1,000 replicates have their Monte Carlo error, and so have ours
    assert draws.std() == approx(expected["sd"], abs=3 * both * expected["sd_monte_carlo_error"])
    assert draws.mean() == approx(expected["mean"], abs=3 * both * expected["sd"] / np.sqrt(1000))


def test_a_replicate_is_a_fresh_fit_of_resampled_clusters(con, monkeypatch):
    drawn, resample = [], resampling._resample

    def watched(scratch, *arguments):
        resample(scratch, *arguments)
        drawn.append(scratch.table("resampled").df())

    monkeypatch.setattr(resampling, "_resample", watched)
    frame = campaign(600).assign(customer=lambda f: f.id // 3, sw=lambda f: 1 + f.id % 4)
    options = {"method": "ipt", "estimand": "ATE", "sample_weight": "sw", "outcome_model": "linear"}
    found = fit(con, frame, cluster="customer", **options).refit_bootstrap(replicates=2, estimator="aipw").df()
    for estimate, (_, rows) in zip(found.estimate, drawn[0].groupby(resampling.REPLICATE), strict=True):
        assert len(rows) == 600 and rows.customer.nunique() < 150 and not (rows.customer.value_counts() % 3).any()
        oracle = Oracle(rows, treatment="z", covariates=COVARIATES, outcome=["y"], **options)
        assert estimate == approx(oracle.effects(["y"], estimator="aipw")[None, None, "y", 1]["estimate"], rel=1e-8)


@pytest.mark.parametrize(
    "calling", [{}, {"segment": "flag", "scale": "ratio"}, {"across_groups": True, "per": "orders"}]
)
def test_has_the_rows_of_the_macro(con, calling):
    frame = campaign(1000).assign(wave=lambda f: np.where(f.id % 2, "a", None), orders=lambda f: 1 + f.id % 3)
    fitted = fit(con, frame.assign(spend=frame.y + 1), by="wave", key="id", name="second")
    ours, macros = (
        draw(["y", "spend"], replicates=60, **calling).df() for draw in (fitted.refit_bootstrap, fitted.bootstrap)
    )
    assert ours.drop(columns="estimate").equals(macros.drop(columns="estimate")) and list(ours) == list(macros)
    ours, macros = (rows.estimate.to_numpy().reshape(-1, 60) for rows in (ours, macros))
    np.testing.assert_allclose(ours.std(axis=1), macros.std(axis=1), rtol=0.45)  # 3.5 Monte Carlo errors


def test_the_seed_decides_the_draws_whatever_the_chunks(con, monkeypatch):
    fitted = fit(con, campaign(400))
    first, other = (fitted.refit_bootstrap(replicates=6, seed=seed).df().estimate for seed in (1, -2))
    monkeypatch.setattr(resampling, "CHUNK_ROWS", 1600)
    np.testing.assert_allclose(fitted.refit_bootstrap(replicates=6, seed=1).df().estimate, first, rtol=1e-8)
    assert len({*first, *other}) == 12


def test_failed_replicates_are_null_and_counted(con):
    fitted = fit(con, campaign(100).assign(z=lambda f: (f.id < 4).astype(int)), covariates=[])
    with pytest.warns(UserWarning, match="of 100 replicates could not be estimated") as caught:
        failed = fitted.refit_bootstrap(replicates=100).df().estimate.isna().sum()
    assert 10 < failed < 40 and str(caught[0].message).startswith(f"{failed} of")  # P(under 3 treated rows) is 0.23


def test_refusals(con):
    fitted = fit(con, campaign(2000))
    for calling, named in (
        ({"replicates": 60_000}, "limits"),
        ({"se": "fixed"}, "no argument"),
        ({"estimand": "x"}, "estimand"),
    ):
        with pytest.raises(duckipw.InputError, match=named):
            fitted.refit_bootstrap(**calling)
    supplied = fit(con, score="ipw_score", name="supplied")
    assert one(supplied)["estimate"]
    with pytest.raises(duckipw.InputError, match="parametric"):
        supplied.refit_bootstrap()
    con.execute("DELETE FROM t WHERE id = 0")
    with pytest.raises(duckipw.StaleError):
        fitted.refit_bootstrap()
