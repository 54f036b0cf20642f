"""Databases fitted by an earlier duckipw, a later one, or under another version of DuckDB."""

import json
import lzma
import os
import subprocess
from pathlib import Path

import duckdb
import oracle
import pytest
from make_stored_format import FRAME, make_database
from support import fit, one

import duckipw
from duckipw.engines.duckdb.registry import FORMAT_VERSION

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
        duckipw.drop(con, "sales.waves")
        assert con.sql("SELECT table_name, column_count FROM duckdb_tables()").fetchall() == [("t", FRAME.shape[1])]
        assert con.sql("FROM duckdb_functions() WHERE NOT internal").fetchall() == []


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
