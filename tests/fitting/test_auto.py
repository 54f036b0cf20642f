"""method='auto', on data whose effect is 1 and whose confounding the default model misses."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import campaign, fit, one

import duckipw
from duckipw.fitting import auto, studies, writing

XU = ["x", "u"]


def study(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    x, u = rng.normal(size=(2, rows))
    z = (rng.random(rows) < expit(0.6 * x + 0.4 * np.tanh(x * u))).astype(int)
    return pd.DataFrame({"x": x, "u": u, "z": z, "y": z + 2 * x + x * u + rng.normal(size=rows)})


def is_right(row):
    return abs(row["estimate"] - 1) < 3 * row["std_error"] < 0.45


@pytest.mark.parametrize("estimand", [None, "ATE", "ATU"])
def test_it_finds_the_effect_and_balances_the_covariates(con, estimand):
    fitted = fit(con, study(), covariates=XU, method="auto", estimand=estimand)
    row = one(fitted, "effects")
    assert is_right(row) and row["status"] == "ok" and row["estimand"] == (estimand or "ATT")
    assert row["max_abs_smd"] < 1e-3 and abs(row["bias"]) < row["std_error"]
    assert "the product of x and u" in [row["term"] for row in fitted.rows("model")]


def test_the_estimate_and_its_error_follow_from_the_stored_columns(con):
    fitted = fit(con, study(), covariates=XU, method="auto")
    d, row = con.sql("FROM t").df(), one(fitted)
    w, t = (1 - d.z) * d.ipw_score / (1 - d.ipw_score), d.z / d.z.sum()
    residual, w = d.y - d.ipw_outcome_0_0, w / w.sum()
    psi = t * (residual - t @ residual) - w * (residual - w @ residual)
    assert row["estimate"] == pytest.approx((t - w) @ residual)
    least = np.sqrt(psi @ psi + ((t - w) @ d.ipw_outcome_0_0) ** 2)
    assert least <= row["std_error"] < 1.05 * least


@pytest.mark.parametrize(
    "spoil",
    [
        lambda d: d.assign(x=np.exp(4 + 2.5 * d.x)),
        lambda d: d.assign(x=(45 + 10 * d.x).mask(d.index % 40 == 0, -999), y=d.y.mask(d.index % 40 == 0, d.z)),
        lambda d: d.assign(x=d.x.mask(d.index == d.z.idxmax(), 1e8), u=d.u.mask(d.index == d.z.idxmin(), -1e8)),
        lambda d: d.assign(city=np.random.default_rng(0).zipf(1.4, len(d)).clip(max=300).astype(str)),
        lambda d: d.assign(u=d.u.mask(d.index % 50 == 0), y=d.y + 1e9),
    ],
    ids=["skew", "placeholder", "outliers", "rare levels", "gaps"],
)
@pytest.mark.slow
def test_it_copes_with_awkward_columns(con, spoil):
    frame = spoil(study())
    assert is_right(one(fit(con, frame, covariates=[c for c in frame if c not in "zy"], method="auto")))


def test_a_targeting_rule_is_shown_in_words(con):
    rng = np.random.default_rng(1)
    recency, frequency = rng.integers(0, 90, 4000), rng.poisson(3, 4000)
    picked = (recency < 30) & (frequency >= 4)
    z = (rng.random(4000) < np.where(picked, 0.8, 0.15)).astype(int)
    frame = pd.DataFrame(
        {"recency": recency, "frequency": frequency, "z": z, "y": z + 3 * picked + rng.normal(size=4000)}
    )
    fitted = fit(con, frame, covariates=["recency", "frequency"], method="auto")
    assert is_right(one(fitted))
    assert "the rule recency < 30 and frequency >= 4" in [row["term"] for row in fitted.rows("model")]


@pytest.mark.slow
def test_a_group_is_fitted_as_if_alone_in_whatever_turn(con, monkeypatch):
    monkeypatch.setattr(auto, "HELD_VALUES", 2500)
    monkeypatch.setattr(writing, "HELD_VALUES", 5000)
    parts = [study(800), study(1200, 1).assign(x=lambda d: 50 + 9 * d.x), study(4, 2)]
    table = pd.concat(part.assign(g=k) for k, part in enumerate(parts)).sample(frac=1, random_state=0)
    *rows, tiny = fit(con, table, covariates=XU, method="auto", by="g").rows("att")
    for row, part in zip(rows, parts, strict=False):
        alone = one(fit(con, part, "alone", covariates=XU, method="auto"))
        assert [row["estimate"], row["std_error"]] == pytest.approx([alone["estimate"], alone["std_error"]], rel=1e-4)
    assert tiny["status"] == "too_few_rows"


@pytest.mark.slow
def test_a_large_group_is_balanced_on_all_its_rows(con, monkeypatch):
    whole = one(fit(con, study(20_000), covariates=XU, method="auto"))
    monkeypatch.setattr(studies, "WHOLE_ROWS", 6000)
    monkeypatch.setattr(studies, "SAMPLE_ROWS", 6000)
    sampled = one(fit(con, covariates=XU, method="auto"))
    assert sampled["max_abs_smd"] < 1e-3 and abs(sampled["estimate"] - whole["estimate"]) < whole["std_error"] / 2
    assert sampled["std_error"] == pytest.approx(whole["std_error"], rel=0.1)


@pytest.mark.slow
def test_copies_in_a_cluster_add_no_precision(con):
    frame = study(600).assign(customer=range(600))
    once = one(fit(con, frame, covariates=XU, method="auto"))
    copied = one(fit(con, pd.concat([frame] * 5), covariates=XU, method="auto", cluster="customer"))
    assert 0.9 < copied["std_error"] / once["std_error"] < 1.6 and is_right(once)


@pytest.mark.slow
def test_sampling_weights_choose_the_population(con):
    frame = campaign(4000).assign(y=lambda d: d.y + 2 * d.z * d.flag, w=lambda d: 1000 * (0.1 + d.flag))
    row = one(fit(con, frame, method="auto", estimand="ATE", sample_weight="w"), "ate")
    assert row["ci_low"] < 1 + 2 * np.average(frame.flag, weights=frame.w) < row["ci_high"] < row["ci_low"] + 0.3


@pytest.mark.parametrize(
    ("options", "words"),
    [({"outcome": None}, "Pass outcome"), ({"estimand": "ATO"}, "one estimand"), ({"cap": 0.99}, "Leave out")],
)
def test_what_it_cannot_do_is_refused(con, options, words):
    with pytest.raises(duckipw.InputError, match=words):
        fit(con, campaign(100), method="auto", **options)


@pytest.mark.slow
def test_thin_overlap_still_has_an_estimate_and_separation_has_none(con):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(size=(1000, 7)), columns=[*"abcdefy"])
    pull = frame[[*"abcdef"]].sum(axis=1)
    frame["z"] = rng.random(1000) < expit(0.7 * pull)
    row = one(fit(con, frame.assign(y=frame.y + pull + frame.z), covariates=[*"abcdef"], method="auto"))
    assert row["ci_low"] < 1 < row["ci_high"]
    assert one(fit(con, frame.assign(z=pull > 0), covariates=[*"abcdef"], method="auto"))["status"] == "no_overlap"
