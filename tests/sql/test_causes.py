"""A message names the real cause, and its remedy gives a right answer. The effect is 1 throughout."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from support import COVARIATES, campaign, fit, one

import duckipw
from duckipw import jobs
from duckipw.disclosure import Disclosed


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def assert_right(row):
    assert row["status"] == "ok" and abs(row["estimate"] - 1) < 3 * row["std_error"], row


def spoiled(kind):
    frame = campaign()
    unknown, age = frame.id % 40 == 0, (45 + 10 * frame.x).round()
    return frame.assign(
        x={
            "-999": age.mask(unknown, -999),
            "9999 or -999": age.mask(unknown, -999).mask(frame.id % 80 == 1, 9999),
            "99999999": age.mask(frame.id == frame.id[frame.z == 0].min(), 99_999_999),
            "1900-01-01": (pd.Timestamp("2020-01-01") + pd.to_timedelta(10 * age, "D")).mask(unknown, "1900-01-01"),
        }[kind]
    )


@pytest.mark.parametrize("value", ["-999", *slow("9999 or -999", "99999999", "1900-01-01")])
def test_a_far_value_is_named_with_a_remedy_that_works(con, value):
    fitted = fit(con, spoiled(value))
    row = one(fitted)
    assert row["status"] == "imbalanced" and re.match(f"x (is|=) {value} in", row["message"])
    assert (value in Disclosed(fitted).rows("att", {})[0]["message"]) == (value != "99999999")  # one row's
    assert_right(
        one(fit(con, covariates=[re.search("Refit with (.*?) in its place", row["message"])[1], *COVARIATES[1:]]))
    )


@pytest.mark.slow
def test_a_far_value_counts_only_where_it_does_harm(con):
    harmless = campaign(seed=1).assign(wave="b")
    first, second = fit(
        con, pd.concat([spoiled("-999").assign(wave="a"), harmless.eval("x = 45 + 10 * x")]), by="wave"
    ).rows("att")
    assert "far_values" in first["reasons"] and second["status"] == "ok"
    noise = np.random.default_rng(5).normal(size=2000)
    row = one(
        fit(con, harmless.assign(other=np.where(harmless.id % 30, noise, -999)), covariates=[*COVARIATES, "other"])
    )
    assert "far_values" not in row["reasons"]


@pytest.mark.slow
@pytest.mark.parametrize("value, rows", [(1e6, 1), (-1e30, 1), (999_999, 100)])
def test_a_far_value_is_named_when_it_shows_as_lack_of_overlap(con, value, rows):
    frame = campaign()
    frame.loc[frame.index[frame.z == 1][:rows], "x"] = value
    message = one(fit(con, frame), "ate")["message"]
    assert re.match("x .* far from its other values", message) and "separated" not in message


def test_a_code_fitted_as_a_number_is_named_if_its_levels_differ(con):
    frame = campaign().assign(
        zip=lambda f: f.region.map({"east": 100, "west": 205, "north": 300}), store=lambda f: f.id % 9
    )
    row = one(fit(con, frame, covariates=["x", "flag", "zip", "store"]))
    assert row["status"] == "imbalanced" and "zip in categorical" in row["message"]
    assert "with store in" not in row["message"] and "auto" not in row["message"]
    assert_right(one(fit(con, covariates=["x", "flag", "zip", "store"], categorical="zip")))


def test_repeated_rows_are_unstable_in_their_own_group(con):
    frame = pd.concat([*[campaign(800).assign(wave="a")] * 3, campaign(800, 1).assign(wave="b")])
    fitted = fit(con, frame, by="wave")
    first, second = fitted.rows("att")
    assert (first["status"], second["status"]) == ("unstable", "ok") and "one row for each id" in first["message"]
    assert one(fitted, across_groups=True)["status"] == "unstable"
    assert_right(one(fit(con, frame.drop_duplicates(), by="wave"), across_groups=True))


@pytest.mark.parametrize("outcome", ["y", None])
def test_no_covariates_passes_a_check_only_if_accepted(con, outcome):
    fitted = fit(con, campaign(500), covariates=[], outcome=outcome)
    assert [found.status for found in jobs.check(fitted)] == ["unadjusted"]
    assert not jobs.check(fitted, accept="unadjusted")
    assert "randomised" in one(fitted, outcome="y")["message"]


def test_heavy_tails_in_a_randomised_test_are_unstable_and_not_sparse(con):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"z": rng.integers(0, 2, 3000), "y": rng.lognormal(0, 2.2, 3000) * (rng.random(3000) > 0.006)})
    row = one(fit(con, frame, covariates=[]))
    assert row["status"] == "unstable" and "heavy-tailed" in row["message"]
    assert "sparse" not in row["message"] + row["reasons"] and "unadjusted" in row["reasons"]


def test_one_row_with_all_the_weight_is_no_constant_outcome(con):
    frame = campaign(500).assign(given=0.5)
    frame.loc[frame.id[frame.z == 0].min(), ["given", "y"]] = 1 - 2e-15, frame.y[frame.z == 1].mean()
    assert "never varies" not in one(fit(con, frame, score="given"))["message"]


@pytest.mark.parametrize("later", ["minutes", *slow("opened", "link")])
def test_a_covariate_that_only_the_treated_have_is_called_out(con, later):
    frame = campaign().assign(opened=lambda f: f.z * (f.id % 3 == 0))
    frame = frame.assign(minutes=frame.opened * (1 + frame.id % 7), link=np.where(frame.opened, frame.region, "none"))
    fitted = fit(con, frame, covariates=[*COVARIATES, later])
    row = one(fitted)
    assert row["status"] == "no_overlap"
    for message in (row["message"], one(fitted, "ato")["message"]):
        assert re.search(f"Only treated rows vary in {later}.* recorded after", message)


def test_no_remedy_makes_a_response_to_the_treatment_ok(con):
    frame = campaign().assign(opened=lambda f: f.z * (f.id % 3 == 0), visits_after=lambda f: f.id % 5)
    fitted = fit(con, frame, covariates=[*COVARIATES, "opened"])
    assert not re.search("trim|ATO", one(fitted)["message"])
    trimmed = fit(con, covariates=[*COVARIATES, "opened"], trim=(0.05, 0.95))
    assert one(trimmed)["status"] == one(trimmed, "ato")["status"] == "imbalanced"
    row = one(fit(con, covariates=[*COVARIATES, "visits_after"]))
    assert row["status"] == "ok" and "The name of visits_after" in row["message"]
    earlier = fit(con, frame.rename(columns={"opened": "opened_before"}), covariates=[*COVARIATES, "opened_before"])
    assert_right(one(earlier, "ato"))


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_the_covariate_that_cannot_be_balanced_is_named(con, estimand):
    frame = campaign(800).assign(spend=lambda f: np.random.default_rng(1).normal(size=800) + 9 * f.z)
    with pytest.raises(duckipw.FitError, match="overlap on spend"):
        fit(con, frame, covariates=[*COVARIATES, "spend"], method="entropy", estimand=estimand)


def three_arms(rows=3000, seed=0):
    return campaign(rows, seed).assign(z=lambda f: f.z * (1 + f.id % 2))


def test_three_arms_name_the_absent_level_and_count_all_its_rows(con):
    frame = three_arms().assign(day=lambda f: (f.id % 5).astype(str))
    for arms in ([1, 2], [2]):
        held = frame[(frame.day != "4") | frame.z.isin(arms)]
        for row in fit(con, held, covariates=["x", "day"], control=0).rows("ate"):
            assert f"{(held.day == '4').sum()} rows have day = 4, and none is in the arm 0" in row["message"]


@pytest.mark.parametrize("arguments", [{}, *slow({"outcome_model": "linear"})], ids=str)
def test_a_group_without_one_arm_keeps_its_other_contrast(con, arguments):
    lacking, calling = three_arms(1500, 1).query("z < 2"), {"estimator": "aipw"} if arguments else {}
    fitted = fit(
        con, pd.concat([three_arms(900).assign(wave="a"), lacking.assign(wave="b")]), by="wave", control=0, **arguments
    )
    alone = fit(con, lacking, "alone", **arguments)
    for macro in ("att", "ate"):
        kept, lost = fitted.rows(macro, **calling)[2:]
        expected = one(alone, macro, **calling)
        assert (kept["estimate"], kept["std_error"]) == approx((expected["estimate"], expected["std_error"]))
        assert (kept["status"], lost["status"]) == ("ok", "too_few_rows")
    assert [row["status"] for row in fitted.rows("ato")[2:]] == ["too_few_rows"] * 2


@pytest.mark.slow
def test_a_group_has_the_figures_that_it_has_alone(con):
    own = campaign().assign(x=lambda f: np.exp(0.6 * f.x), wave="a")
    together = fit(con, pd.concat([own, campaign(seed=1).eval("x = 10 + 5 * x").assign(wave="b")]), by="wave")
    expected = {row["metric"]: row["value"] for row in fit(con, own, "alone").rows("diagnostics")}
    assert {r["metric"]: r["value"] for r in together.rows("diagnostics") if r["wave"] == "a"} == approx(expected)


@pytest.mark.parametrize("arguments", [{}, *slow({"trim": (0.1, 0.9)})], ids=str)
def test_a_total_without_many_of_its_groups_is_not_ok(con, arguments):
    frame = pd.concat([campaign().assign(wave="a"), campaign(200, 1).assign(wave="b", z=1)])
    fitted = fit(con, frame, by="wave", **arguments)
    row = one(fitted, across_groups=True)
    assert row["status"] == "weak_overlap" and "200 rows in all" in row["message"]
    assert one(fitted, "roi", cost=1, across_groups=True)["status"] == "weak_overlap"
    assert one(fitted, "atu", across_groups=True)["status"] == "ok"  # every control is in a group that was fitted


def test_missing_values_point_to_the_design_that_handles_them(con):
    frame = campaign().assign(y=lambda f: f.y.mask(f.id % 5 == 0), z=lambda f: f.z.mask(f.id % 7 == 0))
    message = one(fit(con, frame, missing_outcome="weight"))["message"]
    assert all(words in message for words in ("in_trial", "assumes", "ipw_survival"))
