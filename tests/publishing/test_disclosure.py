"""Neither a report nor a published file shows one row's value. A planted value is looked for in both."""

import re

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support import campaign, fit, flat, one

import duckipw
from duckipw.disclosure import Disclosed
from duckipw.disclosure.rules import _outwards
from duckipw.report.findings import Findings

SECRET = 987654.0


def first(frame, arm, count=1):
    return frame.index[frame.z == arm][:count]


def published(fitted, tmp_path, **arguments):
    duckipw.publish(fitted, tmp_path / "out.duckdb", estimand="ATT", **arguments)
    with duckdb.connect(tmp_path / "out.duckdb", read_only=True) as con:
        return {name: con.table(name).df() for name in ("effects", "balance", "diagnostics")}


def figures(fitted, **arguments):
    rows = Disclosed(fitted).rows("balance", arguments)
    return {(row["covariate"], row["level"]): row["mean_treated_before"] for row in rows}


def test_planted_values_are_in_neither(con, tmp_path):
    frame = campaign(600).assign(shop=lambda f: np.where(f.id % 2, "odd", "even"), bonus=0.0)
    treated = first(frame, 1, 4)
    frame["salary"] = (50_000.0 + frame.id).where((frame.z == 0) & (frame.id % 5 == 0))
    frame.loc[treated[0], "salary"] = frame.loc[treated[1], "bonus"] = SECRET
    frame.loc[treated[2], "region"] = "Planted"
    frame.loc[[treated[3], *first(frame, 0, 20)], "shop"] = "tiny"
    fitted = fit(con, frame, covariates=["x", "salary", "bonus", "region"])
    assert re.search("Planted|987654", one(fitted)["message"])

    page = fitted.report(tmp_path / "r.html", segment="shop").read_text("utf-8")
    text = re.sub(r"<[^>]*>", " ", page)
    assert "Planted" not in page + fitted._repr_html_() and not re.search(r"98[67],?\d{3}", text)
    assert "region = west" in text
    for arguments in ({}, {"segment": "shop"}):
        for table in published(fitted, tmp_path, **arguments).values():
            assert not re.search("Planted|987654", table.select_dtypes(exclude="number").to_csv())
            assert not (abs(table.select_dtypes("float") - SECRET) < 1000).any(axis=None)
    assert figures(fitted)["bonus", None] is None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("values", [1, 2, 30])
def test_every_term_of_a_covariate_counts_its_values(con, values, weighted):
    frame = campaign(600).assign(w=lambda f: 1.0 + f.id % 2)
    frame["pay"] = (frame.id**0.5).where(frame.z == 0)
    frame.loc[first(frame, 1, values), ["pay", "w"]] = np.column_stack([np.arange(values) + 9, np.full(values, 6)])
    covariates = ["spline(pay, 3)", "interact(pay, x)", "interact(region, pay)"]
    shown = figures(fit(con, frame, covariates=covariates, sample_weight="w" if weighted else None))
    assert shown.pop(("pay", "(missing)")) > 0.5
    of_pay = [mean for (name, _), mean in shown.items() if "pay" in name]
    assert len(of_pay) >= 5 and all((mean is None) == (values < 3) for mean in of_pay)
    assert all(mean is not None for (name, _), mean in shown.items() if "pay" not in name)


def test_a_slope_within_a_level_counts_that_levels_rows(con):
    frame = campaign(600)
    frame.loc[[*first(frame, 1), *first(frame, 0, 30)], "region"] = "south"
    shown = figures(fit(con, frame, covariates=["interact(x, region)"]))
    assert [term for term, mean in shown.items() if mean is None] == [("interact(x, region)", "south")]


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"by": "flag"},
        {"treatment": "arm", "control": 0, "treated": 1},
        {"sample_weight": "w"},
        {"outcome": "partial", "missing_outcome": "weight"},
        {"method": "entropy", "estimand": "ATT", "by": "flag"},
    ],
    ids="+".join,
)
def test_no_design_names_a_level_of_one_row(con, design):
    frame = campaign(900).assign(arm=lambda f: f.z * (1 + f.id % 2), w=lambda f: 1 + f.id % 3)
    frame["partial"] = frame.y.where(frame.id % 7 > 0)
    frame.loc[frame.index[(frame.arm == 1) & frame.partial.notna()][0], ["region", "w"]] = ["west Planted", 9]
    fitted = fit(con, frame, covariates=["x", "region"], **design)
    macros = ("att", "balance", "diagnostics", "model")
    assert "Planted" in str(fitted.rows("att"))
    shown = str([Disclosed(fitted).rows(macro, {}) for macro in macros])
    assert "Planted" not in shown and "'north'" in shown


