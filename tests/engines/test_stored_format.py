"""Databases fitted by an earlier duckipw, a later one, or under another version of DuckDB."""

import json
import lzma
import os
import subprocess
from contextlib import nullcontext
from pathlib import Path

import duckdb
import oracle
import pytest
from make_stored_format import FRAME, make_database
from support import fit, one

import duckipw
from duckipw.cli import main
from duckipw.engines.duckdb.registry import FORMAT_VERSION
from duckipw.jobs.checking import STATUSES, check

OTHER_PYTHON = os.environ.get("DUCKIPW_OTHER_PYTHON")
ATT = pytest.approx(oracle.att(FRAME), rel=1e-7)


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    path = tmp_path / "kept.duckdb"
    path.write_bytes(
        lzma.decompress((Path(__file__).parents[1] / "data" / f"format_{request.param}.duckdb.xz").read_bytes())
    )
    return path


def test_the_stored_macros_answer_read_only(stored):
    with duckdb.connect(stored, read_only=True) as con:
        assert con.sql("SELECT estimate FROM ipw_att('t')").fetchall() == [(ATT,)]
        waves = con.sql("SELECT estimate FROM ipw_att('sales.waves', fit := 'robust')").df().estimate
        assert list(waves) == pytest.approx([oracle.att(rows) for _, rows in FRAME.groupby("wave")], rel=1e-7)
        assert len(con.sql("FROM ipw_fits()").fetchall()) == 2
        for macro in ("means", "bootstrap", "balance", "diagnostics", "weights", "model", "overlap", "sensitivity"):
            assert duckipw.load(con, "t").rows(macro)


def test_a_stored_fit_can_be_refitted_and_dropped(stored):
    with duckdb.connect(stored) as con:
        con.execute("UPDATE t SET x = -x WHERE wave = 1")
        with pytest.raises(duckipw.StaleError):
            duckipw.load(con, "t").rows("att")
        waves = fit(con, into="sales.waves", by="wave", key="id", name="robust", outcome_model="linear").att().df()
        assert list(waves.estimate) == pytest.approx([oracle.att(rows) for _, rows in FRAME.groupby("wave")], rel=1e-7)
        con.execute("UPDATE t SET x = -x WHERE wave = 1")
        assert one(duckipw.load(con, "t"))["estimate"] == ATT  # the old fit, through the new public macros
        duckipw.drop(con, "t")
        with pytest.warns(UserWarning, match="'waves' was kept"):  # t no longer has its rows
            duckipw.drop(con, "sales.waves")
        con.execute("DROP TABLE sales.waves")
        assert con.sql("SELECT table_name, column_count FROM duckdb_tables()").fetchall() == [("t", FRAME.shape[1])]
        assert con.sql("FROM duckdb_functions() WHERE NOT internal").fetchall() == []


def test_an_older_fit_answers_but_is_not_trusted_until_it_is_refitted(stored, tmp_path):
    with duckdb.connect(stored) as con:
        con.execute(f"UPDATE _ipw.fits SET format_version = least(format_version, {FORMAT_VERSION - 1})")
        assert one(duckipw.load(con, "t"))["estimate"] == ATT
        assert [(found.status, "duckipw refit" in found.message) for found in check(con)] == [("stale", True)] * 2
        with pytest.raises(duckipw.StaleError, match="duckipw refit"):
            duckipw.publish(con, tmp_path / "out.duckdb")
    assert main(["effect", str(stored), "t"]) == 0
    plain, robust = duckipw.refit(stored)
    assert (one(plain)["estimate"], robust.name) == (ATT, "robust")
    with duckdb.connect(stored) as con:
        assert con.sql("SELECT DISTINCT format_version FROM ipw_fits()").fetchall() == [(FORMAT_VERSION,)]
        assert check(con, accept=STATUSES) == []
        con.execute("UPDATE t SET y = y + 1")  # the refit has noted that the copy is untouched
        duckipw.refit(con, "sales.waves")
        assert con.sql("SELECT y FROM t EXCEPT SELECT y FROM sales.waves").fetchall() == []


@pytest.mark.parametrize("stored", [2], indirect=True)
@pytest.mark.parametrize(
    ("change", "is_rebuilt"),
    [
        ("INSERT INTO t SELECT * REPLACE (id + 400 AS id) FROM t LIMIT 50", True),
        ("UPDATE sales.waves SET id = -1 WHERE id = 3; UPDATE t SET x = -x", False),
        ("UPDATE sales.waves SET x = 0 WHERE id = 3", False),
        ("DELETE FROM sales.waves WHERE id = 3", False),
    ],
)
def test_a_copy_without_a_digest_is_replaced_only_if_it_is_untouched(stored, change, is_rebuilt):
    with duckdb.connect(stored) as con:
        con.execute(change)
        rows = "SELECT id, x, y FROM {} ORDER BY ALL"
        expected = con.sql(rows.format("t" if is_rebuilt else "sales.waves")).fetchall()
        with nullcontext() if is_rebuilt else pytest.raises(duckipw.InputError, match="DROP TABLE"):
            fit(con, into="sales.waves", name="robust")
        assert con.sql(rows.format("sales.waves")).fetchall() == expected


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_a_refit_forgets_a_password_that_was_stored(stored):
    with duckdb.connect(stored) as con:
        patch = json.dumps({"source": "server_scan('password=hunter2')"})
        con.execute("UPDATE _ipw.fits SET model = json_merge_patch(model, ?) WHERE fit = 'robust'", [patch])
        with pytest.warns(UserWarning, match=r"Could not see server_scan\(\*\*\*\)"):
            duckipw.refit(con, "sales.waves")
        assert "hunter2" not in str(con.sql("FROM _ipw.fits").fetchall())


def test_a_newer_format_is_refused(stored):
    with duckdb.connect(stored) as con:
        con.execute(f"UPDATE _ipw.fits SET format_version = {FORMAT_VERSION + 1}")
        for action in (fit, lambda con: duckipw.load(con, "t"), lambda con: duckipw.drop(con, "t")):
            with pytest.raises(duckipw.StorageError, match="Upgrade duckipw"):
                action(con)


@pytest.mark.skipif(not OTHER_PYTHON, reason="DUCKIPW_OTHER_PYTHON names no Python with another version of DuckDB")
def test_another_version_of_duckdb_gives_the_same_answers(tmp_path):
    path = tmp_path / "shared.duckdb"
    make_database(path)
    query = """SELECT estimate, std_error FROM ipw_effects('t')
        UNION ALL SELECT estimate, std_error FROM ipw_att('sales.waves', fit := 'robust', estimator := 'aipw')
        UNION ALL SELECT smd_before, smd_after FROM ipw_balance('t', segment := 'wave') ORDER BY 1"""
    script = "import duckdb, json, sys; print(json.dumps(duckdb.connect(sys.argv[1]).sql(sys.argv[2]).fetchall()))"
    there = json.loads(subprocess.check_output([OTHER_PYTHON, "-c", script, path, query]))
    with duckdb.connect(path) as con:
        assert con.sql(query).fetchall() == [pytest.approx(row, rel=1e-9) for row in there]
