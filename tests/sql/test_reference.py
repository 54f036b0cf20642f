"""Agreement with R's WeightIt and cobalt on three public data sets."""

import json
from functools import cache

import duckdb
import numpy as np
import pytest
from pytest import approx
from support import REFERENCE, needs_reference, one, reference

import duckipw

pytestmark = [needs_reference, pytest.mark.reference]
NAMES = ["iwanami_cm", "lalonde", "nhefs"]
METHODS = {"glm": "logit", "aipw": "logit", "ebal": "entropy", "cbps": "cbps", "ipt": "ipt"}


def cases(kind, methods, keep=lambda options: True):
    return [
        pytest.param(name, case, id=f"{name}/{case['id']}")
        for name in (NAMES if REFERENCE.is_dir() else [])
        for case in reference(name)["cases"]
        if case["kind"] == kind and case["method"] in methods and case["status"] == "ok" and keep(case["options"])
    ]


def fit_case(name, case):
    method = METHODS[case["method"]]
    options = {k: v for k, v in case["options"].items() if k != "sd_denominator"}
    return fitted(name, method, None if method == "logit" else case["estimand"], json.dumps(options))


@cache
def fitted(name, method="logit", estimand=None, options="{}"):
    spec, options = reference(name)["spec"], json.loads(options)
    con = duckdb.connect()
    con.execute(f"CREATE TABLE t AS FROM '{REFERENCE / options.get('file', name + '.csv')}'")
    return duckipw.fit(
        con,
        "t",
        treatment=options.get("treatment", spec["treatment"]),
        control="black" if "treatment" in options else None,
        covariates=options.get("covariates", spec["covariates"]),
        outcome=spec["outcomes"][:1] if "censoring" in options else spec["outcomes"],
        method=method,
        estimand=estimand,
        sample_weight=options.get("sampling_weights"),
        cluster=options.get("cluster"),
        by=options.get("by"),
        cap=options.get("cap_weights_at_quantile"),
        clip=options.get("clip_scores"),
        trim=options.get("keep_scores"),
        outcome_model=options.get("outcome_model"),
        missing_outcome="weight" if "censoring" in options else None,
    )


def check_effect(row, fixed, expected):
    for column in ("estimate", "mean_treated", "mean_control", "ess_treated", "ess_control"):
        assert row[column] == approx(expected[column], rel=1e-8), column
    for found, key in ((row, "se_mest"), (fixed, "se_hc0")):
        if expected.get(key) is not None:
            assert found["std_error"] == approx(expected[key], rel=1e-6), key
    for column in {"n_treated", "n_control"} & set(expected):
        assert row[column] == expected[column]


@pytest.mark.parametrize("name", NAMES)
def test_propensity_model(name):
    fit, expected = fitted(name), reference(name)["propensity"]
    found = {(row["covariate"], row["level"]): row["coefficient"] for row in fit.rows("model")}
    assert found == approx({(c["column"], c["level"]): c["value"] for c in expected["coefficients"]}, rel=1e-8)
    metrics = {row["metric"]: row["value"] for row in fit.rows("diagnostics")}
    for metric in ("auc", "min_score", "max_score"):
        assert metrics[metric] == approx(expected[metric], rel=1e-8)
    assert [row["ipw_score"] for row in fit.rows("weights")[:5]] == approx(expected["first_scores"], rel=1e-10)


@pytest.mark.parametrize("name, case", cases("effect", ["glm", "ebal", "cbps", "ipt"], lambda o: o.get("refit", True)))
def test_effect(name, case):
    fit, expected, macro = fit_case(name, case), case["results"], case["estimand"].lower()
    call = {"outcome": case["outcome"], "across_groups": "by" in case["options"]}
    check_effect(one(fit, macro, **call), one(fit, macro, se="fixed", **call), expected)
    if expected.get("se_mest_mean_treated") is not None:
        errors = [row["std_error"] for row in fit.rows("means", estimand=macro, **call)]
        assert errors == approx([expected["se_mest_mean_control"], expected["se_mest_mean_treated"]], rel=1e-6)
    for scale, key in (("ratio", "log_rr"), ("odds_ratio", "log_or")):
        if key in expected:
            row = one(fit, macro, scale=scale, **call)
            assert np.log(row["estimate"]) == approx(expected[key], rel=1e-8)
            if expected.get(f"se_mest_{key}") is not None:
                assert row["std_error"] == approx(expected[f"se_mest_{key}"], rel=1e-6)
    if "groups" in expected:
        for row, fixed, group in zip(fit.rows(macro), fit.rows(macro, se="fixed"), expected["groups"], strict=True):
            assert row["race"] == group["level"]
            check_effect(row, fixed, group)


