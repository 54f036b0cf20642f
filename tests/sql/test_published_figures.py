"""Agreement with R on NHEFS and LaLonde's sample. R's figures are in tests/data; the rows come from causaldata."""

import json
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from causaldata import cps_mixtape, nhefs, nsw_mixtape
from pytest import approx
from support import fit, one

FIGURES = json.loads((Path(__file__).parents[1] / "data" / "r_figures.json").read_text())
METHODS = {"glm": "logit", "ebal": "entropy", "cbps": "cbps", "ipt": "ipt"}
DESIGNS = {
    "plain": {},
    "sw_cluster": {"sample_weight": "sw", "cluster": "cluster"},
    "censoring": {"missing_outcome": "weight", "outcome": "wt82_71"},
}


@cache
def nhefs_rows():
    """With the squares of Hernán and Robins' chapter 12."""
    frame = nhefs.load_pandas().data
    frame = frame.astype({"sex": int, "race": int, "education": str, "exercise": str, "active": str})
    return frame.assign(**{f"{name}_sq": frame[name] ** 2 for name in ("age", "smokeintensity", "smokeyrs", "wt71")})


@cache
def lalonde_rows():
    """cobalt's lalonde: the 185 treated men of the NSW, then 429 of the Current Population Survey's."""
    survey = cps_mixtape.load_pandas().data.iloc[FIGURES["lalonde"]["positions_in_cps_mixtape"]]
    frame = pd.concat([nsw_mixtape.load_pandas().data.query("treat == 1"), survey], ignore_index=True)
    return frame.assign(
        **{name: frame[name].map("{:.7g}".format).astype(float) for name in ("re74", "re75", "re78")},  # as R has them
        race=np.select([frame.black == 1, frame.hisp == 1], ["black", "hispan"], "white"),
        married=frame.marr,
        sw=0.5 + 0.5 * ((frame.index + 1) % 5),  # this and the cluster are artificial
        cluster=frame.index % 40,
    )


@cache
def fitted(name, method="logit", estimand=None, design="plain"):
    frame = lalonde_rows() if name == "lalonde" else nhefs_rows()
    frame = frame.dropna(subset="wt82_71") if (name, design) == ("nhefs", "plain") else frame
    roles = {"outcome": None} | {role: FIGURES[name][role] for role in ("treatment", "covariates")} | DESIGNS[design]
    return fit(duckdb.connect(), frame, method=method, estimand=estimand, **roles)


@pytest.mark.parametrize(
    "name, case",
    [
        pytest.param(name, case, id="{}/{method}/{estimand}/{outcome}/{design}".format(name, **case))
        for name in ("nhefs", "lalonde")
        for case in FIGURES[name]["effects"]
    ],
)
def test_effects_agree_with_weightit(name, case):
    method, macro = METHODS[case["method"]], case["estimand"].lower()
    result = fitted(name, method, None if method == "logit" else case["estimand"], case["design"])
    row = one(result, macro, outcome=case["outcome"])
    assert (row["estimate"], row["ess_control"]) == approx((case["estimate"], case["ess_control"]), rel=1e-8)
    assert row["std_error"] == approx(case["se_mest"], rel=1e-6)
    if method == "logit":
        assert one(result, macro, outcome=case["outcome"], se="fixed")["std_error"] == approx(case["se_hc0"], rel=1e-6)


@pytest.mark.parametrize("name", ["nhefs", "lalonde"])
def test_balance_agrees_with_cobalt(name):
    rows = fitted(name, "logit", None, "plain").rows("balance", estimand="ATT", denominator="average", ks=True)
    for row, expected in zip(rows, FIGURES[name]["balance"], strict=True):
        assert (row["covariate"], row["level"]) == (expected["column"], expected["level"])
        for figure in ("smd_before", "smd_after", "variance_ratio_after", "ks_after"):
            assert row[figure] == (expected[figure] and approx(expected[figure], rel=1e-8))
