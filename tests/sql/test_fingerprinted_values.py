"""A fit is stale when a value that its model reads has changed, by whatever means, and only then."""

import shutil

import duckdb
import pytest
from support import campaign, fit, load, one

import duckipw
from duckipw import jobs

TABLE = """
CREATE TABLE t AS SELECT * REPLACE (z::INTEGER AS z, flag::INTEGER AS flag, id::INTEGER AS id),
    (x + id % 7)::DECIMAL(6, 2) AS price, (id * 37 % 90)::INTEGER AS spend, (id % 4)::INTEGER AS tier,
    nullif(id * 13 % 10, 0)::DOUBLE AS gappy, {'age': id * 7 % 50, 'note': 'a'} AS person,
    to_timestamp(1700000000 + id * 104729 % 86400) AS seen, DATE '2024-01-01' + (id * 11 % 300)::INTEGER AS day
FROM plain;
CREATE TABLE rates AS SELECT range AS tier, sqrt(range) AS rate FROM range(90);
CREATE MACRO rate_of(a) AS (SELECT rate FROM rates WHERE rates.tier = a);
CREATE MACRO bend(a) AS a * a;
"""
COVARIATES = [
    "price", "flag", "region", "tier", "gappy", "day", "person.age", "ln(1 + spend)", "spend / 7 % 1", "bend(x)",
    "hour(seen)", "seen IS NULL", "epoch_ms(seen) % 7",
]  # fmt: skip
SAME = [
    "ALTER TABLE t ALTER price TYPE DECIMAL(18, 4)",
    "ALTER TABLE t ALTER flag TYPE DOUBLE; ALTER TABLE t ALTER spend TYPE DOUBLE; ALTER TABLE t ALTER z TYPE DOUBLE",
    "ALTER TABLE t ALTER tier TYPE DOUBLE; ALTER TABLE t ALTER id TYPE DECIMAL(18, 2)",
    "ALTER TABLE t ALTER region TYPE ENUM('west', 'north', 'east'); ALTER TABLE t ALTER day TYPE TIMESTAMP",
    "ALTER TABLE t ALTER region TYPE VARCHAR COLLATE NOCASE",
    "UPDATE t SET gappy = 'nan' WHERE gappy IS NULL",
    "UPDATE t SET person = {'age': person.age, 'note': 'b'}",
    "CREATE OR REPLACE MACRO bend(a) AS abs(a) * abs(a)",
]
CHANGED = [
    "ALTER TABLE t ALTER price TYPE DECIMAL(18, 4) USING price / 100",
    "ALTER TABLE t ALTER tier TYPE DOUBLE USING tier + (id = 7)::INTEGER / 10",
    "ALTER TABLE t ALTER spend TYPE DATE USING DATE '2024-01-01' + spend",
    "ALTER TABLE t ALTER day TYPE INTEGER USING day - DATE '2024-01-01'",
    "ALTER TABLE t ALTER region TYPE VARCHAR COLLATE NOCASE USING if(id = 7, upper(region), region)",
    "UPDATE t SET person = {'age': 1, 'note': 'a'} WHERE id = 7",
    "UPDATE t SET spend = -5 WHERE id = 7",
    "CREATE OR REPLACE MACRO bend(a) AS a",
    "SET TimeZone = 'Asia/Tokyo'",
    "SET integer_division = true",
]


def prepared(con):
    load(con, campaign(600), "plain")
    con.execute(f"SET TimeZone = 'UTC'; {TABLE}")
    return con


@pytest.fixture(scope="module")
def shared():
    with duckdb.connect() as con:
        result = fit(prepared(con), covariates=COVARIATES, categorical="tier", key="id")
        con.execute("CREATE TABLE original AS FROM t")
        yield con, result, one(result)


@pytest.fixture
def fitted(shared):
    yield shared
    shared[0].execute(
        """CREATE OR REPLACE TABLE t AS FROM original; CREATE OR REPLACE MACRO bend(a) AS a * a;
        SET TimeZone = 'UTC'; RESET integer_division"""
    )


@pytest.mark.parametrize("change", SAME)
def test_a_change_that_keeps_every_value_keeps_the_answer(fitted, change):
    con, result, before = fitted
    con.execute(change)
    assert one(result) == pytest.approx(before)


