"""In every design, a covariate that misleads the model is named, with a remedy that works. The effect is 1."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import fit

from duckipw.disclosure import Disclosed

PANEL = {"unit": "id", "time": "t"}
DESIGNS = {
    "rollout": (PANEL, "att", {}, "estimate", "std_error"),
    "sequence": (PANEL, "regimes", {"model": "cumulative", "regimes": "001"}, "estimate", "std_error"),
    "dose": ({"method": "normal"}, "dose_response", {"doses": 1, "degree": 1}, "slope", "slope_std_error"),
}


def table(design, units=1500):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(units), "x": rng.integers(-4, 5, units)})
    if design == "dose":
        frame["z"] = 1 + 0.15 * frame.x + rng.normal(size=units)
        gain = frame.z
    else:
        frame["joins"] = rng.random(units) < expit(0.15 * frame.x)
        frame = frame.merge(pd.DataFrame({"t": [1, 2, 3]}), how="cross")
        drawn = rng.random(len(frame)) < expit(0.15 * frame.x)
        frame["z"] = 1 * (frame.joins & (frame.t == 3) if design == "rollout" else drawn)
        gain = frame.groupby("id").z.cumsum()
    frame["y"] = gain + 0.3 * frame.x * frame.get("t", 1) + rng.normal(size=len(frame))
    return frame.assign(age=(45 + 3 * frame.x).mask(frame.id % 40 == 0, -999), store_id=(frame.x + 4) * 4 % 9)


def answer(con, design, frame=None, **arguments):
    roles, macro, asked, estimate, error = DESIGNS[design]
    fitted = fit(con, frame, design=design, **roles, **arguments)
    row = fitted.rows(macro, **asked)[-1]
    return fitted, row | {"is_right": row["status"] == "ok" and abs(row[estimate] - 1) < 3 * row[error]}


@pytest.mark.parametrize("design", DESIGNS)
def test_a_placeholder_is_named(con, design):
    fitted, row = answer(con, design, table(design), covariates="age")
    assert row["status"] == "imbalanced" and "age is -999" in row["message"]
    assert {check["status"] for check in fitted.rows("diagnostics") if check["metric"] == "has_far_values"} == {
        "imbalanced"
    }
    assert answer(con, design, covariates=re.search("Refit with (.*?) in its place", row["message"])[1])[1]["is_right"]


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_a_code_is_named(con, design):
    _, row = answer(con, design, table(design), covariates="store_id")
    assert row["status"] == "imbalanced" and "numeric_code" in row["reasons"]
    assert answer(con, design, covariates="store_id", categorical="store_id")[1]["is_right"]


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_one_units_far_value_is_not_published(con, design, tmp_path):
    frame = table(design)
    fitted, row = answer(con, design, frame.assign(x=frame.x.mask(frame.id == 5, 87_654_321)), covariates="x")
    assert "x = 87654321" in row["message"]
    assert "87654321" not in str(Disclosed(fitted).rows(*DESIGNS[design][1:3]))
    assert "87654321" not in fitted.report(tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("design", ["dose", "sequence"])
def test_a_response_to_the_treatment_is_named(con, design):
    frame = table(design)
    frame["z"] = frame.z.clip(lower=0)
    _, row = answer(con, design, frame.assign(opened=(frame.z > 0) * (frame.id % 3)), covariates=["x", "opened"])
    assert row["status"] != "ok" and "Only treated rows vary in opened" in row["message"]


@pytest.mark.slow
def test_doses_repeated_by_a_join_are_named(con):
    _, row = answer(con, "dose", pd.concat([table("dose")] * 2), covariates="x")
    assert row["status"] != "ok" and "repeated_rows" in row["reasons"]


@pytest.mark.slow
def test_a_placeholder_in_a_lag_has_a_remedy_too(con):
    _, row = answer(con, "sequence", table("sequence"), covariates=["x", "lag(age)"])
    assert "nullif(lag(age), -999)" in row["message"]
    assert answer(con, "sequence", covariates=["x", "nullif(lag(age), -999)"])[1]["is_right"]