def test_ordinary_data_lose_nothing(con):
    frame = campaign(800).assign(tier=lambda f: 1 + f.id % 2, sign=lambda f: f.x - f.x.mean(), paid=lambda f: f.y > 6)
    frame["kind"] = np.where((frame.z == 1) & (frame.id % 9 == 0), "a", "b")
    fitted = fit(con, frame, covariates=["sign", "flag", "region", "tier", "paid", "kind"])
    assert "kind = a" in one(fitted)["message"]
    for macro in ("att", "balance", "model"):
        for shown, row in zip(Disclosed(fitted).rows(macro, {}), fitted.rows(macro), strict=True):
            assert flat(shown) == approx(flat(row))


def test_a_total_does_not_give_away_the_segment_that_is_withheld(con):
    frame = campaign(600).assign(shop=lambda f: np.where(f.id % 3, "large", "small"))
    frame.loc[[*first(frame, 1), *first(frame, 0, 9)], "shop"] = "tiny"
    cells = Findings(fit(con, frame), {"segment": "shop"}).breakdown("att")
    assert [row["cell"] for row in cells if row["naive_difference"] is not None] == [("large",)]


def test_two_outcomes_do_not_give_away_the_row_that_one_lacks(con, tmp_path):
    frame = campaign(600).assign(nearly=lambda f: f.y.where(f.id != 7), half=lambda f: f.y.where(f.id % 2 == 0))
    fitted = fit(con, frame, outcome=["y", "nearly", "half"], missing_outcome="drop")
    counted = published(fitted, tmp_path)["balance"].groupby("outcome").mean_treated_before.count()
    assert set(counted.index[counted > 0]) == {"y", "half"}


def test_extreme_scores_are_bounds_and_a_tiny_group_has_only_counts(con, tmp_path):
    frame = campaign(600).assign(shop="big")
    frame.loc[[*first(frame, 1, 2), *first(frame, 0, 9)], "shop"] = "tiny"
    checks = published(fit(con, frame), tmp_path, segment="shop")["diagnostics"].dropna(subset="value")
    assert checks.metric[checks.group_label == "shop = tiny"].str.startswith("n_").all()
    bounds = checks.set_index("metric").value
    low, high = con.execute("SELECT min(ipw_score), max(ipw_score) FROM t WHERE shop = 'big'").fetchone()
    assert low - 0.1 < bounds["min_score"] < low - 1e-6 and high + 1e-6 < bounds["max_score"] < high + 0.1


@pytest.mark.parametrize("asked", [{"segment": ["country", "shop"]}, {"segment_sql": "shop || ''"}])
def test_a_tiny_segment_is_found_however_it_is_named(con, asked):
    frame = campaign(600).assign(country="fr", shop="vast")
    frame.loc[[*first(frame, 1, 1), *first(frame, 0, 9)], "shop"] = "tiny"
    disclosed = Disclosed(fit(con, frame))
    assert {"tiny" in row.values() for row in disclosed.rows("balance", asked)} == {False}
    checks = [row for row in disclosed.rows("diagnostics", asked) if "tiny" in row.values()]
    assert {row["metric"][:2] for row in checks if row["value"] is not None} == {"n_"}


@settings(derandomize=True, deadline=None)
@given(st.floats(0, 1))
def test_a_bound_holds_its_score(score):
    low, high = _outwards(score, upwards=False), _outwards(score, upwards=True)
    assert 0 <= low <= score + 1e-15 and score - 1e-15 <= high <= 1 and high - low < 0.11
