"""Input that would be fitted as something other than what the user means."""

import re

import numpy as np
import oracle
import pandas as pd
import pytest
from pytest import approx
from support import campaign, fit, load, one

import duckipw
from duckipw.frame.formulas import refuse_formulas

FRAME = campaign(600)
DAYS = pd.Timestamp("2022-01-01") + pd.to_timedelta((FRAME.x * 100).round(), "D")
TYPES = dict.fromkeys(["z", "x", "u", "v", "a + b"], "DOUBLE")


def refusal(con, frame=None, **arguments):
    with pytest.raises(duckipw.InputError) as raised:
        fit(con, frame, **arguments)
    return str(raised.value)


@pytest.mark.parametrize(
    "entry",
    ["x + u", "x+u+v", "x + ln(u) - 1", "1 + x + u", "x + spline(u)", '"x" + "u"', "x + I(x^2)", "x*u", "x * u * v",
     "log(x) * u", "x*u + v", "(x + u) * v", "(x + u)^2", "x:u", "x + u + x:u", "z ~ x + u", "~ x + u", "z ~ .",
     "z~x*u", "z ~ C(x) + u"],
)  # fmt: skip
def test_a_formula_is_refused(entry):
    with pytest.raises(duckipw.InputError, match=f"{re.escape(repr(entry))}.*formula"):
        refuse_formulas(TYPES, [entry], "z")


@pytest.mark.parametrize(
    "entry",
    ["(x + u)", "(x * u)", "ln(1 + x)", "ln(x + u)", "x + 1", "x - u", "x - u + 1", "x / u", "x * x", "x^2", "x * 1.0",
     "(x + u) / 2", "x + u > 3", "spline(x + u)", "a + b", "x::INTEGER", "x ~ 'a+'", "x[1:2]", "pow(x + u, 2)"],
)  # fmt: skip
def test_an_expression_is_no_formula(entry):
    assert refuse_formulas(TYPES, [entry], "z") is None


def test_a_sum_takes_parentheses_and_a_product_may_stand_beside_its_factors(con):
    assert "(x + flag)" in refusal(con, FRAME, covariates="x + flag")
    frame = FRAME.assign(total=FRAME.x + FRAME.flag, product=FRAME.x * FRAME.flag)
    assert one(fit(con, covariates="(x + flag)"))["estimate"] == approx(oracle.att(frame, ["total"]))
    crossed = one(fit(con, covariates=["x", "flag", "x * flag"]))
    assert crossed["estimate"] == approx(oracle.att(frame, ["x", "flag", "product"]))


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%d/%m/%Y", "%m/%d/%y", "%b %d, %Y", "%Y%m%d"])
def test_dates_held_as_text_are_refused(con, layout):
    frame = FRAME.assign(day=DAYS.dt.strftime(layout))
    assert re.search("'day' holds dates as text.*Cast", refusal(con, frame, covariates=["day"]))


@pytest.mark.parametrize(
    "stored",
    [
        "strftime(day, '%Y-%m-%d')",
        "if(day IS NULL, 'unknown', strftime(day, '%Y-%m-%d'))",
        "CAST(strftime(day, '%Y%m%d') AS INTEGER)",
        "coalesce(CAST(strftime(day, '%Y%m%d') AS DOUBLE), 0)",
        "CAST(strftime(day, '%Y%m%d%H%M%S') AS BIGINT)",
    ],
)
def test_the_cast_that_is_advised_gives_the_fit_of_real_dates(con, stored):
    load(con, FRAME.assign(day=DAYS.where(FRAME.id % 9 > 0)), "raw")
    con.execute(f"CREATE TABLE t AS SELECT *, {stored} AS written FROM raw")
    advised = re.search(r"Cast it: (.*?\))\. ", refusal(con, covariates=["written"]))[1]
    assert one(fit(con, covariates=[advised]))["estimate"] == approx(one(fit(con, covariates=["day"]))["estimate"])


def test_months_written_as_numbers_are_refused(con):
    frame = FRAME.assign(month=DAYS.dt.strftime("%Y%m").astype(int))
    advised = re.search(r"Cast it: (.*?\))\. ", refusal(con, frame, covariates=["month"]))[1]
    found = con.sql(f"SELECT CAST({advised} AS VARCHAR) AS day FROM t ORDER BY id").df().day
    assert list(found) == list(DAYS.dt.strftime("%Y-%m-01"))


def test_cohorts_and_amounts_that_resemble_dates_are_fitted(con):
    amounts = np.random.default_rng(0).integers(19_500_101, 20_221_231, 600)
    amounts[:2] = 19_500_101, 20_221_231
    cohort = pd.date_range("2022-01-01", periods=25).strftime("%Y-%m-%d")[FRAME.id % 25]
    frame = FRAME.assign(amount=amounts, cohort=cohort, march=20_220_301 + FRAME.id % 31)
    covariates = ["amount", "cohort", "march"]
    expected = oracle.att(frame.assign(amount=amounts / 1e6 - 20, march=FRAME.id % 31), covariates)
    assert one(fit(con, frame, covariates=covariates))["estimate"] == approx(expected)


def test_dates_named_in_categorical_are_levels(con):
    frame = FRAME.assign(day=pd.date_range("2022-01-01", periods=40).strftime("%Y-%m-%d")[FRAME.id % 40])
    assert "categorical" in refusal(con, frame, covariates=["day"])
    assert one(fit(con, covariates=["day"], categorical="day"))["estimate"] == approx(oracle.att(frame, ["day"]))


@pytest.mark.parametrize("entry", ["round(x / 2)", "round(CAST(x / 2 AS FLOAT))"])
def test_minus_zero_is_the_level_zero(con, entry):
    rows = fit(con, FRAME.query("abs(x) < 2.9"), covariates=[entry], categorical=entry).rows("balance")
    assert [row["level"] for row in rows] == ["-1.0", "0.0", "1.0"]


@pytest.mark.parametrize("joined", ["1", "true", "1e0", "'mail'"])
def test_controls_left_null_by_a_join(con, joined):
    load(con, FRAME, "raw")
    con.execute(f"CREATE TABLE t AS SELECT * REPLACE (if(z = 1, {joined}, NULL) AS z) FROM raw")
    message = refusal(con)
    assert f"NULL in {(FRAME.z == 0).sum()} rows" in message and "LEFT JOIN" in message
    con.execute(f"UPDATE t SET z = {re.search(r'coalesce.*[)]', message)[0]}")
    assert one(fit(con, treated="mail" if "mail" in joined else None))["estimate"] == approx(oracle.att(FRAME))


@pytest.mark.parametrize("arguments", [{}, {"control": "none"}])
def test_the_controls_of_two_treatments_left_null(con, arguments):
    frame = FRAME.assign(z=np.where(FRAME.z, np.where(FRAME.id % 2, "mail", "call"), None))
    assert "coalesce(\"z\", 'none')" in refusal(con, frame, **arguments)
