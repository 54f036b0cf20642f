"""Doing what a message says leads to the right answer or to another warning. The effect is always 1."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import fit, load, one

pytestmark = pytest.mark.slow

# What a message says, and the fit's arguments and the macro that follow it.
ADVICE = {
    "method='auto'": ({"method": "auto"}, "att"),
    "method='entropy'": ({"method": "entropy", "estimand": "ATT"}, "att"),
    "spline(": ({"covariates": ["spline(x)", "u"]}, "att"),
    "trim": ({"trim": (0.05, 0.95)}, "att"),
    "the ATO": ({}, "ato"),
}
# The chance of treatment and the untreated mean, from two normal columns; and what the table shows of the first.
FAULTS = {
    "skew": (lambda x, u: expit(0.8 * x - 1), lambda x, u: 3 * x, lambda x: np.exp(1.2 * x)),
    "U": (lambda x, u: expit(0.7 * x * x - 1), lambda x, u: x * x, None),
    "rule": (lambda x, u: np.where((x > 0.5) & (u < 0), 0.8, 0.15), lambda x, u: 2.0 * ((x > 0.5) & (u < 0)), None),
    "thin overlap": (lambda x, u: expit(3.5 * x), lambda x, u: x + u, None),
}


def table(chance, mean, shown, rows=3000):
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(2, rows))
    z = (rng.random(rows) < chance(x, u)).astype(int)
    return pd.DataFrame({"x": shown(x) if shown else x, "u": u, "z": z, "y": mean(x, u) + z + rng.normal(size=rows)})


def is_right(row):
    return row["status"] == "ok" and abs(row["estimate"] - 1) < 2.6 * row["std_error"]


@pytest.mark.parametrize("fault", FAULTS)
def test_no_advice_leads_to_a_wrong_ok_and_some_leads_to_the_answer(con, fault):
    load(con, table(*FAULTS[fault]))
    first = one(fit(con, covariates=["x", "u"]))
    assert first["status"] != "ok" and "cap=" not in first["message"] and "with cap" not in first["message"]
    followed = [
        one(fit(con, **{"covariates": ["x", "u"], **arguments}), macro)
        for words, (arguments, macro) in ADVICE.items()
        if words in first["message"]
    ]
    assert all(row["status"] != "ok" or is_right(row) for row in followed) and any(map(is_right, followed))


def test_a_rule_can_be_left_out_or_added_as_it_is_named(con):
    chance, mean, _ = FAULTS["rule"]
    for sure in (False, True):
        load(con, table(lambda x, u, sure=sure: np.maximum(chance(x, u), sure * (chance(x, u) > 0.5)), mean, None))
        message = one(fit(con, covariates=["x", "u"]), "att" if sure else "ato")["message"]
        rule = message.split("the rule ")[1].split(" are all" if sure else ", which")[0]
        assert ("Leave those rows out" if sure else "a condition for a rule") in message
        arguments = {"where": f"NOT ({rule})"} if sure else {"covariates": ["x", "u", rule]}
        assert is_right(one(fit(con, **{"covariates": ["x", "u"], **arguments}), "att" if sure else "ato"))


def test_a_segment_is_mended_by_auto_with_its_column_in_by(con):
    frame = table(*FAULTS["rule"], rows=6000).assign(side=lambda d: d.index % 2)
    for row in fit(con, frame, covariates=["x", "u"]).rows("att", segment="side"):
        assert "method='auto', and the segment column in by" in row["message"]
    assert all(map(is_right, fit(con, covariates=["x", "u"], method="auto", by="side").rows("att")))
