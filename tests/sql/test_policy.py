"""ipw_policy and ipw_uplift against estimating equations that are solved and differentiated in NumPy."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sandwich import Oracle, Stack, jacobian
from support import COVARIATES, campaign, fit, one

from duckipw import InputError

GAINS = {"nobody": ("estimate", "std_error")} | {n: (f"vs_{n}", f"vs_{n}_std_error") for n in ("everybody", "today")}


def customers(rows=1500, seed=0):
    frame = campaign(rows, seed)
    rng = np.random.default_rng(seed + 100)
    return frame.assign(
        y=frame.y + frame.z * frame.x,
        price=0.3 + 0.4 * frame.flag,
        s=rng.uniform(0.5, 2, rows),
        home=rng.integers(0, rows // 5, rows),
        before=frame.x + rng.normal(size=rows),
    )


def by_hand(frame, treats, margin=1.0, cost=0.0, estimator="ipw", arm=1, hold=None, **request):
    """{benchmark: (gain, error)}. The gain is a function of means, whose influences the oracle's Jacobians give."""
    oracle = Oracle(frame, treatment="z", covariates=COVARIATES, outcome=["y"], **{"estimand": "ATE", **request})
    d, z, y = np.asarray(treats, float), frame.z.to_numpy(float), frame.y.to_numpy()
    stack = Stack(oracle, ["y"], arm, np.array([d, 1 - d]), None, estimator == "aipw")
    sides = np.hstack(
        [side[:, None] * stack.weights * (stack.averaged - m) for side, m in zip(stack.cells, stack.means, strict=True)]
    )
    for model, direction, by_row in stack.through_models:
        sides[model.rows] -= by_row @ direction
    target = stack.weights[:, 1] / stack.weights[:, 1].sum()
    plain = np.column_stack([d, cost * d, cost * np.ones(len(d)), cost * z, y])
    means = np.concatenate([stack.means.ravel(), target @ plain])
    influence = np.hstack([sides / stack.sizes.ravel(), target[:, None] * (plain - target @ plain)])

    def gains(means):
        (in_0, in_1), (out_0, out_1) = means[:8].reshape(2, 2, 2).sum(axis=2)
        share, rule_cost, full_cost, spent, observed = means[8:]
        rule = margin * (share * in_1 + (1 - share) * out_0) - rule_cost
        nobody = margin * (share * in_0 + (1 - share) * out_0)
        everybody = margin * (share * in_1 + (1 - share) * out_1) - full_cost
        return rule - np.array([nobody + (hold or 0) * (share - share.real), everybody, margin * observed - spent])

    errors = [oracle.error(influence @ slope, oracle.kept) for slope in jacobian(gains, means)]
    return dict(zip(GAINS, zip(gains(means), errors, strict=True), strict=True))


def check(row, expected, benchmarks=GAINS):
    for name in benchmarks:
        assert [row[column] for column in GAINS[name]] == approx(expected[name], rel=1e-7), name


@pytest.fixture(scope="module")
def mailed():
    frame = customers()
    return frame, fit(duckdb.connect(), frame, outcome_model="linear")


