import duckdb
import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, campaign, fit, needs_reference, one, reference

import duckipw


def before_and_after(rows=1500):
    """The treated start higher for a reason that no covariate shows."""
    frame = campaign(rows)
    frame["before"] = 20 + 3 * frame.z + np.random.default_rng(1).normal(0, 4, rows)
    return frame.assign(change=frame.y - 5, y=frame.before + frame.y - 5, shop=frame.id % 60)


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as con:
        fit(con, before_and_after(), baseline="before", outcome_model="linear")
        fit(con, outcome="change", outcome_model="linear", name="change")
        yield con


@needs_reference
@pytest.mark.parametrize("options", [{}, {"covariates": []}, {"sampling_weights": "sw"}], ids=str)
def test_agrees_with_drdid(options):
    known, con = reference("designs/did_lalonde"), duckdb.connect()
    cases = {case["method"]: case["results"] for case in known["cases"] if case["options"] == options}
    frame = pd.read_csv(REFERENCE / "lalonde.csv")
    given = {
        "treatment": "treat",
        "outcome": "re78",
        "baseline": "re75",
        "sample_weight": options.get("sampling_weights"),
    }
    given["covariates"] = options.get("covariates", known["spec"]["covariates"])
    fitted = fit(con, frame, outcome_model="linear", **given)
    found = {"ipw": one(fitted), "dr": one(fitted, estimator="aipw")}
    found["dr_improved"] = one(fit(con, method="ipt", estimand="ATT", **given))
    for method, wanted in cases.items():
        assert found[method]["estimate"] == pytest.approx(wanted["estimate"], rel=1e-7)
        assert found[method]["std_error"] == pytest.approx(wanted["se"], rel=1e-6)


@pytest.mark.parametrize(
    ("macro", "arguments"),
    [
        ("att", {}),
        ("ato", {"estimator": "aipw"}),
        ("ate", {"se": "fixed"}),
        ("att", {"se": "bootstrap", "replicates": 50}),
    ],
)
def test_the_effect_is_that_on_the_change(con, macro, arguments):
    found, wanted = (one(duckipw.load(con, "t", name), macro, **arguments) for name in (None, "change"))
    for column in ("estimate", "std_error", "naive_difference"):
        assert found[column] == pytest.approx(wanted[column], rel=1e-9)


def test_means_and_lift_are_in_levels(con):
    frame, fitted = before_and_after(), duckipw.load(con, "t")
    row, treated = one(fitted), frame.y[frame.z == 1]
    assert row["mean_treated"] == pytest.approx(treated.mean())
    assert row["lift"] == pytest.approx(row["estimate"] / (treated.mean() - row["estimate"]))
    assert fitted.rows("means")[1]["std_error"] == pytest.approx(treated.std(ddof=0) / len(treated) ** 0.5)


def test_a_call_may_name_its_own_or_none(con):
    plain, fitted = duckipw.load(con, "t", "change"), duckipw.load(con, "t")
    assert one(plain, outcome="y", baseline="before")["estimate"] == pytest.approx(one(fitted)["estimate"])
    assert one(fitted, baseline=[])["estimate"] == pytest.approx(one(plain, outcome="y")["estimate"])
    both = plain.rows("att", outcome=["change", "y"], baseline=["shop", "before"])
    assert both[1]["mean_control"] == pytest.approx(one(fitted)["mean_control"])


def test_a_missing_baseline_follows_missing_outcome():
    frame, con = before_and_after(400), duckdb.connect()
    frame["gappy"] = frame.before.where(frame.id % 9 > 0)
    frame = frame.assign(zeroed=frame.gappy.fillna(0), seen=frame.y.where(frame.gappy.notna()))
    fitted = fit(con, frame, baseline="gappy", cluster="shop")
    with pytest.raises(duckipw.InputError, match="The baseline is NULL"):
        one(fitted)
    for policy, same in (("zero", {"baseline": "zeroed"}), ("drop", {"outcome": "seen", "baseline": "before"})):
        found, wanted = one(fitted, missing_outcome=policy), one(fitted, missing_outcome=policy, **same)
        # Only the fit's own outcome and baseline are checked for bias.
        assert found == pytest.approx(
            wanted | {name: found[name] for name in ("outcome", "bias", "reasons", "message")}
        )


def test_a_changed_baseline_makes_the_outcome_model_stale():
    con = duckdb.connect()
    fitted = fit(con, before_and_after(300), baseline="before", outcome_model="linear")
    con.execute("UPDATE t SET before = 0 WHERE id = 3")
    with pytest.raises(duckipw.StaleError):
        one(fitted, estimator="aipw")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": "change"}, "Each outcome needs its own baseline"),
        ({"baseline": "Y"}, "names an outcome"),
        ({"per": "shop"}, "A rate has no baseline"),
        ({"baseline": "shop", "estimator": "aipw"}, "not fitted with this baseline"),
        ({"baseline": [], "estimator": "aipw"}, "not fitted with this baseline"),
    ],
)
def test_refusals(con, arguments, message):
    with pytest.raises(duckipw.InputError, match=message):
        one(duckipw.load(con, "t"), **arguments)
