"""Results that would mislead if their status or interval were taken at face value."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from support import CALLS, campaign, fit, one

import duckipw
from duckipw.spec.calls import COLUMNS, MACROS


def test_shifting_a_signed_outcome_leaves_its_interval_alone(con):
    frame = campaign(150)
    fitted = fit(con, frame)
    far = one(fitted)
    con.execute(f"UPDATE t SET y = y - {far['mean_control']} + 0.002")
    near = one(fitted)
    assert (near["ci_low"], near["ci_high"]) == approx((far["ci_low"], far["ci_high"]))


def test_a_sparse_outcome_gets_a_wider_interval_that_agrees_with_its_p_value(con):
    frame, rng = campaign(), np.random.default_rng(2)
    frame["y"] = (rng.random(len(frame)) < 0.03) * rng.lognormal(3, 1.5, len(frame))
    fitted = fit(con, frame)
    row = one(fitted)
    assert row["status"] == "unstable" and "sparse" in row["message"]
    assert row["ci_high"] - row["ci_low"] > 1.2 * 2 * 1.96 * row["std_error"]
    edge = one(fitted, level=1 - row["p_value"])
    assert min(abs(edge["ci_low"]), abs(edge["ci_high"])) == approx(0, abs=1e-9)


def test_an_arm_without_events_is_no_proof(con):
    con.execute("CREATE TABLE t AS SELECT i < 60 AS z, i >= 60 AND i % 66 = 0 AS y, 0 AS never FROM range(4000) r(i)")
    row, never = fit(con, covariates=[]).rows("att", outcome=["y", "never"])
    assert row["ci_low"] < 0 < row["ci_high"] and row["p_value"] > 0.2
    assert row["status"] == never["status"] == "unstable"


def test_a_gap_in_one_arm_spares_the_other_contrast(con):
    frame, rng = campaign(3000), np.random.default_rng(1)
    frame["z"] = np.where(frame.flag * rng.random(3000) > 0.5, "sms", rng.choice(["none", "email"], 3000))
    email, sms = fit(con, frame, control="none").rows("ate")
    assert (email["status"], sms["status"]) == ("ok", "no_overlap") and "flag = 0" in sms["message"]


@pytest.mark.parametrize("arguments", [{}, {"score": "given"}, {"method": "boosting"}], ids=str)
def test_a_level_with_one_arm_is_named_whatever_made_the_scores(con, arguments):
    frame = campaign().assign(given=0.5)
    frame["tier"] = np.where((frame.z == 1) & (frame.id % 10 == 0), "gold", "standard")
    row = one(fit(con, frame, covariates=["x", "tier"], **arguments))
    assert (row["status"], row["estimate"]) == ("no_overlap", None)
    assert f"all {(frame.tier == 'gold').sum()} rows with tier = gold" in row["message"]


def test_pooling_groups_notices_one_that_lost_an_arm(con):
    frame = campaign(4000).assign(wave=lambda f: np.where(f.id % 4 == 0, "b", "a"))
    frame["y"] = frame.y.mask((frame.wave == "b") & (frame.z == 0))
    row = one(fit(con, frame, by="wave"), across_groups=True, missing_outcome="drop")
    assert row["status"] == "no_overlap" and "wave" in row["message"]


def test_a_group_with_one_arm_is_not_blamed_on_trimming(con):
    frame = pd.concat([campaign().assign(wave="a"), campaign(200).assign(wave="b", z=1)])
    _, row = fit(con, frame, by="wave", trim=(0.2, 0.8)).rows("att")
    assert (row["status"], row["n_treated"]) == ("too_few_rows", 200) and "trimming" not in row["message"]


def test_a_spline_of_a_mostly_zero_covariate_has_all_its_terms(con):
    frame = campaign().assign(spend=lambda f: np.exp(f.x) * (f.id % 7 == 0))
    assert len(fit(con, frame, covariates=["spline(spend)"]).rows("model")) == 6


def test_an_infinite_outcome_is_an_error_in_either_arm(con):
    fitted = fit(con, campaign())
    con.execute("UPDATE t SET y = 'inf' WHERE id = (SELECT min(id) FROM t WHERE z = 0)")
    with pytest.raises(duckipw.InputError, match="infinite"):
        fitted.rows("att")


def test_the_declared_columns_are_the_results_columns(con):
    fitted = fit(con, campaign().assign(before=lambda f: f.x**2))
    given = {"outcome": "before", "missing_outcome": "drop", "ks": True, "segment": "region"}
    for name, needed in CALLS.items():
        if (macro := MACROS[name]).kind in COLUMNS:
            found = fitted.query(name, **needed | {k: v for k, v in given.items() if k in macro.arguments}).columns
            assert tuple(column for column in found if column != "region") == COLUMNS[macro.kind]


def test_a_rare_conversion_gets_the_plain_interval(con):
    frame = campaign(2000).assign(y=np.random.default_rng(3).random(2000) < 0.015)
    row = one(fit(con, frame))
    assert row["ci_high"] - row["ci_low"] == approx(2 * 1.959964 * row["std_error"])
    assert "sparse" not in row["message"]


def test_a_list_is_refused_where_one_value_is_wanted(con):
    fitted = fit(con, campaign(500))
    assert len(fitted.rows("att", outcome=pd.Index(["y", "id"]))) == 2
    with pytest.raises(duckipw.InputError, match="per takes one value"):
        fitted.rows("att", per=["x", "flag"])


def test_nested_shorthands_are_refused_by_name(con):
    with pytest.raises(duckipw.InputError, match="cannot stand inside"):
        fit(con, campaign(500), covariates=["interact(spline(x), region)"])


def test_an_arm_without_any_outcome_is_named_and_spares_the_other_segments(con):
    frame = campaign(800).assign(side=lambda d: d.index % 2)
    fitted = fit(con, frame.assign(y=frame.y.where((frame.side == 0) | (frame.z == 1))))
    with pytest.raises(duckipw.InputError, match="missing_outcome"):
        fitted.rows("att", segment="side")
    whole, emptied = fitted.rows("att", segment="side", missing_outcome="drop")
    assert whole["std_error"] > 0 and emptied["status"] == "too_few_rows"
