"""Published files: their numbers, their history, and what readers and failures do to them."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from outside import independent_att
from pytest import approx
from support import campaign, fit

from duckipw import InputError, StaleError, StorageError, publish
from duckipw.engines.duckdb.connections import create_database
from duckipw.publishing.schema import FORMAT_VERSION, TABLES
from duckipw.sections import SECTIONS

both_kinds = pytest.mark.parametrize("kind", ["out.duckdb", "out.parquet"])


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    path = tmp_path_factory.mktemp("warehouse") / "wh.duckdb"
    with create_database(path) as con:
        fit(con, campaign(800))
    return path


def read(path, table, columns="*", rest=""):
    with duckdb.connect() if path.is_dir() else duckdb.connect(path, read_only=True) as con:
        source = f"'{path / table}.parquet'" if path.is_dir() else table
        return con.execute(f"SELECT {columns} FROM {source} {rest}").fetchall()


def contents(path):
    return {file: file.read_bytes() for file in (path.iterdir() if path.is_dir() else [path])}


@both_kinds
def test_fits_with_different_groups_share_the_tables(con, tmp_path, kind):
    frame, out = campaign(), tmp_path / kind
    frame["status"] = [None if i % 2 else 'it\'s "é"' for i in frame.id]
    fitted = fit(con, frame)
    fit(con, name="grouped", by="status", estimand="ATO")
    fit(con, frame, "design", outcome=None)
    assert publish(con, out, note="nightly").rows["effects"] == 3 + 2 * 4
    found = dict(read(out, "latest_effects", "group_label, estimate", "WHERE estimand = 'ATT'"))
    assert found == approx(
        {
            "all": independent_att(frame),
            "status = NULL": independent_att(frame[1::2]),
            'status = it\'s "é"': independent_att(frame[::2]),
        },
        rel=1e-8,
    )
    mine = "WHERE table_name = 't' AND fit = '' AND estimand = 'ATE'"
    for table, column in (("balance", "smd_after"), ("diagnostics", "value")):
        published = zip(fitted.rows(table, estimand="ATE"), read(out, table, column, mine), strict=True)
        for row, (value,) in published:
            assert value == approx(row[column], rel=1e-12) or row["metric"] in ("min_score", "max_score")
    assert read(out, "balance", "DISTINCT estimand", "WHERE table_name = 'design'") == [("ATT",)]
    assert read(out, "runs", "run_id, note, format_version") == [(1, "nightly", FORMAT_VERSION)]


@both_kinds
def test_a_file_of_format_1_gains_the_new_columns_and_keeps_its_runs(warehouse, tmp_path, kind):
    shutil.unpack_archive(Path(__file__).parents[1] / "data" / "published_format_1.zip", tmp_path)
    out = tmp_path / kind
    before = {table: read(out, table, rest="ORDER BY ALL") for table in TABLES.keys() - SECTIONS.keys()}
    assert publish(warehouse, out, estimand="ATT").run_id == 3
    for table, rows in before.items():
        padded = [(*row, *[None] * (len(TABLES[table]) - len(row))) for row in rows]
        assert read(out, table, rest="WHERE run_id < 3 ORDER BY ALL") == padded
    assert not any(read(out, table) for table in SECTIONS)
    assert read(out, "runs", "format_version", "ORDER BY run_id") == [(1,), (1,), (FORMAT_VERSION,)]
    assert read(out, "latest_effects", "run_id, typeof(reasons), typeof(bias)") == [(3, "VARCHAR", "DOUBLE")]


def test_reasons_are_joined_and_the_release_is_the_fits_own(con, tmp_path, monkeypatch):
    fitted, out = fit(con, campaign(300)), tmp_path / "out.duckdb"
    con.execute("""UPDATE _ipw.fits SET model = json_merge_patch(model, '{"release": "0.3.9"}')""")
    rows = type(fitted).rows
    monkeypatch.setattr(
        type(fitted), "rows", lambda *given, **named: [row | {"reasons": ["a", "b"]} for row in rows(*given, **named)]
    )
    publish(con, out, estimand="ATT")
    assert read(out, "effects", "reasons") + read(out, "fits", "release") == [("a,b",), ("0.3.9",)]


def test_a_dropped_table_is_named_with_the_remedy(con, tmp_path):
    fit(con, campaign(300))
    con.execute("DROP TABLE t")
    with pytest.raises(InputError, match="t was dropped or renamed.*duckipw.drop"):
        publish(con, tmp_path / "out.duckdb")


def test_changes_say_why_a_number_moved(con, tmp_path):
    out = tmp_path / "out.duckdb"
    fit(con, campaign(800))
    steps = {
        "first run": lambda: None,
        "unchanged": lambda: fit(con),
        "the outcome changed": lambda: con.execute("UPDATE t SET y = y + 2 * z"),
        "rows came, went or changed arm": lambda: fit(con, campaign(900)),
        "the covariates or weights changed": lambda: (con.execute("UPDATE t SET x = 2 WHERE id = 1"), fit(con)),
        "the fit was described differently": lambda: fit(con, method="probit"),
    }
    for change in steps.values():
        change()
        publish(con, out, estimand="ATT")
    publish(con, out, estimand="ATT", level=0.9)
    found = read(out, "changes", "reason, change", "ORDER BY run_id")
    assert [reason for reason, _ in found] == [*steps, "published with other arguments"]
    assert found[2][1] == approx(2)
    assert read(out, "latest_changes", "run_id, previous_run_id") == [(7, 6)]


@both_kinds
def test_latest_and_keep_count_each_fits_own_runs(con, tmp_path, kind):
    out, frame = tmp_path / kind, campaign(500)
    rare = fit(con, frame, "rare")
    fit(con, frame, "nightly")
    publish(rare, out, estimand="ATT")
    for _ in range(3):
        publish(con, out, "nightly", keep=2, estimand="ATT")
    assert read(out, "latest_effects", "table_name, run_id", "ORDER BY 2") == [("rare", 1), ("nightly", 4)]
    for table in ("runs", "fits", "effects", "balance", "diagnostics"):
        assert read(out, table, "DISTINCT run_id", "ORDER BY 1") == [(1,), (3,), (4,)]


def test_an_arm_of_one_row_does_not_give_that_row_away(con, tmp_path):
    frame, out = campaign(500).assign(shop="big"), tmp_path / "out.duckdb"
    frame.loc[:1, ["shop", "z"]] = [["tiny", 0], ["tiny", 1]]
    publish(fit(con, frame), out, segment="shop", estimand="ATT")
    tiny = "WHERE group_json ->> 'shop' = 'tiny'"
    assert read(out, "effects", "DISTINCT status, naive_difference, mean_treated", tiny) == [
        ("too_few_rows", None, None)
    ]
    assert read(out, "balance", "DISTINCT group_label") == [("shop = big",)]


@pytest.mark.parametrize("read_only", [True, False])
def test_an_open_reader_keeps_its_file_and_a_new_one_sees_the_new_run(warehouse, tmp_path, read_only):
    out = tmp_path / "out.duckdb"
    publish(warehouse, out, estimand="ATT")
    with duckdb.connect(out) as con:
        con.execute("CREATE VIEW mine AS SELECT max(run_id) FROM runs")
    out.chmod(0o640)
    script = f"""import duckdb, sys
