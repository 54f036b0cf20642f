"""Every pair of options, together in at least one fit, against the independent oracle of sandwich.py."""

import random
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sandwich import Oracle, expit
from scipy import stats
from statsmodels.stats.multitest import multipletests
from support import campaign, fit, flat, load
from threadpoolctl import threadpool_limits

import duckipw

pytestmark = pytest.mark.slow

OPTIONS = {
    "method": ["logit", "probit", "entropy", "cbps", "ipt"],
    "estimand": ["ATT", "ATE", "ATU", "ATO", "ATM"],
    "groups": [None, "by", "across"],
    "segment": [None, "tier"],
    "cluster": [None, "customer"],
    "sample_weight": [None, "sw"],
    "per": [None, "per"],
    "arms": [2, 3],
    "missing": [None, "zero", "drop", "weight"],
    "outcome_model": [None, "linear", "logit"],
    "extremes": [None, "clip", "cap", "trim"],
    "scale": ["difference", "ratio", "odds_ratio"],
    "covariate": [None, "store", "income"],  # a category of 18 levels, or a number with gaps
    "se": ["fixed", "bootstrap"],  # beside the sandwich
}
EXTREMES = {2: {"clip": (0.3, 0.65), "trim": (0.25, 0.7)}, 3: {"clip": (0.2, 0.5), "trim": (0.15, 0.6)}}


def has_meaning(case):
    balancing = case["method"] in ("entropy", "cbps", "ipt")
    if balancing and (case["estimand"] in ("ATO", "ATM") or case["extremes"] == "clip"):
        return False
    needs_two_arms = balancing and (case["estimand"] == "ATT" or (case["method"], case["estimand"]) == ("cbps", "ATE"))
    return case["arms"] == 2 or not (needs_two_arms or case["method"] == "probit")


def covering_cases(seed=0):
    """From random cases, greedily take the one with the most pairs of options not yet seen together."""
    rng = random.Random(seed)
    drawn = ({name: rng.choice(values) for name, values in OPTIONS.items()} for _ in range(1500))
    pool = [(case, set(combinations(case.items(), 2))) for case in drawn if has_meaning(case)]
    unseen = set().union(*(pairs for _, pairs in pool))
    while unseen:
        case, pairs = max(pool, key=lambda entry: len(entry[1] & unseen))
        unseen -= pairs
        yield case


def label(case):
    return "-".join(str(value) for value in case.values() if value)


