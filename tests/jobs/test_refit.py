"""`refit` repeats stored fits, and loses nothing."""

import duckdb
import numpy as np
import oracle
import pytest
from sklearn.linear_model import LogisticRegression
from support import campaign, fit, load, one

import duckipw
from duckipw.jobs import check

FRAME = campaign(400)


def att(frame):
    return pytest.approx(oracle.att(frame), rel=1e-7)


def test_each_fit_follows_those_that_it_reads(con):
    fit(con, FRAME, name="z")
    fit(con, name="a", score="ipw_score_z")
    fit(con, into="second")
    fit(con, table="second", name="more")
    fit(con, table="second", into="first")
    con.execute("DELETE FROM t WHERE id >= 300")
    assert [one(again)["estimate"] for again in duckipw.refit(con)] == [att(FRAME[:300])] * 5
    assert check(con, accept="imbalanced") == []


def test_the_request_comes_back_as_it_was_given(con):
    frame = FRAME.assign(z=FRAME.z + 1)
    first = fit(con, frame, treated=np.int64(2), trim=(0.1, 0.9), key="id", outcome_model="linear")
    before = one(first)["estimate"]
    (again,) = duckipw.refit(con, "t")
    assert (again.request, one(again)["estimate"]) == (first.request, pytest.approx(before))


@pytest.mark.parametrize(
    ("change", "kept"),
    [("DROP TABLE t", 400), ("DELETE FROM copy WHERE id >= 300; UPDATE t SET y = 0", 300)],
)
def test_a_copy_that_cannot_be_made_again_is_refitted_as_it_stands(con, change, kept):
    fit(con, FRAME, into="copy")
    con.execute(change)
    for _ in range(2):
        with pytest.warns(UserWarning, match="as it stands"):
            (again,) = duckipw.refit(con)
        assert (one(again)["estimate"], again.request["into"]) == (att(FRAME[:kept]), "copy")


def test_another_frame_of_the_same_name_is_not_the_source(con):
    con.register("frame", FRAME)
    fit(con, table="frame", into="copy")
    con.register("frame", campaign(300, seed=1))
    with pytest.warns(UserWarning, match="temporary"):
        assert one(duckipw.refit(con)[0])["estimate"] == att(FRAME)


def test_a_source_is_found_from_any_folder_and_under_any_database_name(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_parquet("rows.parquet")
    with duckdb.connect(tmp_path / "old.duckdb") as old:
        fit(old, FRAME, into="of_table")
        fit(old, table="rows.parquet", into="of_file")
        old.execute("DELETE FROM t WHERE id >= 300")
    FRAME[:300].to_parquet("rows.parquet")
    monkeypatch.chdir(tmp_path.parent)
    load(con, campaign(200, seed=1))
    con.execute(f"ATTACH '{tmp_path / 'old.duckdb'}' AS wh")
    for table in ("wh.of_table", "wh.of_file"):
        assert one(duckipw.refit(con, table)[0])["estimate"] == att(FRAME[:300])


def test_a_failure_is_named_and_harms_no_other_fit(con):
    fit(con, FRAME, "gone")
    fit(con, FRAME, name="broken", covariates=["id % 3"])
    fit(con, name="whole")
    con.execute("DROP TABLE gone; DELETE FROM t WHERE id >= 300; ALTER TABLE t DROP id")
    with pytest.raises(duckipw.InputError, match=r"gone was not.*t \[broken\] was not.*Refitted: t \[whole\]"):
        duckipw.refit(con)
    assert one(duckipw.load(con, "t", "whole"))["estimate"] == att(FRAME[:300])
    assert len(con.sql("FROM ipw_fits()").fetchall()) == 3


@pytest.mark.parametrize("into", [None, "copy"])
def test_an_estimator_objects_scores_are_not_kept_for_other_rows(con, into):
    fit(con, FRAME, method=LogisticRegression(), outcome=None, into=into)
    con.execute("UPDATE t SET x = 0 WHERE id = 1")
    before = con.table(into or "t").fetchall()
    with pytest.raises(duckipw.InputError, match="duckipw.fit with that object"):
        duckipw.refit(con)
    assert con.table(into or "t").fetchall() == before