@pytest.mark.parametrize("name, case", cases("effect", ["glm"], lambda options: options.get("refit") is False))
def test_trimming_supplied_scores(name, case):
    spec, con = reference(name)["spec"], fitted(name).database
    fit = duckipw.fit(
        con, "t", treatment=spec["treatment"], score="ipw_score", trim=case["options"]["keep_scores"], name="kept"
    )
    row = one(fit, case["estimand"].lower(), outcome=case["outcome"])
    duckipw.drop(con, "t", "kept")
    assert row["se_method"] == "fixed"
    check_effect(row, row, case["results"])


@pytest.mark.parametrize("name, case", cases("effect", ["aipw"], lambda options: options["normalize"]))
def test_doubly_robust(name, case):
    row = one(fit_case(name, case), case["estimand"].lower(), outcome=case["outcome"], estimator="aipw")
    for column in ("estimate", "mean_treated", "mean_control"):
        assert row[column] == approx(case["results"][column], rel=1e-8)
    assert row["std_error"] == approx(case["results"]["se_mest_numpy"], rel=1e-6)


@pytest.mark.parametrize("name, case", cases("balance", ["glm"]))
def test_balance(name, case):
    denominator = case["options"]["sd_denominator"].replace("pooled", "average")
    rows = fit_case(name, case).rows("balance", estimand=case["estimand"], denominator=denominator, ks=True)
    assert len(rows) == len(case["results"]["rows"])
    for row, expected in zip(rows, case["results"]["rows"], strict=True):
        assert (row["covariate"], row["level"]) == (expected["column"], expected["level"])
        for column in ("smd", "mean_treated", "mean_control", "variance_ratio", "ks"):
            for time in ("before", "after"):
                value = expected[f"{column}_{time}"]
                assert row[f"{column}_{time}"] == (value and approx(value, rel=1e-8, abs=1e-11))


@pytest.mark.parametrize("name, case", cases("multi", ["glm"]))
def test_three_arms(name, case):
    fit, expected = fit_case(name, case), case["results"]
    for row, group in zip(fit.rows("means"), expected["groups"], strict=True):
        assert row["arm"] == group["level"]
        assert (row["mean"], row["std_error"], row["ess"]) == approx(
            (group["mean"], group["se_mest"], group["ess"]), rel=1e-6
        )
    for row, contrast in zip(fit.rows("ate"), expected["contrasts"][:2], strict=True):
        assert (row["treated"], row["control"]) == (contrast["level"], contrast["versus"])
        assert (row["estimate"], row["std_error"]) == approx((contrast["estimate"], contrast["se_mest"]), rel=1e-4)
    assert [row["ipw_weight"] for row in fit.rows("weights")[:5]] == approx(expected["first_weights"], rel=1e-6)


@pytest.mark.parametrize("name", ["iwanami_cm", "nhefs"])
def test_bootstrap_agrees_with_sandwich(name):
    fit, outcome = fitted(name), reference(name)["spec"]["outcomes"][0]
    resampled = fit.rows("effects", outcome=outcome, se="bootstrap", replicates=2000)
    for row, exact in zip(resampled, fit.rows("effects", outcome=outcome), strict=True):
        # 2,000 replicates and 4,096 buckets give a Monte Carlo error of 1.9%.
        assert row["std_error"] == approx(exact["std_error"], rel=0.06)
        assert row["estimate"] == approx(exact["estimate"], rel=1e-12)


def test_tv_commercial_is_not_trusted_until_splines_balance_it():
    plain = one(fitted("iwanami_cm"), outcome="gamedummy")
    assert plain["status"] == "imbalanced" and "TVwatch_day" in plain["message"]
    exact = one(fitted("iwanami_cm", "entropy", "ATT"), outcome="gamedummy")
    assert exact["status"] == "imbalanced" and "spread of TVwatch_day" in exact["message"]
    covariates = ["spline(TVwatch_day)", *reference("iwanami_cm")["spec"]["covariates"][1:]]
    splined = one(fitted("iwanami_cm", "entropy", "ATT", json.dumps({"covariates": covariates})), outcome="gamedummy")
    assert splined["status"] == "ok" and 0.005 < splined["estimate"] < 0.011