@pytest.mark.parametrize("estimator", ["ipw", "aipw"])
def test_each_rule_against_nobody_everybody_and_today(mailed, estimator):
    frame, fitted = mailed
    rules = {"x > 0": frame.x > 0, "region IN ('east', 'west') -- it's two": frame.region != "north"}
    rows = fitted.rows("policy", rule_sql=list(rules), cost="price", margin=0.6, estimator=estimator)
    for row, (rule, treats) in zip(rows, rules.items(), strict=True):
        check(row, by_hand(frame, treats, 0.6, frame.price.to_numpy(), estimator, outcome_model="linear"))
        assert (row["rule"], row["estimand"], row["status"]) == (rule, "ATE", "ok")
        assert [row["share_treated"], row["cost"]] == approx([treats.mean(), frame.price[treats].sum()])
        assert row["total"] == approx(row["estimate"] * len(frame))
        assert row["ci_high"] - row["estimate"] == approx(1.959964 * row["std_error"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "request_",
    [
        {"cluster": "home", "sample_weight": "s"},
        {"method": "entropy", "estimand": "ATE"},
        {"method": "probit", "cap": 0.98, "cluster": "home", "outcome_model": "linear"},
        {"method": "cbps", "estimand": "ATT"},
        {"estimand": "ATU", "outcome_model": "linear"},
    ],
)
def test_with_other_fits(request_):
    frame, estimator = customers(), "aipw" if "outcome_model" in request_ else "ipw"
    asked = {"rule_sql": "x > -0.3", "cost": "price", "estimand": request_.get("estimand"), "estimator": estimator}
    row = one(fit(duckdb.connect(), frame, **request_), "policy", **asked)
    check(row, by_hand(frame, frame.x > -0.3, 1, frame.price.to_numpy(), estimator, **request_))


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["ipw", "aipw"])
def test_with_three_arms(estimator):
    frame = customers()
    frame.loc[frame.id % 3 == 0, "z"] = 2
    fitted = fit(duckdb.connect(), frame, control=0, outcome_model="linear")
    for arm, row in enumerate(fitted.rows("policy", rule_sql="x > 0", cost=2, estimator=estimator), 1):
        expected = by_hand(frame, frame.x > 0, 1, 2, estimator, arm, outcome_model="linear")
        check(row, expected, ["nobody", "everybody"])
        assert row["vs_today"] is None


def test_a_gain_curve_holds_each_share_still(mailed):
    frame, fitted = mailed
    rows = fitted.rows("uplift", rank_sql="x", bins=4, cost=0.5)
    cutoffs = np.sort(frame.x)[::-1][[374, 749, 1124, 1499]]
    gains = [0, *(row["estimate"] for row in rows)]
    for k, (row, cutoff) in enumerate(zip(rows[:3], cutoffs, strict=False), 1):
        assert [row["bin"], row["cutoff"], row["share_treated"]] == approx([k, cutoff, k / 4])
        check(row, by_hand(frame, frame.x >= cutoff, cost=0.5, hold=2 * (gains[k + 1] - gains[k - 1])), ["nobody"])
    effect = one(fitted, "ate")
    assert [rows[3][name] for name in ("estimate", "ci_low")] == approx(
        [effect[n] - 0.5 for n in ("estimate", "ci_low")]
    )


def test_tied_rows_stay_together_and_unranked_rows_come_last(mailed):
    frame, fitted = mailed
    rows = fitted.rows("uplift", rank_sql="nullif(flag, 0)")
    rule = one(fitted, "policy", rule_sql="nullif(flag, 0) = 1")
    assert [row["share_treated"] for row in rows] == approx(
        [frame.flag.mean() if k <= 10 * frame.flag.mean() else 1 for k in range(1, 11)]
    )
    assert [rows[0]["estimate"], rows[0]["std_error"]] == approx([rule["estimate"], rule["std_error"]])
    assert (rows[0]["reasons"], rule["reasons"]) == (["unranked"], "rule_is_null")


def test_treating_nobody_or_everybody(mailed):
    nobody, everybody = mailed[1].rows("policy", rule_sql=["false", "true"], cost=0.2)
    assert [nobody[name] for name in ("estimate", "std_error", "ci_low", "status")] == [0, 0, 0, "ok"]
    assert (everybody["vs_everybody"], everybody["vs_everybody_ci_high"]) == (0, 0)
    assert everybody["estimate"] == approx(-nobody["vs_everybody"]) == one(mailed[1], "ate")["estimate"] - 0.2


def test_overlap_is_judged_where_the_policies_differ():
    frame = customers(3000)
    frame.loc[frame.region == "west", "z"] = 0
    fitted = fit(duckdb.connect(), frame)
    outside, inside = fitted.rows("policy", rule_sql=["x > 0 AND region <> 'west'", "x > 0"])
    assert one(fitted, "ate")["status"] == inside["status"] == outside["vs_everybody_status"] == "no_overlap"
    assert inside["estimate"] is inside["vs_today"] is outside["vs_everybody"] is None
    assert outside["status"] == outside["vs_today_status"] == "ok"
    rest = one(fit(duckdb.connect(), frame[frame.region != "west"]), "policy", rule_sql="x > 0")
    assert outside["total"] == approx(rest["total"], rel=1e-5)
    assert outside["vs_today"] * len(frame) == approx(rest["vs_today"] * (frame.region != "west").sum(), rel=1e-5)


