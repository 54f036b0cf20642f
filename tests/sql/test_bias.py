"""The bias check, against biases that are known because the outcome's true mean is."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import campaign, fit, load, one

from duckipw.fitting import studies

XU = ["x", "u"]


def flags(rows=3000, seed=0):
    """Two flags that confound only together. `mean` is the untreated outcome's, and the effect is 1."""
    rng = np.random.default_rng(seed)
    x, u, side = rng.integers(0, 2, (3, rows))
    z, mean = (rng.random(rows) < 0.3 + 0.4 * (x ^ u)).astype(int), 5 + 2 * (x ^ u) + x
    return pd.DataFrame({"x": x, "u": u, "side": side, "z": z, "mean": mean, "y": mean + z + rng.normal(size=rows)})


def true_bias(fitted, macro="att", **arguments):
    """What the same weights make of an outcome with neither an effect nor noise."""
    return [row["estimate"] for row in fitted.rows(macro, outcome="mean", **arguments)]


def test_the_bias_of_each_estimand_is_found_and_its_cause_named(con):
    fitted = fit(con, flags(), covariates=XU)
    for macro in ("att", "ate", "atu", "ato", "atm"):
        row = one(fitted, macro)
        assert [row["bias"]] == pytest.approx(true_bias(fitted, macro), abs=0.1)
        assert row["status"] == "imbalanced" and "biased" in row["reasons"]
        assert "the product of x and u" in row["message"]
        assert ("method='auto'" in row["message"]) == (macro not in ("ato", "atm"))
    ratio = one(fitted, scale="ratio")
    assert ratio["estimate"] - ratio["bias"] == pytest.approx(
        ratio["mean_treated"] / (ratio["mean_treated"] - 1), abs=0.03
    )


