"""Expressions, several segments, bins, a capped outcome and another control, each against the long way round."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from support import campaign, fit, flat, one

from duckipw import InputError

FIGURES = ["estimate", "std_error", "ci_low", "n_treated", "n_control", "max_abs_smd"]


def figures(rows):
    return pd.DataFrame(rows)[FIGURES].to_numpy(float)


@pytest.fixture(scope="module")
def plain():
    frame = campaign(3000)
    spend = np.where(frame.y > 6, np.exp(frame.y / 2), 0)
    frame = frame.assign(
        high=frame.y > 6, both=frame.region + frame.flag.astype(str), band=pd.cut(frame.x, [-9, -0.5, 1, 9]).cat.codes
    )
    cap = float(f"{np.quantile(spend[spend > 0], 0.9, method='inverted_cdf') + 5:.2g}")  # up, to two digits
    frame = frame.assign(spend=spend, capped=np.minimum(spend, cap), **{"y - 1": frame.x**2})
    return frame, fit(duckdb.connect(), frame)


def test_an_expression_is_as_good_as_a_column(plain):
    rows = plain[1].rows("att", outcome=["y > 6 -- it's high", "y"], segment="region || flag")
    assert figures(rows) == approx(figures(plain[1].rows("att", outcome=["high", "y"], segment="both")))
    assert (rows[0]["region || flag"], rows[0]["outcome"]) == ("east0", "y > 6 -- it's high")


def test_in_sql_only_the_twins_are_code(plain):
    con = plain[1].connection()
    ((named,), (computed,)) = (
        con.execute(f"SELECT estimate FROM ipw_att('t', {name} := 'y - 1', segment := '')").fetchone()
        for name in ("outcome", "outcome_sql")
    )
    assert computed == approx(one(plain[1])["estimate"]) and named == approx(one(plain[1], outcome="y - 1")["estimate"])
    assert abs(named - computed) > 0.5
    for name in ("outcome", "segment", "per"):
        with pytest.raises(duckdb.BinderException):
            con.sql(f"FROM ipw_att('t', {name} := 'flag + 1')")


def test_several_segments_keep_their_names_and_types(plain):
    rows = plain[1].rows("ate", segment=["region", "flag"], se="bootstrap", replicates=20)
    assert figures(rows) == approx(figures(plain[1].rows("ate", segment="both", se="bootstrap", replicates=20)))
    assert list(rows[1].items())[:2] == [("region", "east"), ("flag", 1)]


def test_bins_of_a_number(plain):
    frame, fitted = plain
    rows = fitted.rows("att", segment="x", segment_cuts=[1, -0.5])
    assert figures(rows) == approx(figures(fitted.rows("att", segment="band")))
    assert [row["x"] for row in rows] == ["up to -0.5", "over -0.5 up to 1", "over 1"]
    rows = pd.DataFrame(fitted.rows("att", segment=["flag", "x"], segment_bins=4))
    assert rows.x[0] == f"up to {round(frame.x.quantile(0.25, 'lower'), 2)}"
    assert rows.groupby("x")[["n_treated", "n_control"]].sum().sum(axis=1).tolist() == approx([750] * 4, abs=10)
    assert fitted.rows("att", segment="spend", segment_bins=4)[0]["spend"] == "up to 0"


def test_a_capped_outcome_says_so(plain):
    frame, fitted = plain
    row = one(fitted, outcome="spend", cap_outcome=0.9)
    assert figures([row]) == approx(figures(fitted.rows("att", outcome="capped")))
    assert "outcome_capped" in row["reasons"] and f"size of {frame.capped.max():g}," in row["message"]
    assert f"changes {(frame.spend > frame.capped).sum()} rows" in row["message"]


@pytest.mark.parametrize(
    ("question", "complaint"),
    [
        ({"outcome": "why > 6"}, "'why' is not a column"),
        ({"outcome": "(SELECT 1)"}, "more than its own row"),
        ({"outcome": "region || 'a'"}, "not numeric"),
        ({"segment_sql": "ntile(4) OVER (ORDER BY flag)"}, "cannot draw or number"),
        ({"segment": "region", "segment_bins": 3}, "Bins need a number"),
        ({"segment_bins": 3}, "need a numeric segment"),
        ({"segment": "x", "segment_cuts": ["a"]}, "segment_cuts must"),
        ({"cap_outcome": 500}, r"least\(revenue, 500\)"),
        ({"per": "id", "per_sql": "1"}, "not both"),
        ({"control": 1}, "only with 0"),
    ],
)
def test_questions_that_are_refused(plain, question, complaint):
    with pytest.raises(InputError, match=complaint):
        plain[1].rows("att", **question)


@pytest.mark.parametrize(
    ("model", "question"),
    [({"outcome_model": "linear"}, {"estimator": "aipw"}), ({"cap": 0.95, "cluster": "shop"}, {"segment": "flag"})],
)
def test_another_control_is_as_good_as_a_refit(con, model, question):
    frame = campaign(1500)
    frame = frame.assign(
        z=np.where(frame.z == 1, np.where(frame.id % 3 > frame.flag, "b", "c"), "a"), shop=frame.id // 9
    )
    first, refitted = (fit(con, frame, f"with_{arm}", control=arm, **model) for arm in "ac")
    for macro in ("effects", "att"):
        found, expected = (
            sorted(map(flat, rows), key=lambda row: (row.get("flag", 0), row["estimand"], row["treated"]))
            for rows in (first.rows(macro, control="c", **question), refitted.rows(macro, **question))
        )
        assert found == [approx(row, abs=1e-7) for row in expected]