con = duckdb.connect(sys.argv[1], read_only={read_only})
print(flush=True); sys.stdin.read(); print(con.sql('SELECT max(run_id) FROM latest_effects').fetchall())"""
    with subprocess.Popen([sys.executable, "-c", script, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        publish(warehouse, out, estimand="ATT")
        assert read(out, "mine") == [(2,)]
        assert reader.communicate()[0].strip() == b"[(1,)]"
    assert out.stat().st_mode & 0o777 == 0o640


def test_a_reader_in_this_process_costs_no_run(warehouse, tmp_path):
    out = tmp_path / "out.duckdb"
    publish(warehouse, out, estimand="ATT")
    with duckdb.connect(out, read_only=True):
        assert [publish(warehouse, out, estimand="ATT").run_id for _ in range(2)] == [2, 3]


@both_kinds
def test_concurrent_publishers_lose_nothing(warehouse, tmp_path, kind):
    out = tmp_path / kind
    script = "import duckipw, sys\nfor i in 'ab': duckipw.publish(*sys.argv[1:3], note=sys.argv[3] + i, estimand='ATT')"
    others = [subprocess.Popen([sys.executable, "-c", script, warehouse, out, name]) for name in "pq"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda note: publish(warehouse, out, note=note, estimand="ATT"), "rs"))
    assert [other.wait() for other in others] == [0, 0]
    assert read(out, "runs", "list(note ORDER BY note)") == [(["pa", "pb", "qa", "qb", "r", "s"],)]
    assert read(out, "effects", "list(run_id ORDER BY run_id)") == [([1, 2, 3, 4, 5, 6],)]


@both_kinds
def test_a_failure_leaves_the_old_runs_whole(con, tmp_path, monkeypatch, kind):
    out = tmp_path / kind
    publish(fit(con, campaign(500)), out, estimand="ATT")
    before = contents(out)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space"):
        patch.setattr(os, "fsync", full_disk)
        publish(con, out, estimand="ATT")
    con.execute("DELETE FROM t WHERE id = 1")
    with pytest.raises(StaleError, match="refit"):
        publish(con, out)
    assert contents(out) == before
    assert not list(tmp_path.glob(".*staging"))


def test_a_parquet_run_that_was_cut_short_is_discarded(warehouse, tmp_path):
    out = tmp_path / "out"
    publish(warehouse, f"{out}/", estimand="ATT")
    listed = (out / "runs.parquet").read_bytes()
    publish(warehouse, out, estimand="ATT")
    (out / "runs.parquet").write_bytes(listed)
    publish(warehouse, out, estimand="ATT")
    assert read(out, "effects", "run_id, count(*)", "GROUP BY 1 ORDER BY 1") == [(1, 1), (2, 1)]


def test_nothing_that_publish_did_not_make_is_overwritten(warehouse, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "folder").mkdir()
    for file in ("rows.parquet", "folder/effects.parquet"):
        campaign(5).to_parquet(tmp_path / file)
    with duckdb.connect(tmp_path / "other.duckdb") as con:
        con.execute("CREATE TABLE runs AS SELECT 1 AS run_id")
    for path in [warehouse, *(tmp_path / name for name in ("notes.txt", "rows.parquet", "folder", "other.duckdb"))]:
        before = contents(path)
        with pytest.raises(InputError, match="did not make it|separate file"):
            publish(warehouse, path, estimand="ATT")
        assert contents(path) == before


def test_a_file_being_written_or_of_a_newer_format_is_refused(warehouse, tmp_path):
    out = tmp_path / "out.duckdb"
    publish(warehouse, out, estimand="ATT")
    with duckdb.connect(out) as con:
        con.execute(f"UPDATE runs SET format_version = {FORMAT_VERSION + 1}")
        with pytest.raises(StorageError, match="is writing"):
            publish(warehouse, out, estimand="ATT")
    with pytest.raises(StorageError, match="Upgrade"):
        publish(warehouse, out, estimand="ATT")


@pytest.mark.parametrize(
    ("to", "arguments", "message"),
    [
        ("out.duckdb", {"keep": 0}, "keep must"),
        ("out.duckdb", {"segmnt": "region"}, "Did you mean 'segment'"),
        ("out.duckdb", {"table": "other"}, "no fit on"),
        ("missing/out.duckdb", {}, "no folder"),
    ],
)
def test_bad_input_writes_nothing(warehouse, tmp_path, to, arguments, message):
    with pytest.raises(InputError, match=message):
        publish(warehouse, tmp_path / to, **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_expression_is_published_as_its_column_would_be(warehouse, tmp_path):
    publish(warehouse, tmp_path / "out.duckdb", estimand="ATT", cost_sql="1 + flag", per_sql="2 + flag")
    with duckdb.connect(tmp_path / "out.duckdb") as con:
        assert con.execute("SELECT per, cost > 0 FROM effects, roi").fetchall() == [("2 + flag", True)]
