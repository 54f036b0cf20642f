"""A fit answers only for the rows that it was made on."""

from dataclasses import replace

import duckdb
import pytest
from support import CALLS, campaign, fit, load, one, sql_call

import duckipw
from duckipw.engines.duckdb import macros

CHANGES = {
    "treatment permuted": "UPDATE t SET z = other.z FROM t AS other WHERE other.id = (t.id + 1) % 1000",
    "one treatment": "UPDATE t SET z = 1 - z WHERE id = 7",
    "one treatment erased": "UPDATE t SET z = NULL WHERE id = 7",
    "one number": "UPDATE t SET x = x + 0.001 WHERE id = 7",
    "one number erased": "UPDATE t SET x = NULL WHERE id = 7",
    "two numbers swapped": "UPDATE t SET x = other.x FROM t AS other WHERE t.id < 2 AND other.id = 1 - t.id",
    "a new level": "UPDATE t SET region = 'south' WHERE id = 7",
    "one score": "UPDATE t SET ipw_score = 0.5 WHERE id = 7",
    "a score of 1": "UPDATE t SET ipw_score = 1",
    "rows appended": "INSERT INTO t FROM t LIMIT 10",
    "a row deleted": "DELETE FROM t WHERE id = 7",
    "emptied": "DELETE FROM t",
    "score dropped": "ALTER TABLE t DROP ipw_score",
    "covariate dropped": "ALTER TABLE t DROP region",
    "treatment renamed": "ALTER TABLE t RENAME z TO emailed",
    "covariate turned to text": "ALTER TABLE t ALTER x TYPE VARCHAR USING 'about ' || x",
    "treatment turned to text": "ALTER TABLE t ALTER z TYPE VARCHAR USING if(z = 1, 'email', 'holdout')",
    "covariate turned to dates": "ALTER TABLE t ALTER flag TYPE DATE USING DATE '2024-01-01' + flag::INTEGER",
    "category turned to numbers": "ALTER TABLE t ALTER region TYPE INTEGER USING ascii(region)",
    "rebuilt without scores": "CREATE OR REPLACE TABLE t AS SELECT * EXCLUDE ipw_score FROM t",
    "rebuilt with other rows": "CREATE OR REPLACE TABLE t AS SELECT * REPLACE (-x AS x) FROM t",
    "rebuilt with blank scores": "CREATE OR REPLACE TABLE t AS SELECT * REPLACE (NULL::INT AS ipw_score) FROM t",
    "replaced by a view": "ALTER TABLE t RENAME TO u; CREATE VIEW t AS SELECT * EXCLUDE ipw_score FROM u",
}


@pytest.fixture(scope="module")
def shared():
    with duckdb.connect() as con:
        yield con, fit(con, campaign(1000))


@pytest.fixture
def fitted(shared):
    """One fit serves every test: each test's changes are rolled back."""
    con, result = shared
    con.begin()
    yield con, result
    con.rollback()


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_a_fitted_input_asks_for_a_refit(fitted, change):
    con, result = fitted
    con.execute(CHANGES[change])
    with pytest.raises(duckipw.StaleError, match="refit"):
        result.rows("att")


@pytest.mark.parametrize("change", ["one number", "emptied"])
@pytest.mark.parametrize("macro", CALLS)
def test_every_macro_refuses_even_to_be_counted(fitted, macro, change):
    con, _ = fitted
    con.execute(CHANGES[change])
    with pytest.raises(duckdb.Error, match="refit"):
        con.execute(f"SELECT count(*) FROM {sql_call(macro)}").fetchall()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT estimand FROM ipw_effects('t')",
        "SELECT status FROM ipw_att('t', se := 'bootstrap', replicates := 10)",
        "SELECT 1 FROM ipw_att('t', segment := 'region') LIMIT 1",
        "SELECT id FROM ipw_weights('t') LIMIT 1",
        "SELECT id FROM ipw_weights('t') WHERE id = -1",
        "SELECT covariate FROM ipw_balance('t') WHERE abs(smd_after) > 10",
        "SELECT covariate FROM ipw_balance('t') WHERE abs(difference_after) > 100",
        "SELECT metric FROM ipw_diagnostics('t') WHERE status <> 'ok'",
        "SELECT EXISTS (FROM ipw_model('t'))",
    ],
)
def test_no_choice_of_columns_or_rows_skips_the_check(fitted, query):
    con, _ = fitted
    con.execute(CHANGES["one number"])
    with pytest.raises(duckdb.Error, match="refit"):
        con.execute(query).fetchall()