@cache
def customers(rows, arms, missing):
    rng = np.random.default_rng(7)
    customer = rng.integers(0, rows // 4, rows)
    taste = rng.normal(size=rows // 4)[customer]
    x, flag, wave, store = rng.normal(size=rows), *(rng.integers(0, count, rows) for count in (2, 2, 18))
    region, income = rng.choice(["east", "north", "west"], rows), rng.normal(50_000, 9_000, rows)
    pull = 0.45 * x + 0.3 * flag - 0.3 * (region == "west") + 0.2 * wave * x + store / 60 - 0.3
    z = (np.outer(pull, [0, 1, -0.4][:arms]) + rng.gumbel(size=(rows, arms))).argmax(axis=1)
    level = 0.5 * x + 0.3 * flag + 0.4 * taste + 0.3 * z * (1 + x / 2) + 0.1 * x**2
    frame = pd.DataFrame({
        "customer": customer, "wave": wave, "x": x, "flag": flag, "region": region,
        "store": [f"s{k}" for k in store], "income": np.where(rng.random(rows) < 0.2, np.nan, income),
        "tier": rng.choice(np.array(["gold", "plain", None]), rows), "sw": rng.uniform(1, 4, rows),
        "z": np.where(rng.random(rows) < 0.01, np.nan, z),
        "revenue": 20 + 4 * level + rng.normal(0, 3, rows), "visits": rng.poisson(np.exp(1 + level / 3)).astype(float),
        "orders": rng.poisson(np.exp(1 + level / 5)).astype(float),
        "bought": (rng.random(rows) < expit(level / 2 - 0.4)).astype(float),
        "share": expit(level + rng.normal(size=rows) - 1), "reach": expit(2.5 + level + rng.normal(size=rows)),
    })  # fmt: skip
    lost = [rng.random(rows) < expit(0.4 * x + 0.3 * z - 1.3) for _ in range(2)]
    if missing == "weight":  # censoring takes all of a row's outcomes
        frame.loc[lost[0], ["revenue", "visits", "orders", "bought", "share", "reach"]] = np.nan
    elif missing:
        frame.loc[lost[0], ["revenue", "bought"]] = np.nan
        frame.loc[lost[1], ["visits", "share"]] = np.nan
    return frame


def arguments_of(case):
    """The table, the arguments of the fit, and those of the call."""
    shares = case["outcome_model"] == "logit" or case["scale"] == "odds_ratio"
    *outcomes, per = ["bought", "share", "reach"] if shares else ["revenue", "visits", "orders"]
    rows = (800 if case["covariate"] == "store" else 350) * case["arms"] * (2 if case["groups"] else 1)
    fitting = {
        "treatment": "z",
        "covariates": ["x", "flag", "region", *filter(None, [case["covariate"]])],
        "outcome": outcomes + [per] * bool(case["per"] and case["outcome_model"]),
        "by": case["groups"] and "wave",
        "missing_outcome": case["missing"] if case["outcome_model"] or case["missing"] == "weight" else None,
        **{name: case[name] for name in ("method", "estimand", "cluster", "sample_weight", "outcome_model")},
    }
    if case["extremes"]:
        fitting[case["extremes"]] = EXTREMES[case["arms"]].get(case["extremes"], 0.93)
    calling = {
        "outcome": outcomes,
        "per": case["per"] and per,
        "segment": case["segment"],
        "across_groups": case["groups"] == "across",
        "scale": case["scale"],
        "missing_outcome": case["missing"],
        "estimator": "aipw" if case["outcome_model"] else "ipw",
    }
    return customers(rows, case["arms"], case["missing"]), fitting, calling


def by_cell(rows):
    return {(row.get("wave"), row.get("tier"), row["outcome"], int(float(row["treated"]))): row for row in rows}


@pytest.mark.parametrize("case", list(covering_cases()), ids=label)
def test_combination(con, case):
    frame, fitting, calling = arguments_of(case)
    with threadpool_limits(1):
        expected = Oracle(frame, **fitting).effects(**calling)
    load(con, frame)
    fitted = duckipw.fit(con, "t", control=0, **fitting)
    found = by_cell(fitted.rows(case["estimand"].lower(), **calling))
    other = by_cell(fitted.rows(case["estimand"].lower(), se=case["se"], **calling))
    assert set(found) == set(other) == set(expected)
    for cell, answer in expected.items():
        row = found[cell]
        for column in (
            "estimate",
            *(f"{name}_{arm}" for name in ("mean", "n", "ess") for arm in ("treated", "control")),
        ):
            assert row[column] == approx(answer[column], rel=1e-8, abs=1e-10), (cell, column, row["message"])
        assert row["std_error"] == approx(answer["sandwich"], rel=1e-6), cell
        ends = [row["ci_low"], row["ci_high"]]
        multiple = np.ptp(ends if case["scale"] == "difference" else np.log(ends)) / 2 / row["std_error"]
        # With clusters, SQL approximates Student's t.
        assert multiple == approx(stats.t.ppf(0.975, answer["freedom"]), rel=1e-3 if case["cluster"] else 1e-8), cell
        lift = answer["mean_treated"] / answer["mean_control"] * np.exp(multiple * answer["log_ratio_error"])
        assert row["lift_ci_high"] + 1 == approx(lift, rel=1e-6), cell
        if case["scale"] == "difference" and not case["per"] and case["estimand"] not in ("ATO", "ATM"):
            assert row["total"] == approx(answer["estimate"] * answer["population"], rel=1e-7), cell
        else:
            assert row["total"] is None
        assert other[cell]["estimate"] == approx(row["estimate"], rel=1e-10)
        if case["se"] == "fixed":
            assert other[cell]["std_error"] == approx(answer["fixed"], rel=1e-6), cell
        else:  # 1,000 replicates have a Monte Carlo error of 2.2%, and 4,096 buckets one of 1.1%
            assert other[cell]["std_error"] == approx(answer["sandwich"], rel=0.1), cell


@pytest.mark.parametrize("arms, estimand", [(2, "ATT"), (3, "ATE"), (3, "ATO")])
def test_each_arms_mean(con, arms, estimand):
    frame = customers(1200, arms, None)
    fitting = {"treatment": "z", "covariates": ["x", "region"], "outcome": ["revenue"], "estimand": estimand}
    fitting |= {"cluster": "customer", "sample_weight": "sw"}
    expected = Oracle(frame, **fitting).effects(["revenue"], per="orders", segment="tier")
    load(con, frame)
    rows = duckipw.fit(con, "t", control=0, **fitting).rows("means", per="orders", segment="tier")
    assert len(rows) == 3 * arms
    for row in rows:
        answer = expected[None, row["tier"], "revenue", max(1, int(float(row["arm"])))]
        assert row["mean"] == approx(answer["mean_treated" if row["is_treated"] else "mean_control"], rel=1e-8)
        assert row["std_error"] == approx(answer["mean_errors"][row["is_treated"]], rel=1e-6)


@pytest.mark.parametrize("level, scale", [(0.5, "difference"), (0.9, "ratio"), (0.999999, "difference")])
def test_intervals_and_p_values(con, level, scale):
    fitted = fit(con, customers(1200, 3, None), control=0, outcome=["revenue", "visits", "bought"])
    rows = pd.DataFrame(fitted.rows("effects", segment="tier", level=level, scale=scale))
    estimate, low, high = (np.log(rows[c]) if scale == "ratio" else rows[c] for c in ("estimate", "ci_low", "ci_high"))
    margin = stats.norm.ppf((1 + level) / 2) * rows.std_error
    p_values = 2 * stats.norm.sf(abs(estimate) / rows.std_error)
    np.testing.assert_allclose([estimate - low, high - estimate], [margin, margin], rtol=1e-8)
    np.testing.assert_allclose(rows.p_value, p_values, rtol=1e-8)
    np.testing.assert_allclose(rows.p_adjusted, multipletests(p_values, method="holm")[1], rtol=1e-8)


def test_a_tiny_p_value_keeps_its_digits(con):
    (row,) = fit(con, campaign()).rows("att")
    assert 0 < row["p_value"] < 1e-30
    assert row["p_value"] == approx(2 * stats.norm.sf(row["estimate"] / row["std_error"]), rel=1e-8, abs=0)


def test_rescaling_sampling_weights_changes_only_the_total(con):
    frame, options = customers(1200, 2, None), {"outcome": "revenue", "sample_weight": "sw", "cluster": "customer"}
    plain, scaled = (fit(con, frame.assign(sw=frame.sw * k), **options).rows("effects") for k in (1, 1000))
    for row, other in zip(map(flat, plain), map(flat, scaled), strict=True):
        assert other == approx({name: value * 1000 if "total" in name else value for name, value in row.items()})


@pytest.mark.parametrize(
    "arms, fitting, macro, calling, named",
    [
        (2, {"method": "entropy"}, "att", {}, "entropy.*estimand"),
        (2, {"method": "cbps", "estimand": "ATO"}, "ato", {}, "cbps.*ATO"),
        (2, {"method": "ipt", "estimand": "ATT"}, "ate", {}, "balanced for the ATT"),
        (2, {"method": "entropy", "estimand": "ATT", "clip": (0.1, 0.9)}, "att", {}, "clip.*entropy"),
        (3, {"method": "probit"}, "att", {}, "probit.*two arms"),
        (3, {"method": "cbps", "estimand": "ATE"}, "ate", {}, "cbps.*ATE.*two arms"),
        (3, {"method": "entropy", "estimand": "ATT"}, "att", {}, "entropy.*ATT.*two arms"),
        (3, {"score": "share"}, "att", {}, "score.*two arms"),
        (2, {"score": "share"}, "att", {"se": "sandwich"}, "sandwich.*supplied"),
        (2, {}, "att", {"estimator": "aipw"}, "aipw.*outcome_model"),
        (2, {"outcome_model": "linear"}, "att", {"estimator": "aipw", "per": "orders"}, "aipw.*per"),
        (2, {"outcome_model": "logit"}, "att", {}, "revenue.*outside 0 to 1"),
        (2, {}, "att", {"missing_outcome": "weight"}, "fit time"),
        (2, {}, "att", {"across_groups": True}, "across_groups.*by"),
        (2, {}, "att", {"segment": "z"}, "segment is the treatment"),
        (2, {"key": "customer"}, "att", {}, "duplicate.*cluster"),
    ],
)
def test_a_combination_without_meaning_is_refused_by_name(con, arms, fitting, macro, calling, named):
    with pytest.raises(duckipw.InputError, match=named):
        fit(con, customers(700, arms, None), control=0, outcome="revenue", **fitting).rows(macro, **calling)