@pytest.mark.slow
def test_bias_is_judged_on_the_rows_that_the_rule_treats():
    rng = np.random.default_rng(1)
    x, flag = rng.normal(size=20_000), rng.integers(0, 2, 20_000)
    z = rng.random(20_000) < 0.5 + 0.05 * np.tanh(x) * (2 * flag - 1)
    frame = pd.DataFrame({"z": z, "x": x, "flag": flag, "y": z + 8 * x * flag + rng.normal(size=20_000)})
    fitted = fit(duckdb.connect(), frame, covariates=["x", "flag"])
    confounded, segment = one(fitted, "policy", rule_sql="flag = 1"), fitted.rows("ate", segment="flag")[1]
    assert confounded["status"] == "imbalanced"
    assert confounded["bias"] == approx(segment["bias"] * flag.mean())
    assert confounded["estimate"] - confounded["bias"] == approx(flag.mean(), abs=0.1)


@pytest.mark.slow
def test_groups_and_segments_each_have_their_own_curve():
    frame = pd.concat([customers(1200, seed).assign(shop=seed) for seed in range(2)] + [campaign(4).assign(shop=9)])
    fitted = fit(duckdb.connect(), frame, by="shop")
    alone = fit(duckdb.connect(), frame[frame.shop == 1])
    asked = {"rank_sql": "x", "bins": 3, "segment": "flag"}
    rows = pd.DataFrame(fitted.rows("uplift", **asked))
    figures = ["flag", "cutoff", "estimate", "std_error"]
    assert rows[rows.shop == 1][figures].to_numpy() == approx(alone.uplift(**asked).df()[figures].to_numpy())
    assert set(rows[rows.shop == 9].status) == {"too_few_rows"} and rows[rows.shop == 9].estimate.isna().all()
    assert [row["status"] for row in fitted.rows("policy", rule_sql="x > 0")] == ["ok", "ok", "too_few_rows"]
    pooled = one(fitted, "policy", rule_sql="true", across_groups=True)
    assert pooled["estimate"] == approx(one(fitted, "ate", across_groups=True)["estimate"])


@pytest.mark.slow
def test_the_bootstrap_a_baseline_and_counts(mailed):
    frame, fitted = mailed
    names = [name for pair in GAINS.values() for name in pair]

    def figures(fitted, **more):
        row = one(fitted, "policy", rule_sql="x > 0", cost=2, **more)
        return [row[name] for name in names]

    assert figures(fitted, se="bootstrap", replicates=4000) == approx(figures(fitted), rel=0.05)
    assert figures(fitted, baseline="before") == approx(figures(fitted, outcome_sql="y - before"))
    counted = frame.assign(n=1 + frame.id % 2)
    repeated = counted.loc[counted.index.repeat(counted.n)]
    assert figures(fit(duckdb.connect(), counted, frequency="n")) == approx(figures(fit(duckdb.connect(), repeated)))


@pytest.mark.parametrize(
    ("macro", "question", "complaint"),
    [
        ("policy", {}, "Say whom to treat"),
        ("policy", {"rule_sql": "x"}, "true or false"),
        ("policy", {"rule_sql": '"Y" > 5'}, "cannot use the treatment or the outcome"),
        ("policy", {"rule_sql": "random() < 0.5"}, "cannot draw"),
        ("policy", {"rule_sql": "x > 0", "estimand": "ato"}, "no set of rows"),
        ("policy", {"rule_sql": "x > 0", "cost": "z"}, "0 for every control"),
        ("uplift", {}, "who comes first"),
        ("uplift", {"rank_sql": "x + z"}, "cannot use the treatment"),
        ("uplift", {"rank_sql": "region"}, "not numeric"),
        ("uplift", {"rank_sql": "x", "bins": 101}, "at most 100"),
    ],
)
def test_questions_that_cannot_be_answered(mailed, macro, question, complaint):
    with pytest.raises(InputError, match=complaint):
        mailed[1].rows(macro, **question)


def test_a_fit_balanced_for_the_treated_does_not_answer_for_all_rows():
    with pytest.raises(InputError, match="balanced for the ATT, not for all rows"):
        fit(duckdb.connect(), campaign(300), method="entropy", estimand="ATT").rows("policy", rule_sql="x > 0")