@pytest.mark.parametrize("change", CHANGED)
def test_any_change_of_value_is_stale(fitted, change):
    con, result, _ = fitted
    con.execute(change)
    with pytest.raises(duckipw.StaleError, match="refit"):
        result.rows("att")


def test_a_lookup_table_is_followed_group_by_group(con):
    arguments = {"covariates": ["x", "rate_of(spend + flag)"], "by": "flag"}
    result = fit(prepared(con), **arguments)
    before = result.rows("att")
    con.execute("UPDATE rates SET rate = 50 WHERE tier = 0")  # which only the group without the flag reads
    with pytest.raises(duckipw.StaleError):
        result.rows("att")
    after = fit(con, **arguments).rows("att")
    assert [old["estimate"] == pytest.approx(new["estimate"]) for old, new in zip(before, after, strict=True)] == [0, 1]


def test_a_macro_that_draws_at_random_is_refused(con):
    prepared(con).execute("CREATE MACRO jitter(a) AS a + random()")
    with pytest.raises(duckipw.InputError, match="changes from one run to the next"):
        fit(con, covariates="jitter(x)")


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_a_temporary_table_does_not_answer_for_the_fitted_one(fitted, kind):
    con, result, before = fitted
    con.execute(f"CREATE TEMP {kind} T AS SELECT * REPLACE (2 * y AS y) FROM original")
    try:
        with pytest.raises(duckdb.Error, match="temporary table or view hides"):
            con.execute("FROM ipw_att('t')").fetchall()
        assert con.execute("SELECT estimate FROM ipw_att('memory.main.t')").fetchone() == pytest.approx(
            [before["estimate"]]
        )
        assert one(result) == pytest.approx(before)
    finally:
        con.execute(f"DROP {kind} temp.t")


@pytest.mark.parametrize("write_scores", [True, False])
def test_every_role_may_read_a_lookup_table_or_the_time_zone(con, write_scores):
    roles = {
        "treatment": "rate_of(z) > 0",
        "outcome": "y + rate_of(spend)",
        "cluster": "hour(seen) * 60 + minute(seen)",
    }
    result = fit(prepared(con), **roles, covariates=["x", "rate_of(tier)"], write_scores=write_scores)
    assert one(result)["status"] == "ok"
    for change in ("SET TimeZone = 'Asia/Tokyo'", "SET TimeZone = 'UTC'; UPDATE rates SET rate = 1 WHERE tier = 0"):
        con.execute(change)
        with pytest.raises(duckipw.StaleError):
            result.rows("att")


def test_a_copy_of_the_database_does_not_answer_for_its_original(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        expected = one(fit(con, campaign(400)))["estimate"]
        con.execute("CREATE VIEW effect AS SELECT estimate FROM ipw_att('t')")
    shutil.copy(tmp_path / "shop.duckdb", tmp_path / "later.duckdb")
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        con.execute(f"ATTACH '{tmp_path / 'later.duckdb'}'; UPDATE later.t SET y = 2 * y")
        for call in ("later.ipw_att('t')", """\"Later".main.ipw_att( 'main.T', se := 'fixed')"""):
            with pytest.raises(duckdb.Error, match="in another database"):
                con.sql(f"SELECT estimate FROM {call}").fetchall()
        calls = ["ipw_att('t')", "shop.ipw_att('t')", "later.ipw_att('later.t')", "later.effect"]
        found = con.execute(" UNION ALL ".join(f"SELECT estimate FROM {call}" for call in calls)).fetchall()
        assert sorted(estimate / expected for (estimate,) in found) == pytest.approx([1, 1, 2, 2])


def test_a_sources_clock_counts_only_where_the_fit_reads_it(con):
    load(con, campaign(400), "plain")
    con.execute(
        "CREATE VIEW loaded AS SELECT *, now() AS loaded_at, epoch_us(now()) % 99991 + id % 7 AS age FROM plain"
    )
    for name, covariates in (("steady", "x"), ("aging", ["x", "age"])):
        duckipw.fit(con, "loaded", into=name, treatment="z", covariates=covariates, outcome="y")

    def stale():
        return [finding.table for finding in jobs.check(con) if finding.status == "stale"]

    assert stale() == ["aging"]
    con.execute("UPDATE plain SET flag = 1 - flag WHERE id = 7")
    assert stale() == ["aging", "steady"]