def test_what_the_fit_did_not_read_may_change(fitted):
    con, result = fitted
    before = one(result)["estimate"]
    con.execute("CREATE OR REPLACE TABLE t AS SELECT 1 AS extra, * EXCLUDE id REPLACE (2 * y AS y) FROM t ORDER BY x")
    assert one(result)["estimate"] == pytest.approx(2 * before, rel=1e-12)


@pytest.mark.parametrize("change", ["rebuilt without scores", "rebuilt with other rows", "rebuilt with blank scores"])
def test_a_refit_replaces_the_scores(fitted, change):
    con, result = fitted
    before = one(result)["estimate"]
    con.execute(CHANGES[change])
    assert one(fit(con))["estimate"] == pytest.approx(before, rel=1e-9)


def test_keys_clusters_groups_and_sampling_weights_are_inputs_too(con):
    frame = campaign(600).eval("store = id % 60").eval("half = id % 2").eval("w = 1 + id % 3")
    result = fit(con, frame, key="id", cluster="store", by="half", sample_weight="w")
    for column in ("id", "store", "half", "w"):
        con.execute(f"BEGIN; UPDATE t SET {column} = {column} + 1 WHERE id = 8")
        with pytest.raises(duckipw.StaleError):
            result.rows("att")
        con.rollback()


def test_a_copy_and_an_export_are_not_stale(tmp_path):
    with duckdb.connect(tmp_path / "first.duckdb") as con:
        load(con, campaign(500))
        con.execute("ALTER TABLE t ALTER region TYPE ENUM('west', 'north', 'east')")
        expected = one(fit(con))
        con.execute(f"EXPORT DATABASE '{tmp_path}/export'")
        con.execute(f"ATTACH '{tmp_path}/copy.duckdb' AS copy; COPY FROM DATABASE first TO copy")
    with duckdb.connect(tmp_path / "imported.duckdb") as con:
        con.execute(f"IMPORT DATABASE '{tmp_path}/export'")
    for name in ("copy", "imported"):
        with duckdb.connect(tmp_path / f"{name}.duckdb") as con:
            assert one(duckipw.load(con, "t")) == pytest.approx(expected)
            duckipw.drop(con, "t")
            assert "ipw_score" not in con.table("t").columns


def test_a_version_that_hashes_differently_still_tells_fresh_from_stale(con, monkeypatch):
    create = macros.create_dispatcher

    def as_if_hashed_elsewhere(con, model, *rest):
        return create(con, replace(model, canary=1, fingerprint={**model.fingerprint, "hashed": 0}), *rest)

    monkeypatch.setattr(macros, "create_dispatcher", as_if_hashed_elsewhere)
    frame = campaign(20_000).eval("x = x + 12")
    result = fit(con, frame.assign(home=(frame.id // 4).map("h{}".format)), key="id", cluster="home")
    assert one(result)["status"] == "ok"
    named = ("one treatment", "one number erased", "two numbers swapped", "a new level")
    small = (f"UPDATE t SET {change} WHERE id = 7" for change in ("x = x + 1e-7", "id = -7", "home = 'h2'"))
    for change in (*map(CHANGES.get, named), *small):
        con.execute(f"BEGIN; {change}")
        with pytest.raises(duckipw.StaleError):
            result.rows("att")
        con.rollback()
