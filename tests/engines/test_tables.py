"""Where a table may be, what a fit does to it, and what it leaves alone."""

import subprocess
import sys

import duckdb
import oracle
import pytest
from support import campaign, fit, load, one

import duckipw

FRAME = campaign(300)
ATT = pytest.approx(oracle.att(FRAME), rel=1e-7)


def contents(con):
    """Everything that the user could see in the catalog."""
    listings = {
        "schemas": "schema_name",
        "tables": "sql, comment",
        "columns": "table_name, column_name, data_type, column_default, is_nullable, comment",
        "views": "sql",
        "functions": "function_name, macro_definition",
    }
    queries = [f"SELECT {shown} FROM duckdb_{kind}() WHERE NOT internal" for kind, shown in listings.items()]
    return [
        con.execute(f"{q} ORDER BY ALL").fetchall() for q in [*queries, "SELECT sql, comment FROM duckdb_indexes()"]
    ]


def estimate(con, call):
    ((value,),) = con.execute(f"SELECT estimate FROM {call}").fetchall()
    return value


@pytest.fixture
def on_disk(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        load(con, FRAME)
    return tmp_path / "shop.duckdb"


def test_constraints_indexes_comments_and_views_survive_fit_refit_and_drop(con):
    load(con, FRAME, "raw")
    con.execute(
        """CREATE TABLE regions (name VARCHAR PRIMARY KEY); INSERT INTO regions SELECT DISTINCT region FROM raw;
        CREATE TABLE t (id BIGINT PRIMARY KEY, z INTEGER NOT NULL CHECK (z < 2), half DOUBLE, x AS (2 * half),
            flag INTEGER DEFAULT 1, region VARCHAR REFERENCES regions (name), y DOUBLE UNIQUE);
        INSERT INTO t SELECT * REPLACE (x / 2 AS x) FROM raw;
        CREATE INDEX "on (flag)" ON t (flag, (y + 1)); COMMENT ON INDEX "on (flag)" IS 'it''s quick';
        COMMENT ON TABLE t IS 'mine'; COMMENT ON COLUMN t.y IS 'revenue'; CREATE VIEW v AS SELECT id, y FROM t"""
    )
    before, rows = contents(con), con.sql("FROM t").fetchall()
    fit(con, method="probit", trim=(0.1, 0.9), outcome_model="linear")
    assert one(fit(con))["estimate"] == ATT
    assert con.table("t").columns[7:] == ["ipw_score"]
    assert len(con.sql("FROM v").fetchall()) == 300
    with pytest.raises(duckdb.ConstraintException):
        con.execute("INSERT INTO t (id, z) VALUES (1, 1)")
    duckipw.drop(con, "t")
    assert (contents(con), con.sql("FROM t").fetchall()) == (before, rows)


@pytest.mark.parametrize(
    "pin",
    ["CREATE TABLE orders (id BIGINT REFERENCES t (id))", "ALTER TABLE t ADD late INT; CREATE INDEX i ON t (late)"],
)
def test_a_column_that_duckdb_cannot_drop_is_emptied_with_a_warning(con, pin):
    load(con, FRAME)
    con.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    fit(con, method="probit")
    con.execute(pin)
    with pytest.warns(UserWarning, match="cannot drop.*ipw_link"):
        assert one(fit(con))["estimate"] == ATT
    with pytest.warns(UserWarning, match="cannot drop ipw_score"):
        duckipw.drop(con, "t")
    assert con.sql("SELECT count(COLUMNS('ipw_score|ipw_link')) FROM t").fetchall() == [(0, 0)]


def test_what_the_user_made_is_never_overwritten_or_dropped(con):
    load(con, FRAME.assign(IPW_Score=0.25))
    con.execute("CREATE TABLE mine AS SELECT 1 AS a; CREATE MACRO ipw_ate(t) AS TABLE SELECT 1")
    with pytest.raises(duckipw.InputError, match="macro ipw_ate"):
        fit(con)
    con.execute("DROP MACRO TABLE ipw_ate")
    before = contents(con)
    with pytest.raises(duckipw.InputError, match="column 'IPW_Score'"):
        fit(con)
    with pytest.raises(duckipw.InputError, match="'mine' exists"):
        fit(con, into="mine")
    fit(con, score="ipw_score")
    duckipw.drop(con, "t")
    assert contents(con) == before
    assert con.sql("SELECT DISTINCT ipw_score FROM t").fetchall() == [(0.25,)]


def test_what_the_user_made_since_the_fit_is_safe_too(con):
    fit(con, FRAME)
    fit(con, into="copy")
    con.execute(
        """CREATE OR REPLACE TABLE t AS SELECT * REPLACE (0.25 AS ipw_score) FROM t;
        CREATE OR REPLACE TABLE copy AS FROM copy WHERE flag = 1; CREATE TABLE _ipw.notes (a INT)"""
    )
    for arguments in ({}, {"into": "copy"}):
        with pytest.raises(duckipw.InputError, match="did not create"):
            fit(con, **arguments)
    duckipw.drop(con, "t")
    duckipw.drop(con, "copy")
    assert "ipw_score" in con.table("t").columns
    assert con.table("copy").columns == list(FRAME)
    assert con.sql("FROM _ipw.notes").fetchall() == []


def test_a_users_scores_that_share_a_bound_with_ours_are_not_ours(con):
    fit(con, FRAME, clip=(0.3, 0.7))
    con.execute("CREATE OR REPLACE TABLE t AS SELECT * REPLACE (greatest(0.3e0, id / 400) AS ipw_score) FROM t")
    with pytest.raises(duckipw.InputError, match="did not create"):
        fit(con)


def test_two_fits_on_one_table_and_a_supplied_score(con):
    first = fit(con, FRAME)
    second = fit(con, score="ipw_score", name="Given", covariates=["x"])
    assert [one(first)["estimate"], estimate(con, "ipw_att('T', fit := 'given')")] == [ATT, ATT]
    assert (one(first)["se_method"], one(second)["se_method"]) == ("sandwich", "fixed")
    with pytest.raises(duckipw.InputError, match="'Given'"):
        duckipw.load(con, "t", "other")
    duckipw.drop(con, "t", "GIVEN")
    assert con.sql("SELECT fit, score_column FROM ipw_fits()").fetchall() == [(None, "ipw_score")]
    assert con.table("t").columns == [*FRAME, "ipw_score"]


def test_a_fit_can_be_dropped_after_its_table_or_schema(con):
    before = contents(con)
    fit(con, FRAME)
    con.execute("CREATE SCHEMA sales")
    fit(con, into="sales.copy")
    con.execute("DROP TABLE t; DROP SCHEMA sales CASCADE")
    duckipw.drop(con, "t")
    duckipw.drop(con, "sales.copy")
    assert contents(con) == before


def test_tables_of_one_name_in_two_schemas(con):
    con.execute("CREATE SCHEMA sales; CREATE SCHEMA empty")
    fit(con, FRAME.eval("y = 2 * y"))
    load(con, FRAME, "sales.t")
    with pytest.raises(duckdb.Error):
        estimate(con, "ipw_att('sales.t')")
    con.execute("SET search_path = 'empty,sales'")
    assert fit(con).table == "sales.t"
    assert estimate(con, "ipw_att('t')") == estimate(con, "ipw_att('MEMORY.Sales.T')") == ATT
    assert estimate(con, "ipw_att('main.t')") / 2 == ATT


def test_a_database_named_like_a_schema(tmp_path):
    with duckdb.connect(tmp_path / "sales.duckdb") as con:
        con.execute("CREATE SCHEMA sales")
        load(con, FRAME, "sales.sales.t")
        assert one(fit(con, table="sales.t"))["estimate"] == estimate(con, "ipw_att('sales.sales.t')") == ATT
        assert len(con.sql("FROM ipw_fits()").fetchall()) == 1
        duckipw.drop(con, "sales.t")


def test_names_that_duckipw_needs_are_refused(con):
    with pytest.raises(duckipw.InputError, match="'_ipw_row'.*Rename"):
        fit(con, FRAME.assign(_ipw_row=1))
    con.execute("CREATE SCHEMA _ipw; CREATE TABLE _ipw.fits (mine INT)")
    with pytest.raises(duckipw.StorageError, match="_ipw.fits.*Rename"):
        fit(con, FRAME)
    con.execute("ATTACH ':memory:' AS _ipw")
    with pytest.raises(duckipw.StorageError, match="named _ipw.*Rename"):
        fit(con, FRAME, "_ipw.main.t")


def test_a_name_that_could_be_either_of_two_tables_is_refused(con):
    con.execute("ATTACH ':memory:' AS sales; CREATE SCHEMA memory.sales")
    load(con, FRAME, "sales.main.t")
    load(con, FRAME, "memory.sales.t")
    with pytest.raises(duckipw.InputError, match="all three parts"):
        fit(con, table="sales.t")


def test_an_attached_database_keeps_its_own_fit(con, on_disk):
    con.execute(f"ATTACH '{on_disk}' AS \"w h\"")
    result = fit(con, table='"w h".t')
    assert one(result)["estimate"] == estimate(con, """ipw_att('"w h".t')""") == ATT
    assert con.sql(result.call("att")).df().estimate[0] == ATT
    assert con.sql("SELECT table_name FROM ipw_fits(database := 'w h')").fetchall() == [("t",)]
    con.execute('DETACH "w h"')
    assert con.sql("FROM duckdb_tables()").fetchall() == []
    with duckdb.connect(on_disk, read_only=True) as reader:
        assert estimate(reader, "ipw_att('t')") == ATT


def test_a_macro_from_another_catalog_never_answers_for_the_wrong_table(con, on_disk):
    duckipw.fit(on_disk, "t", treatment="z", covariates=["x", "flag", "region"], outcome="y")
    with duckdb.connect(on_disk) as writer:
        writer.execute("CREATE VIEW effect AS FROM ipw_att('t')")
    con.execute(f"ATTACH '{on_disk}' AS wh (READ_ONLY)")
    load(con, FRAME.eval("y = 2 * y"))
    for _ in ("without a fit on the caller's t", "with one"):
        for call in ("wh.ipw_att('t')", "wh.ipw_att('main.t')"):
            with pytest.raises(duckdb.Error):
                estimate(con, call)
        assert estimate(con, "wh.ipw_att('wh.t')") == estimate(con, "wh.effect") == ATT
        assert one(duckipw.load(con, "wh.t"))["estimate"] == ATT
        fit(con)
    con.execute("USE wh")
    assert estimate(con, "ipw_att('t')") == ATT


def test_a_view_over_a_macro_follows_refits_and_goes_stale(con):
    fit(con, FRAME, covariates=[])
    con.execute("CREATE VIEW effect AS FROM ipw_att('t')")
    fit(con)
    assert estimate(con, "effect") == ATT
    con.execute("DELETE FROM t WHERE id = 0")
    with pytest.raises(duckdb.Error, match="refit"):
        estimate(con, "effect")


@pytest.mark.parametrize("kind", ["view", "parquet", "frame", "read-only"])
def test_into_copies_a_source_that_cannot_take_a_column(con, on_disk, tmp_path, kind):
    con.execute(f"ATTACH '{on_disk}' AS wh (READ_ONLY); CREATE VIEW v AS FROM wh.t")
    con.register("frame", FRAME)
    parquet = tmp_path / "it's [1].v2.parquet"
    con.table("wh.t").write_parquet(str(parquet))
    source = {"view": "v", "parquet": parquet, "frame": "frame", "read-only": "wh.t"}[kind]
    before = contents(con)
    fit(con, table=source, into="scored")
    assert estimate(con, "ipw_att('scored')") == ATT
    duckipw.drop(con, "scored")
    assert contents(con) == before


def test_a_reader_function_is_a_source_but_carries_no_second_statement(con, tmp_path):
    load(con, FRAME)
    con.table("t").write_parquet(str(tmp_path / "t.parquet"))
    source = f"read_parquet('{tmp_path}/*.parquet')"
    with pytest.raises(duckipw.InputError):
        fit(con, table=f"{source}; DROP TABLE t; SELECT (1)", into="scored")
    assert con.table("t").columns == list(FRAME)
    assert one(fit(con, table=source, into="scored"))["estimate"] == ATT


def test_a_refit_with_into_copies_again_but_loses_no_added_column(con):
    fit(con, FRAME[:200], "raw", into="scored")
    assert one(fit(con, FRAME, "raw", into="scored"))["estimate"] == ATT
    con.execute("ALTER TABLE scored ADD note VARCHAR")
    with pytest.raises(duckipw.InputError, match="would lose the columns 'note'"):
        fit(con, table="raw", into="scored")
    with pytest.warns(UserWarning, match="was kept"):
        duckipw.drop(con, "scored")
    assert con.table("scored").columns == [*FRAME, "note"]


def test_a_fit_joins_the_callers_transaction(con):
    load(con, FRAME)
    before = contents(con)
    con.begin()
    assert one(fit(con))["estimate"] == ATT
    assert "ipw_score" not in con.cursor().table("t").columns
    con.rollback()
    assert contents(con) == before


@pytest.mark.parametrize(
    "arguments",
    [
        {"covariates": ["nope"]},
        {"covariates": ["leak"], "method": "entropy", "estimand": "ATT"},
        {"treated": 7, "into": "u"},
    ],
    ids=str,
)
def test_a_refused_fit_leaves_the_callers_transaction_as_it_was(con, arguments):
    con.begin()
    load(con, FRAME.eval("leak = z"))
    before = contents(con)
    with pytest.raises(duckipw.IpwError):
        fit(con, **arguments)
    con.commit()
    assert contents(con) == before


def test_a_fit_that_fails_after_writing_cannot_be_committed(con):
    result = fit(con, FRAME)

    def fail(stage, *_):
        if stage == "Checking balance":
            raise ZeroDivisionError

    con.begin()
    with pytest.raises(ZeroDivisionError):
        fit(con, covariates=["x"], progress=fail)
    with pytest.raises(duckipw.StorageError, match="Roll it back"):
        fit(con)
    con.commit()
    assert one(result)["estimate"] == ATT


def test_a_fit_by_path_releases_the_file_and_its_relations_stay_usable(on_disk):
    result = fit(on_disk)
    subprocess.run([sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", on_disk], check=True)
    effect, balance = result.att(), result.balance()
    del result
    assert effect.df().estimate[0] == ATT
    assert len(balance.filter("covariate = 'region'").fetchall()) == 3


def test_a_path_must_be_a_database(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv")
    for name, message in (("none.duckdb", "no database file"), ("t.csv", "data file")):
        with pytest.raises(duckipw.InputError, match=message):
            fit(tmp_path / name, into="u")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_row_inserted_after_a_fit_has_no_score(con):
    fit(con, campaign(300))
    con.execute("INSERT INTO t (id) VALUES (-1)")
    assert con.sql("SELECT ipw_score FROM t WHERE id = -1").fetchall() == [(None,)]
