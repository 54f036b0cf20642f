"""What a sceptic asks for: sensitivity, placebo checks, left-out columns, influential rows, segment tests."""

from itertools import product

import numpy as np
import oracle
import pytest
from pytest import approx
from scipy import stats
from support import COVARIATES, campaign, fit, one

import duckipw


def extreme_means(y, fixed, free, gamma):
    """Over every corner of the box of weights, where a ratio of linear functions has its extremes."""
    weights = fixed + free * np.array(list(product([1 / gamma, gamma], repeat=len(y))))
    means = weights @ y / weights.sum(axis=1)
    return means.min(), means.max()


@pytest.mark.parametrize("estimand", ["ATT", "ATE", "ATU"])
def test_sensitivity_bounds_match_brute_force(con, estimand):
    frame = campaign(22, seed=3).assign(z=[0, 1] * 11, e=np.linspace(0.2, 0.7, 22))
    frame["y"] += 2 * frame.z
    fitted = fit(con, frame, covariates=[], score="e")

    def bounds(gamma):
        arms = []
        for arm, part in frame.groupby("z"):
            odds = ((1 - part.e) / part.e if arm else part.e / (1 - part.e)).to_numpy()
            is_target = estimand == "ATE" or arm == (estimand == "ATT")
            arms.append(extreme_means(part.y.to_numpy(), is_target, odds * (estimand == "ATE" or not is_target), gamma))
        return arms[1][0] - arms[0][1], arms[1][1] - arms[0][0]

    rows = fitted.rows("sensitivity", estimand=estimand, gamma=[1, 1.5, 4])
    for row, gamma in zip(rows, [1, 1.5, 4], strict=True):
        assert (row["gamma"], row["bound_low"], row["bound_high"]) == approx((gamma, *bounds(gamma)), rel=1e-9)
    assert bounds(rows[0]["gamma_to_vanish"])[0] == approx(0, abs=1e-4)


def test_e_value_matches_the_published_example(con):
    # VanderWeele and Ding (2017): a risk ratio of 3.9 has an E-value of 7.26.
    con.execute("CREATE TABLE t AS SELECT i % 2 AS z, i // 2 < if(i % 2 = 1, 390, 100) AS y FROM range(2000) r(i)")
    fitted = fit(con, covariates=[])
    row, low = one(fitted, "sensitivity", gamma=2), one(fitted, scale="ratio")["ci_low"]
    assert round(row["e_value"], 2) == 7.26
    assert row["e_value_ci"] == approx(low + np.sqrt(low * (low - 1)))


def test_placebo_finds_a_missing_confounder(con):
    frame = campaign(4000)
    frame["before"] = frame.x + np.random.default_rng(1).normal(size=len(frame))
    assert one(fit(con, frame), "placebo", outcome="before")["passed"]
    row = one(fit(con, covariates=["flag", "region"]), "placebo", outcome="before")
    assert (row["passed"], row["status"]) == (False, "imbalanced") and "before" in row["message"]
    with pytest.raises(duckipw.InputError, match="before the treatment"):
        duckipw.load(con, "t").placebo()


@pytest.mark.parametrize("decimals", [0, 2, 12])
@pytest.mark.parametrize("rows", [60, 20_000])
def test_ks_distances_are_those_of_a_full_sort(con, rows, decimals):
    frame = campaign(rows).eval("x = exp(x)").round({"x": decimals})
    found = fit(con, frame, covariates="x").rows("balance", ks=True)[0]
    weighted = oracle.att_weights(frame, oracle.logit_scores(frame, ["x"]))
    for time, weights in (("before", frame.z * 0 + 1), ("after", frame.z * 0 + weighted)):
        steps = (2 * frame.z - 1) * weights / weights.groupby(frame.z).transform("sum")
        assert found[f"ks_{time}"] == approx(steps.groupby(frame.x).sum().cumsum().abs().max(), abs=1e-9)


def test_balance_of_other_columns_is_that_of_covariates(con):
    frame = campaign()
    frame.loc[::9, "x"] = None
    frame["x"] += 1e9
    fitted = fit(con, frame)
    inside, outside = fitted.rows("balance", ks=True), fitted.rows("balance", ks=True, covariates=COVARIATES)
    assert len(inside) == 6
    for one_row, other in zip(inside, outside, strict=True):
        del one_row["smd_of_square_after"], other["smd_of_square_after"]
        assert one_row == approx(other, abs=1e-9)
    known = frame.dropna()
    assert inside[0]["ks_before"] == approx(stats.ks_2samp(known.x[known.z == 1], known.x[known.z == 0]).statistic)


def test_balance_shows_a_left_out_confounder(con):
    row = one(fit(con, campaign(), covariates=["flag"]), "balance", covariates="x")
    assert row["smd_after"] > 0.4 and not row["balanced"]


def test_influence_is_what_leaving_the_row_out_does(con):
    frame = campaign()
    frame.loc[7, "y"] += 100
    fitted = fit(con, frame)
    rows, with_it = fitted.rows("influence", top=3), one(fitted)
    assert [row["ipw_rank"] for row in rows] == [1, 2, 3] and rows[0]["id"] == 7
    assert with_it["status"] == "unstable" and "carry the result" in with_it["message"]
    without = one(fit(con, frame.drop(index=7)))
    assert rows[0]["ipw_influence"] == approx(with_it["estimate"] - without["estimate"], rel=0.02)


def test_heterogeneity_holds_its_level_and_finds_a_difference(con):
    frame = campaign(120_000).assign(study=lambda f: f.id % 200, half=lambda f: f.id // 200 % 2)
    frame["varied"] = frame.y + 2 * frame.z * frame.half
    fitted = fit(con, frame, by="study")
    null = [row["p_value"] for row in fitted.rows("heterogeneity", segment="half", replicates=100)]
    assert stats.kstest(null, "uniform").pvalue > 0.01
    row = one(fitted, "heterogeneity", outcome="varied", segment="half", across_groups=True, replicates=99)
    assert (row["p_value"], row["n_segments"]) == (0.01, 2)
