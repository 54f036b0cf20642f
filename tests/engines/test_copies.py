"""A table made by `into` is replaced or deleted only if nothing is lost, and its source's password is never kept."""

import traceback

import duckdb
import pytest
from support import campaign, fit, load

import duckipw
from duckipw.credentials import safe_source
from duckipw.jobs import check

FRAME = campaign(200)
EDITS = {
    "INSERT INTO copy (id, y) VALUES (-1, 4242)": "corrected",
    "UPDATE copy SET y = 4242 WHERE id = 1": "corrected",
    "DELETE FROM copy WHERE id = 1": "corrected",
    "UPDATE copy SET note = 'A' WHERE id = 1": "corrected",  # equal under the collation
    "ALTER TABLE copy ALTER flag TYPE INTEGER": "corrected",
    "ALTER TABLE copy RENAME y TO revenue": "columns 'revenue'",
    "CREATE INDEX quick ON copy (id)": "index 'quick'",
    "ALTER TABLE copy ALTER id SET NOT NULL": "constraint 'NOT NULL'",
    "ALTER TABLE copy ALTER y SET DEFAULT 0": "default of 'y'",
    "COMMENT ON COLUMN copy.y IS 'net'": "comment on 'y'",
    "COMMENT ON TABLE copy IS 'mine'": "its comment",
}


def rows(con, table):
    return con.sql(f"SELECT COLUMNS(lambda c: c NOT LIKE 'ipw%') FROM {table} ORDER BY id").fetchall()


@pytest.fixture
def copied(con):
    load(con, FRAME.assign(note="a"))
    con.execute("ALTER TABLE t ALTER note TYPE VARCHAR COLLATE NOCASE")
    fit(con, into="copy")
    return con


def test_what_only_the_copy_has_survives_a_refit(copied):
    for edit, named in EDITS.items():
        copied.begin()
        copied.execute(edit)
        before = rows(copied, "copy")
        with pytest.raises(duckipw.InputError, match=f"{named}.*DROP TABLE"):
            fit(copied, into="copy")
        assert rows(copied, "copy") == before
        copied.rollback()


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE copy SET y = 4242 WHERE id = 1",
        "CREATE INDEX quick ON copy (id)",
        "DROP TABLE t",
        "DELETE FROM t WHERE id < 100",
        "DROP TABLE t; CREATE VIEW t AS SELECT * EXCLUDE (ipw_score) FROM copy",
    ],
)
def test_drop_keeps_a_copy_that_cannot_be_made_again(copied, change):
    copied.execute(change)
    before = rows(copied, "copy")
    with pytest.warns(UserWarning, match="was kept.*DROP TABLE"):
        duckipw.drop(copied, "copy")
    assert copied.sql("FROM copy ORDER BY id").fetchall() == before
    assert copied.sql("SELECT comment FROM duckdb_tables() WHERE table_name = 'copy'").fetchall() == [(None,)]


def test_an_untouched_copy_follows_its_source_and_goes_with_its_fit(copied):
    copied.execute("DELETE FROM t WHERE id < 20; UPDATE t SET y = y + 1")
    fit(copied, into="copy")
    assert rows(copied, "copy") == rows(copied, "t")
    fit(copied, table="copy")
    copied.execute("INSERT INTO t (id) VALUES (-1)")
    duckipw.drop(copied, "copy")
    assert copied.sql("SELECT table_name FROM duckdb_tables()").fetchall() == [("t",)]


def test_fitting_a_corrected_copy_does_not_make_it_disposable(copied):
    copied.execute("UPDATE copy SET x = 0 WHERE id = 1")
    fit(copied, table="copy")
    with pytest.raises(duckipw.InputError, match="corrected"):
        fit(copied, into="copy")
    copied.execute("DROP TABLE copy")
    fit(copied, into="copy")
    assert rows(copied, "copy") == rows(copied, "t")


def test_another_source_does_not_replace_the_last_copy_of_a_file(con, tmp_path):
    FRAME.to_parquet(file := tmp_path / "rows.parquet")
    fit(con, table=file, into="copy")
    file.unlink()
    con.begin()
    with pytest.raises(duckipw.InputError, match="last copy"):
        fit(con, campaign(200, seed=1), into="copy")
    with pytest.warns(UserWarning, match="last copy"):
        duckipw.drop(con, "copy")
    con.commit()
    assert rows(con, "copy") == list(FRAME.itertuples(index=False, name=None))


def test_a_copy_stays_while_another_fit_uses_it(con):
    fit(con, FRAME.assign(p=0.4), into="copy", name="first")
    fit(con, table="copy", score="p")
    with pytest.warns(UserWarning, match="another fit"):
        duckipw.drop(con, "copy", "first")
    assert duckipw.load(con, "copy").rows("att")


@pytest.mark.parametrize("order", [["renamed"], ["t", "renamed"]])
def test_a_renamed_table_can_be_cleaned(con, order):
    fit(con, FRAME)
    fit(con, name="kept", method="entropy", estimand="ATT")
    con.execute("ALTER TABLE t RENAME ipw_score_kept TO mine; ALTER TABLE t RENAME TO renamed")
    for table in order:
        duckipw.drop(con, table)
    assert con.table("renamed").columns == [*FRAME, "mine"]
    assert con.sql("SELECT table_name FROM duckdb_tables()").fetchall() == [("renamed",)]


@pytest.mark.parametrize(
    "source",
    [
        "postgres_scan('host=db password = hunter2', 'public', 't')",
        "read_csv('https://ann:hunter2@host.invalid/rows.csv')",
        "read_parquet('rows.parquet', encryption_config := {footer_key_value: 'hunter2'})",
        "https://ann:hun/ter@hunter2@host.invalid/rows.parquet",
        "https://hunter2@host.invalid/rows.parquet",
        "s3://bucket/rows.parquet?s3_secret_access_key=hunter2",
        "https://host.invalid/rows.parquet?sv=1&sig=hunter2",
    ],
)
def test_credentials_are_taken_out_of_a_source(source):
    assert "hun" not in safe_source(source)


@pytest.mark.parametrize("source", ["t (old)", "s3://bucket/day=1/*.parquet", "read_csv('a@b.csv', delim=':')"])
def test_a_source_without_credentials_stays_whole(source):
    assert safe_source(source) == source


def test_a_connection_string_is_neither_stored_nor_shown(tmp_path):
    source = "server_scan('host=db user=ann pass hunter2')"
    with duckdb.connect(tmp_path / "wh.duckdb") as con:
        load(con, FRAME)
        con.execute("CREATE TEMP MACRO server_scan(dsn) AS TABLE FROM t")
        fit(con, table=source, into="copy")
        with pytest.warns(UserWarning, match=r"Could not see server_scan\(\*\*\*\)"):
            check(con)
            duckipw.publish(con, tmp_path / "out.duckdb", estimand="ATT")
        con.execute("CREATE OR REPLACE TEMP MACRO server_scan(dsn) AS TABLE FROM query(error('No way to ' || dsn))")
        for into in ("copy", None):
            with pytest.raises(duckipw.InputError) as raised:
                fit(con, table=source, into=into)
            assert "hunter2" not in "".join(traceback.format_exception(raised.value))
        assert "hunter2" not in str(con.sql("FROM _ipw.fits").fetchall())
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())
