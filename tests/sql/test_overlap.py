"""Separation ends in a named cause, never in a matrix error or a confident number."""

import numpy as np
import oracle
import pytest
from support import COVARIATES, campaign, fit, one

import duckipw


def effects(result):
    return {row["estimand"]: row for row in result.rows("effects")}


def with_tier(rows, arm):
    """A campaign in which `rows` rows, all of one arm, have tier = 'vip'."""
    frame = campaign()
    return frame.assign(tier=np.where(frame.index.isin(frame.index[frame.z == arm][:rows]), "vip", "basic"))


def test_a_level_that_is_always_treated_leaves_the_att_unsupported(con):
    frame = with_tier(150, arm=1)
    result = fit(con, frame, covariates=[*COVARIATES, "tier"])
    found = effects(result)
    for estimand in ("ATT", "ATE"):
        assert (found[estimand]["status"], found[estimand]["estimate"]) == ("no_overlap", None)
        assert "150 rows with tier = vip" in found[estimand]["message"]
        assert "trim" in found[estimand]["message"]
    assert found["ATU"]["status"] == one(result, "ato")["status"] == "ok"

    trimmed = one(fit(con, covariates=[*COVARIATES, "tier"], trim=(0.001, 0.999)))
    assert trimmed["estimate"] == pytest.approx(oracle.att(frame[frame.tier == "basic"]), rel=1e-7)


def test_a_level_that_is_never_treated_harms_only_the_estimands_that_include_it(con):
    frame = with_tier(150, arm=0)
    found = effects(fit(con, frame, covariates=[*COVARIATES, "tier"]))
    assert found["ATT"]["status"] == "ok"
    assert found["ATT"]["estimate"] == pytest.approx(oracle.att(frame[frame.tier == "basic"]), rel=1e-7)
    without = one(fit(con, frame[frame.tier == "basic"], "rest"))
    assert found["ATT"]["std_error"] == pytest.approx(without["std_error"], rel=1e-6)
    assert found["ATE"]["status"] == found["ATU"]["status"] == "no_overlap"
    assert "150 rows with tier = vip" in found["ATE"]["message"]


def test_a_few_rows_without_a_counterpart_give_an_estimate_and_a_warning(con):
    row = one(fit(con, with_tier(4, arm=1), covariates=[*COVARIATES, "tier"]))
    assert row["status"] == "weak_overlap"
    assert "4 rows with tier = vip" in row["message"]
    assert row["ci_low"] < 1 < row["ci_high"]


@pytest.mark.parametrize("method", ["logit", "probit"])
def test_a_threshold_rule_separates_everyone(con, method):
    frame = campaign(500).eval("z = x > 0.2")
    result = fit(con, frame, method=method)
    for row in [*result.rows("effects"), one(result, "ato")]:
        assert (row["status"], row["estimate"], row["std_error"]) == ("no_overlap", None, None)
        assert "by x" in row["message"]


def test_a_copy_of_the_treatment_is_named(con):
    row = one(fit(con, campaign(500).eval("opened = z"), covariates=["x", "opened"]))
    assert row["status"] == "no_overlap"
    assert "opened" in row["message"]


def test_exact_balance_that_cannot_be_had_is_an_error_naming_the_level(con):
    with pytest.raises(duckipw.FitError, match="tier"):
        fit(con, with_tier(150, arm=1), covariates=[*COVARIATES, "tier"], method="entropy", estimand="ATT")


def test_separation_in_one_group_stays_in_that_groups_row(con):
    frame = campaign(1200).eval("wave = id % 3")
    frame.loc[frame.wave == 1, "z"] = (frame.x > 0).astype(int)
    frame.loc[frame.wave == 2, "z"] = 0
    rows = fit(con, frame, by="wave").rows("att")
    assert [row["status"] for row in rows] == ["ok", "no_overlap", "too_few_rows"]
    assert rows[0]["estimate"] == pytest.approx(oracle.att(frame[frame.wave == 0]), rel=1e-7)


def test_a_rare_treatment_in_a_table_sorted_by_arm_converges(con):
    frame = campaign(300_000)[["x", "y"]]
    frame["z"] = (np.random.default_rng(1).random(len(frame)) < 0.001 * np.exp(0.5 * frame.x)).astype(int)
    row = one(fit(con, frame.sort_values("z"), covariates=["x"]))
    assert row["status"] == "ok"
    assert row["estimate"] == pytest.approx(oracle.att(frame, ["x"]), rel=1e-7)


@pytest.mark.parametrize("lost", ["x > 1", "region == 'east'"])
@pytest.mark.parametrize("macro", ["att", "ate", "ato"])
def test_a_kind_of_row_that_is_never_followed_up_cannot_be_weighted_for(con, lost, macro):
    frame = campaign(4000)
    gone = frame.eval(lost)
    row = one(fit(con, frame.assign(y=frame.y.mask(gone)), missing_outcome="weight"), macro)
    assert row["status"] == "no_overlap" and row["estimate"] is None
    assert "never followed up" in row["message"]
    assert int(row["message"].split()[0]) == pytest.approx(gone.sum(), rel=0.01)


def test_a_level_that_one_arm_lost_to_follow_up_is_named(con):
    frame = campaign(4000)
    frame["y"] = frame.y.mask(frame.eval("region == 'east' and z == 0 or id % 7 == 0"))
    row = one(fit(con, frame, missing_outcome="weight"))
    assert row["status"] == "no_overlap"
    assert "region = east are treated, and no such row of the other arm has an outcome" in row["message"]