@pytest.mark.parametrize(
    "options",
    [{"method": "entropy", "estimand": "ATE"}, {"method": "probit", "cluster": "pair"}, {"sample_weight": "w"}],
    ids=str,
)
@pytest.mark.slow
def test_other_fits_are_checked(con, options):
    fitted = fit(con, flags().assign(pair=np.arange(3000) // 2, w=lambda d: 1 + d.side), covariates=XU, **options)
    row = one(fitted, "ate")
    assert "biased" in row["reasons"] and [row["bias"]] == pytest.approx(true_bias(fitted, "ate"), abs=0.1)


def test_a_doubly_robust_estimate_is_charged_only_with_what_its_outcome_model_leaves(con):
    frame = campaign().assign(half=0.5)
    fitted = fit(con, frame, score="half", outcome_model="linear")
    plain, robust = one(fitted), one(fitted, estimator="aipw")
    assert plain["bias"] == pytest.approx(plain["estimate"] - 1, abs=0.1) and plain["bias"] > 0.5
    assert abs(robust["bias"]) < 0.03 and "biased" not in robust["reasons"]


def test_each_segment_has_its_own_bias(con):
    frame = flags(6000)
    frame["z"] = np.where(frame.side, frame.z, np.arange(6000) % 2)
    frame["y"] = frame["mean"] + frame.z + np.random.default_rng(1).normal(size=6000)
    fitted = fit(con, frame, covariates=XU)
    rows = fitted.rows("att", segment="side")
    assert [row["bias"] for row in rows] == pytest.approx(true_bias(fitted, segment="side"), abs=0.1)
    assert [row["status"] for row in rows] == ["ok", "imbalanced"]


@pytest.mark.slow
def test_a_group_is_checked_as_if_alone_and_pooled_by_its_size(con):
    curved = campaign(1500).assign(x=lambda d: np.exp(d.x), u=lambda d: d.flag, mean=0.0)
    parts = [flags(), curved.assign(y=lambda d: d.y * 10), flags(seed=1).assign(x=lambda d: 100 - 7 * d.x)]
    together = fit(con, pd.concat(part.assign(g=k) for k, part in enumerate(parts)), covariates=XU, by="g")
    rows = together.rows("att")
    for row, part in zip(rows, parts, strict=True):
        alone = one(fit(con, part, "alone", covariates=XU))
        assert row["bias"] == pytest.approx(alone["bias"], rel=1e-5) and " ".join(row["reasons"]) == alone["reasons"]
    pooled = np.average([row["bias"] for row in rows], weights=[row["n_treated"] for row in rows])
    assert one(together, across_groups=True)["bias"] == pytest.approx(pooled)


def test_an_outcome_that_the_fit_has_not_seen_is_left_to_the_score_test(con):
    fitted = fit(con, flags(), covariates=XU)
    con.execute("UPDATE t SET y = y + x * u")
    for row in (one(fitted), one(fitted, outcome="mean"), *fitted.rows("att", segment="side")):
        assert row["bias"] is None and row["status"] == "imbalanced"
        assert "the product of x and u" in row["message"] and "need no outcome" in row["message"]
    row = one(fit(con, campaign(), outcome=None), outcome="y")
    assert (row["status"], row["reasons"]) == ("ok", "unchecked")


def test_a_missed_product_that_the_outcome_ignores_is_no_alarm(con):
    frame = flags().assign(y=lambda d: d.y - 2 * (d.x ^ d.u))
    assert one(fit(con, frame, covariates=XU))["status"] == "ok"


@pytest.mark.slow
def test_missing_outcomes_are_checked_as_the_fit_read_them(con):
    frame = flags().assign(y=lambda d: d.y.mask(d.index % 5 == 0))
    fitted = fit(con, frame, covariates=XU)
    assert [one(fitted, missing_outcome="drop")["bias"]] == pytest.approx(true_bias(fitted), abs=0.15)
    assert one(fitted, missing_outcome="zero")["bias"] is None
    assert "biased" in one(fit(con, covariates=XU, missing_outcome="weight"))["reasons"]


@pytest.mark.slow
def test_counted_rows_and_a_sample_show_the_same_bias(con, monkeypatch):
    frame = flags(20_000).assign(y=lambda d: d.y.round())
    whole = one(fit(con, frame, covariates=XU))["bias"]
    counted = frame[["x", "u", "z", "y"]].value_counts().rename("n").reset_index()
    assert one(fit(con, counted, covariates=XU, frequency="n"))["bias"] == pytest.approx(whole, rel=1e-6)
    monkeypatch.setattr(studies, "WHOLE_ROWS", 8000)
    monkeypatch.setattr(studies, "SAMPLE_ROWS", 8000)
    assert one(fit(con, frame, covariates=XU))["bias"] == pytest.approx(whole, abs=0.05)


@pytest.mark.slow
def test_a_category_with_many_levels_and_a_third_arm_are_checked(con):
    rng = np.random.default_rng(2)
    level, z = rng.integers(0, 9, 6000), rng.integers(0, 3, 6000)
    side = (rng.random(6000) < np.where(z == 2, 0.1 + 0.1 * level, 0.5)).astype(int)
    frame = pd.DataFrame({"level": level.astype(str), "side": side, "z": z, "mean": level / 2})
    fitted = fit(con, frame.assign(y=level / 2 + z + rng.normal(size=6000)), covariates="level", control=0)
    rows = fitted.rows("ate", segment="side")
    assert [row["bias"] for row in rows] == pytest.approx(true_bias(fitted, "ate", segment="side"), abs=0.07)


def test_a_rule_that_leaves_no_controls_is_named(con):
    rng = np.random.default_rng(3)
    x, u = rng.integers(0, 10, (2, 3000))
    picked = (x < 3) & (u >= 6)
    z = (picked | (rng.random(3000) < 0.3)).astype(int)
    row = one(fit(con, pd.DataFrame({"x": x, "u": u, "z": z, "y": picked + rng.normal(size=3000)}), covariates=XU))
    assert row["status"] != "ok" and "the rule x < 3 and u >= 6 are all but absent" in row["message"]


@pytest.mark.parametrize("options", [{}, {"cap": 0.999}], ids=str)
@pytest.mark.slow
def test_the_implied_variance_is_that_of_the_scores(con, options):
    rng = np.random.default_rng(4)
    x = rng.normal(size=2000)
    z = (rng.random(2000) < expit(0.7 * x * x - 1)).astype(int)
    load(con, pd.DataFrame({"x": x, "z": z, "y": rng.normal(size=2000)}))
    fitted = fit(con, covariates="x * x", **options)
    e = con.sql("SELECT ipw_score FROM t").fetchnumpy()["ipw_score"]
    for estimand, h, target in (("att", e, z), ("ate", 1, 1), ("atu", 1 - e, 1 - z)):
        w = np.array([row["ipw_weight"] for row in fitted.rows("weights", estimand=estimand)])
        ratio = max(np.sum(target * h / p) / np.sum(w[z == arm] ** 2) for arm, p in enumerate([1 - e, e]))
        checks = {row["metric"]: row["value"] for row in fitted.rows("diagnostics", estimand=estimand)}
        assert checks["implied_variance_ratio"] == pytest.approx(ratio)
        assert ("thin_tail" in one(fitted, estimand)["reasons"]) == (ratio > 2) == (estimand != "atu")


def awkward(kind, rows=3000):
    """Confounding that no slope, square or product of two columns shows."""
    rng = np.random.default_rng(5)
    x, level = rng.uniform(-1, 1, rows), rng.integers(0, 30, rows)
    mean = np.sin(3 * np.pi * x) if kind == "waves" else np.where(level % 2, 2 * x, -2 * x)
    z = (rng.random(rows) < expit(0.6 * mean - 0.5)).astype(int)
    return pd.DataFrame({"x": x, "u": level.astype(str), "z": z, "mean": mean, "y": mean + z + rng.normal(size=rows)})


@pytest.mark.slow
def test_waves_and_slopes_by_level_are_found_in_their_own_groups(con):
    causes = {"levels": "the product of x and u", "waves": "a curve in x"}
    frame = pd.concat(awkward(kind).assign(kind=kind) for kind in causes)
    fitted = fit(con, frame, covariates=XU, by="kind")
    rows = fitted.rows("att")
    assert [row["bias"] for row in rows] == pytest.approx(true_bias(fitted), rel=0.25)
    assert all(row["status"] == "imbalanced" and causes[row["kind"]] in row["message"] for row in rows)
    assert one(fit(con, awkward("levels"), "alone", covariates=XU))["bias"] == pytest.approx(rows[0]["bias"], rel=1e-5)
    for row in fit(con, covariates=XU, by="kind", method="auto").rows("att"):
        assert row["status"] == "ok" and row["ci_low"] < 1 < row["ci_high"]


@pytest.mark.slow
def test_a_cut_in_a_score_past_which_all_are_treated_is_found(con):
    rng = np.random.default_rng(6)
    frame = pd.DataFrame(rng.normal(size=(3000, 7)), columns=[*"abcdefy"])
    frame["z"] = (frame[[*"abcdef"]].sum(axis=1) > 3.5) | (rng.random(3000) < 0.3)
    assert "unmatched" in one(fit(con, frame, covariates=[*"abcdef"]))["reasons"]
    assert one(fit(con, covariates=[*"abcdef"], method="auto"))["status"] == "no_overlap"


def test_a_fit_in_place_is_checked_alike(con):
    stored = one(fit(con, flags(), covariates=XU))
    computed = one(fit(con, flags(), "plain", covariates=XU, write_scores=False))
    assert computed["bias"] == pytest.approx(stored["bias"]) and computed["message"].startswith(stored["message"])


@pytest.mark.parametrize("options", [{}, {"outcome_model": "linear"}, {"method": "auto"}], ids=str)
@pytest.mark.slow
def test_with_a_baseline_it_is_the_change_that_is_checked(con, options):
    frame = flags().assign(before=lambda d: d["mean"], nothing=0.0)
    unbiased = one(fit(con, frame, covariates=XU, baseline="before", **options))
    assert unbiased["status"] == "ok" and abs(unbiased["bias"]) < unbiased["std_error"]
    biased = one(fit(con, covariates=XU, baseline="nothing", **options))
    assert biased["estimate"] - biased["bias"] == pytest.approx(1, abs=0.12)


def test_the_advice_is_one_remedy_with_all_that_it_needs(con):
    row = one(fit(con, flags(), covariates=XU, write_scores=False, clip=(0.01, 0.99)), "ate")
    assert row["message"].count("Refit") == 1
    for step in ("method='auto'", "estimand='ATE'", "pass into", "Leave out clip", "Leave out write_scores=False"):
        assert step in row["message"]
    assert one(fit(con, covariates=XU, method="auto", estimand="ATE", into="copied"), "ate")["status"] == "ok"
    assert one(fit(con, covariates=XU))["message"].endswith("models the outcome.")
