"""Fits that write nothing to their rows give the answers of fits that do."""

import duckdb
import numpy as np
import pytest
from support import campaign, fit, flat, load, one

import duckipw
from duckipw import InputError, StaleError
from duckipw.jobs import check
from duckipw.publishing import publish


def shop(rows=900):
    frame, rng = campaign(rows), np.random.default_rng(1)
    frame["town"] = [f"town {k}" for k in rng.integers(0, 20, rows)]
    frame["offer"] = np.where(frame.z == 0, "none", rng.choice(["a", "b"], rows))
    frame["seen"] = frame.y.where(rng.random(rows) < 0.8)
    frame["half"] = np.where(frame.id < 3, None, frame.id % 2)  # one group too small to fit
    frame["given"] = 1 / (1 + np.exp(-0.5 * frame.x))
    return frame


def same(rows, expected):
    assert len(rows) == len(expected) > 0
    for row, other in zip(rows, expected, strict=True):
        assert flat(row) == pytest.approx(flat(other), abs=1e-8, nan_ok=True)


def objects(con):
    return con.execute("SELECT sql FROM duckdb_tables() UNION SELECT sql FROM duckdb_views() ORDER BY 1").fetchall()


@pytest.mark.parametrize(
    "arguments",
    [
        {"by": "half", "covariates": ["x", "town"], "trim": (0.2, 0.8), "method": "probit"},
        {"treatment": "offer", "control": "none", "clip": (0.1, 0.9), "cap": 0.95, "covariates": ["x", "town"]},
        {"outcome": "seen", "missing_outcome": "weight", "outcome_model": "linear", "trim": (0.1, 0.9)},
        {"score": "given", "where": "region <> 'west' -- a comment"},
    ],
)
def test_computed_scores_equal_written_ones(con, arguments):
    written = fit(con, shop(), "written", **arguments)
    load(con, shop())
    before = con.execute("FROM t").fetchall()
    computed = fit(con, write_scores=False, **arguments)
    assert con.execute("FROM t").fetchall() == before
    asked = {"estimator": "aipw"} if "outcome_model" in arguments else {}
    same(computed.rows("att", **asked), written.rows("att", **asked))
    same(*(sorted(found.rows("weights"), key=lambda row: row["id"]) for found in (computed, written)))


def test_where_fits_only_its_rows(con):
    frame = campaign()
    expected = one(fit(con, frame[frame.id >= 500], "part"))
    assert one(fit(con, frame, where="id >= 500")) == pytest.approx(expected)
    assert con.execute("SELECT min(id), count(*) FROM t WHERE ipw_score IS NOT NULL").fetchall() == [(500, 1500)]
    copied = fit(con, where="id >= 500", into="copied")
    assert one(copied) == pytest.approx(expected)
    assert con.execute("SELECT count(*) FROM copied").fetchall() == [(1500,)]
    con.execute("UPDATE t SET x = 9 WHERE id = 1")
    assert check(con) == []
    con.execute("UPDATE t SET id = 1000 WHERE id = 1")
    assert [(found.table, found.status) for found in check(con)] == [("copied", "stale"), ("t", "stale")]


@pytest.mark.parametrize("kind", ["view", "query", "pattern", "into", "read-only"])
def test_a_source_is_followed_from_fit_to_drop(tmp_path, kind):
    con = duckdb.connect(tmp_path / "shop.duckdb")
    expected = one(fit(con, campaign(600), "plain"))
    duckipw.drop(con, "plain")
    (tmp_path / "sends").mkdir()
    con.execute("CREATE VIEW v AS FROM plain")

    def export():
        con.execute(f"COPY plain TO '{tmp_path}/sends/0.parquet'")
        con.execute(f"DETACH DATABASE IF EXISTS other; ATTACH '{tmp_path}/other.duckdb'")
        con.execute("CREATE OR REPLACE TABLE other.sends AS FROM plain")
        con.execute(f"DETACH other; ATTACH '{tmp_path}/other.duckdb' (READ_ONLY)")

    export()
    before = objects(con)
    source, name = {
        "view": ("v", "v"),
        "query": ("SELECT * FROM plain;", "query_"),
        "pattern": (f"{tmp_path}/sends/*.parquet", "sends"),
        "into": ("plain", "named"),
        "read-only": ("other.sends", "other_sends"),
    }[kind]
    fitted = fit(con, table=source, **({"into": name, "write_scores": False} if kind == "into" else {}))
    assert fitted.table.startswith(name)
    assert con.execute(f"SELECT estimate FROM ipw_att('{fitted.table}')").fetchall() == [
        (pytest.approx(expected["estimate"]),)
    ]
    con.execute("UPDATE plain SET x = x + 1 WHERE id = 7")
    export()
    with pytest.raises(StaleError):
        fitted.rows("att")
    assert [found.status for found in check(con)] == ["stale"]
    assert [again.table for again in duckipw.refit(con)] == [fitted.table]
    assert check(con) == []
    publish(con, tmp_path / "out.duckdb")
    duckipw.drop(con, name if kind == "into" else source)
    assert objects(con) == before


