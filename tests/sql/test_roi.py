"""ipw_roi against sums made by hand."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from support import campaign, fit, one

from duckipw import InputError


def total_by_hand(frame):
    score = smf.logit("z ~ x + flag + region", frame).fit(disp=0, tol=1e-12).predict()
    treated = frame.z == 1
    control = np.average(frame.y[~treated], weights=(score / (1 - score))[~treated])
    return frame.y[treated].sum() - treated.sum() * control


@pytest.fixture(scope="module")
def shops():
    frame = pd.concat([campaign(1500, seed).assign(shop=seed) for seed in range(3)] + [campaign(4).assign(shop=9)])
    frame["price"] = 0.2 + 0.1 * frame.flag
    frame["spent"] = frame.price * frame.z
    frame["known"] = frame.price.where(frame.z == 1)
    return frame, fit(duckdb.connect(), frame, by="shop")


def test_each_group_has_its_cost_profit_and_returns(shops):
    frame, fitted = shops
    rows, effects = fitted.rows("roi", cost="known", margin=0.4), fitted.rows("att")
    for row, effect in zip(rows[:3], effects[:3], strict=True):
        own = frame[frame.shop == row["shop"]]
        total, cost = total_by_hand(own), own.spent.sum()
        assert [row[name] for name in ("cost", "profit", "roi", "roas")] == approx(
            [cost, 0.4 * total - cost, 0.4 * total / cost - 1, total / cost]
        )
        assert row["profit_ci_low"] == approx(0.4 * effect["total_ci_low"] - cost)
        assert row["roas_ci_high"] == approx(effect["total_ci_high"] / cost)
    assert (rows[3]["status"], rows[3]["profit"]) == ("too_few_rows", None)


@pytest.mark.parametrize("question", [{}, {"segment": "flag", "estimand": "ate"}])
def test_totals_add_up_across_groups(shops, question):
    groups = pd.DataFrame(shops[1].rows("roi", cost=0.25, **question)).dropna(subset="total")
    for row in shops[1].rows("roi", cost=0.25, across_groups=True, **question):
        own = groups[groups.flag == row["flag"]] if question else groups
        assert [row[name] for name in ("total", "cost", "profit")] == approx(
            own[["total", "cost", "profit"]].sum().tolist()
        )
        assert row["total_ci_high"] - row["total"] == approx(np.hypot.reduce(own.total_ci_high - own.total))
        assert "groups_not_summed" in row["reasons"] and "shop" not in row


def test_the_same_customers_in_two_groups_add_no_evidence():
    frame = campaign(800)
    fitted = fit(duckdb.connect(), pd.concat([frame.assign(shop=1), frame.assign(shop=2)]), by="shop", cluster="id")
    single, summed = fitted.rows("roi", cost=0)[0], one(fitted, "roi", cost=0, across_groups=True)
    assert summed["total_ci_low"] == approx(2 * single["total_ci_low"])
    assert summed["std_error"] == approx(single["std_error"])
    assert summed["roi"] is None


@pytest.mark.parametrize(
    ("question", "complaint"),
    [
        ({}, "Say what treating"),
        ({"cost": -1}, "0 or more"),
        ({"cost": "nan"}, "0 or more"),
        ({"cost": 1, "margin": 0}, "margin must"),
        ({"cost": 1, "estimand": "ato"}, "no set of rows"),
        ({"cost": "region"}, "not numeric"),
        ({"cost": "known", "estimand": "ate"}, "cost is missing"),
        ({"cost": "spent", "estimand": "atu"}, "0 for every control"),
    ],
)
def test_costs_that_cannot_be_used(shops, question, complaint):
    with pytest.raises(InputError, match=complaint):
        shops[1].rows("roi", **question)