def test_rows_without_an_order_are_told_apart(con):
    """Each scan of this view shuffles it, and every row stands twice."""
    load(con, campaign(300).drop(columns="id"), "once")
    con.execute("CREATE TABLE t AS FROM once UNION ALL FROM once; CREATE VIEW v AS FROM t ORDER BY random()")
    table, view = fit(con), fit(con, table="v")
    for column in ("x", "ipw_influence"):
        same(*([{column: row[column]} for row in found.rows("influence", top=6)] for found in (view, table)))
    first, second = (one(view, se="bootstrap", replicates=400)["std_error"] for _ in range(2))
    assert first == pytest.approx(second)
    assert first == pytest.approx(one(table)["std_error"], rel=0.15)


def test_a_view_of_sums_is_not_stale_for_their_last_digits(con):
    load(con, campaign(300), "people")
    con.execute("CREATE TABLE orders AS SELECT id, sin(id * 7 + range) + x AS amount FROM people, range(20)")
    con.execute(
        "CREATE VIEW v AS FROM people JOIN (SELECT id, sum(amount) AS spend FROM orders GROUP BY id) USING (id)"
    )
    fitted = fit(con, table="v", covariates=["spend"])
    before = one(fitted)
    con.execute("CREATE OR REPLACE TABLE orders AS FROM orders ORDER BY amount")
    assert one(fitted) == pytest.approx(before)
    con.execute("UPDATE orders SET amount = amount + 0.01 WHERE rowid = 5")
    with pytest.raises(StaleError):
        one(fitted)


def test_a_fit_changes_between_writing_and_computing(con):
    load(con, campaign(400))
    before = objects(con)
    for into in (None, "other"):
        for write_scores in (True, False, True, False):
            fitted = fit(con, into=into, write_scores=write_scores)
            assert ("ipw_score" in con.sql(f"FROM {fitted.table}").columns) == write_scores
        duckipw.drop(con, fitted.table)
    assert objects(con) == before


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        ("v", {"method": "boosting"}, "method='boosting' has no coefficients"),
        ("v", {"write_scores": True}, "needs a DuckDB table"),
        ("t", {"where": "id < 0"}, "No row meets"),
        ("t", {"where": "random() < 0.5"}, "In where, .* changes from one run"),
        ("t", {"where": "true); DROP TABLE t; SELECT (1"}, "In where"),
        ("FROM t; DROP TABLE t", {}, "one SELECT"),
        ("SELECT * REPLACE (x + random() AS x) FROM t", {}, "differ from one reading"),
        ("FROM t WHERE z = 1", {}, "z"),
        ("FROM server_scan('password=hunter2', 'public', 't')", {}, "would store its credentials"),
        ("t", {"into": "v", "write_scores": False}, "names a view"),
    ],
)
def test_refusals_leave_nothing(con, table, arguments, message):
    load(con, campaign(200))
    con.execute("CREATE VIEW v AS FROM t")
    before = objects(con)
    con.begin()
    with pytest.raises(InputError, match=message) as refusal:
        fit(con, table=table, **arguments)
    con.commit()
    assert objects(con) == before
    assert "hunter2" not in str(refusal.value)
