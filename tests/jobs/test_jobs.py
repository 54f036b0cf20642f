"""TOML jobs and checks, as a scheduler meets them."""

import subprocess
import sys
from contextlib import nullcontext

import duckdb
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from support import campaign, fit, load

import duckipw
from duckipw import InputError
from duckipw.jobs import check, run

HEAD = 'database = "wh.duckdb"\ntreatment = "z"\ncovariates = ["x", "flag", "region"]\noutcome = "y"\n'


@pytest.fixture
def folder(tmp_path):
    place = tmp_path / "the team's job"
    place.mkdir()
    with duckdb.connect(place / "wh.duckdb") as con:
        load(con, campaign(800))
    return place


def job(folder, text='table = "t"', head=HEAD):
    (folder / "job.toml").write_text(head + text)
    return folder / "job.toml"


def execute(folder, sql):
    with duckdb.connect(folder / "wh.duckdb") as con:
        return con.execute(sql).fetchall()


def reasons(path, **options):
    return [step.reason if step.refitted else None for step in run(path, **options)]


def test_an_unchanged_job_leaves_the_file_alone_while_others_read(folder):
    path, database = job(folder, 'table = "t"\nclip = [0.01, 0.99]\ntreated = 1'), folder / "wh.duckdb"
    assert reasons(path) == ["new"]
    before = database.read_bytes(), database.stat().st_mtime_ns
    hold = "import duckdb, sys; con = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", hold, database], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as held:
        held.stdout.readline()
        assert reasons(path) == [None]
        assert check(database, accept="imbalanced") == []
        with pytest.raises(duckipw.StorageError, match="locked"):
            run(path, force=True)
    assert (database.read_bytes(), database.stat().st_mtime_ns) == before
    assert reasons(path, force=True) == ["forced"]


def test_changes_to_the_data_or_the_description_refit(folder):
    path = job(folder)
    run(path)
    execute(folder, "UPDATE t SET y = y + 1")
    assert reasons(path) == [None]  # the macros read outcomes live
    execute(folder, "CREATE OR REPLACE TABLE t AS SELECT * EXCLUDE (ipw_score) FROM t")
    assert reasons(path) == ["the data changed"]
    execute(folder, "DELETE FROM t WHERE id >= 700")
    assert reasons(path) == ["the data changed"]
    expected = smf.logit("z ~ x + flag + region", campaign(800)[:700]).fit(disp=0).predict()
    assert [score for (score,) in execute(folder, "SELECT ipw_score FROM t ORDER BY id")] == approx(expected, abs=1e-8)
    assert reasons(job(folder, 'table = "t"\nmethod = "probit"')) == ["method changed"]


def test_only_the_fits_that_need_it_are_refitted(folder):
    path = job(folder, 'table = "t"\n[[fit]]\n[[fit]]\nname = "robust"\noutcome_model = "linear"')
    assert reasons(path) == ["new", "new"]
    assert reasons(path) == [None, None]
    execute(folder, "UPDATE t SET y = 0 WHERE id = 3")
    assert [(found.fit, found.status) for found in check(folder / "wh.duckdb")] == [("robust", "stale")]
    assert reasons(path) == [None, "a modelled outcome changed"]


def test_a_fit_that_reads_an_earlier_fits_scores_follows_it(folder):
    first, second = '[[fit]]\nmethod = "{}"\n', '[[fit]]\nname = "given"\nscore = "ipw_score"'
    run(job(folder, 'table = "t"\n' + first.format("logit") + second))
    path = job(folder, 'table = "t"\n' + first.format("probit") + second)
    assert reasons(path) == ["method changed", "the data changed"]


def test_a_copy_and_the_fits_on_it_follow_its_source(folder):
    path = job(folder, '[[fit]]\ntable = "t"\ninto = "scored"\n[[fit]]\ntable = "scored"\nname = "second"')
    run(path)
    assert reasons(path) == [None, None]
    execute(folder, "UPDATE t SET y = y + 1 WHERE id = 5")
    assert reasons(path) == ["the source changed", "new"]
    assert execute(folder, "FROM t EXCEPT SELECT id, z, x, flag, region, y FROM scored") == []
    execute(folder, "ALTER TABLE t DROP COLUMN flag")
    assert [(found.fit, found.status) for found in check(folder / "wh.duckdb")] == [(None, "stale")]
    with pytest.raises(InputError, match="flag"):
        run(path)
    assert execute(folder, "SELECT count(*) FROM ipw_fits()") == [(2,)]


@pytest.mark.parametrize(("source", "file"), [("rows.parquet", "rows.parquet"), ("read_csv('rows.csv')", "rows.csv")])
def test_files_are_found_beside_the_job_and_start_a_database(folder, source, file):
    (folder / "wh.duckdb").unlink()
    path = job(folder, f'table = "{source}"\ninto = "scored"')
    with pytest.raises(duckipw.IpwError, match=file):
        run(path)
    assert not (folder / "wh.duckdb").exists()
    for rows, reason in ((500, "new"), (500, None), (600, "the source changed")):
        getattr(campaign(rows), f"to_{file.split('.')[1]}")(folder / file, index=False)
        assert reasons(path) == [reason]
    assert execute(folder, "SELECT count(ipw_score) FROM scored") == [(600,)]
    (folder / file).unlink()
    with pytest.warns(UserWarning, match="Could not see"):
        assert check(folder / "wh.duckdb") == []
    with pytest.warns(UserWarning, match="Could not see"):
        duckipw.publish(folder / "wh.duckdb", folder / "out.duckdb", estimand="ATT")
    with pytest.raises(duckipw.IpwError, match=file):
        run(path)


@pytest.mark.parametrize(
    ("change", "is_stale"),
    [
        ("UPDATE t SET id = -id", True),
        ("UPDATE scored SET y = 0 WHERE id = 1", True),
        ("UPDATE scored SET id = 0", False),
    ],
)
def test_check_publish_and_run_agree_on_what_is_stale(folder, change, is_stale):
    path, database = job(folder, 'table = "t"\ninto = "scored"\noutcome_model = "linear"'), folder / "wh.duckdb"
    run(path)
    execute(folder, change)
    assert [found.status for found in check(database, accept="imbalanced")] == ["stale"] * is_stale
    with pytest.raises(duckipw.StaleError) if is_stale else nullcontext():
        duckipw.publish(database, folder / "out.duckdb", estimand="ATT")
    if is_stale and "scored" in change:
        with pytest.raises(InputError, match="duckipw refit"):
            run(path)
        duckipw.refit(database)
    assert reasons(path) == ["the source changed" if "UPDATE t" in change else None]


def test_run_follows_a_source_whose_credentials_only_the_job_has(folder):
    execute(folder, "CREATE MACRO server_scan(dsn) AS TABLE FROM t WHERE dsn = 'password=hunter2'")
    path = job(folder, """table = "server_scan('password=hunter2')"\ninto = "scored\"""")
    assert [reasons(path), reasons(path)] == [["new"], [None]]
    execute(folder, "DELETE FROM t WHERE id = 1")
    assert reasons(path) == ["the source changed"]


def test_run_refits_what_an_earlier_duckipw_made(folder):
    path = job(folder)
    run(path)
    execute(folder, "UPDATE _ipw.fits SET format_version = format_version - 1")
    assert [reasons(path), reasons(path)] == [["an earlier duckipw made it"], [None]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + 'table = "t"\nclustr = "id"', "Unknown key 'clustr'. Did you mean 'cluster'"),
        (HEAD + '[[fits]]\ntable = "t"', "Did you mean 'fit'"),
        (HEAD + 'table = "t"\n[[fit]]\n[[fit]]\nname = "b"\nmethod = "logti"', "Fit 2: .*Did you mean 'logit'"),
        (HEAD + 'table = "t"\n[[fit]]\n[[fit]]', "Fit 2: It would replace"),
        (HEAD + 'table = "t"\nfit = "b"', r"\[\[fit\]\]"),
        (HEAD + 'table = "t"\ninto = "u"\n[[fit]]\n[[fit]]\nname = "b"', "Give into only for the first"),
        (HEAD, "which table"),
        ('table = "t"', "Name the database"),
        ("table = ", "not a TOML file"),
        (HEAD.replace("wh.", "hw.") + 'table = "t"', "no database file"),
        (HEAD.replace('"flag"', '"flg"') + 'table = "t"', "t: .*flag"),
    ],
)
def test_a_bad_job_fits_nothing(folder, text, message):
    with pytest.raises(InputError, match=message):
        run(job(folder, text, head=""))
    assert execute(folder, "SELECT table_name FROM duckdb_tables()") == [("t",)]


def test_check_names_each_bad_group_until_its_status_is_accepted(con):
    frame = campaign().assign(shop=lambda rows: ["tiny" if i < 4 else "big" for i in rows.id])
    fitted = fit(con, frame, by="shop")
    (found,) = check(con)
    assert (found.table, found.group, found.status, found.outcome) == ("t", "shop = tiny", "too_few_rows", "y")
    assert check(fitted, accept=["too_few_rows"]) == []
    con.execute("DELETE FROM t WHERE id = 9")
    assert [(found.status, "refit" in str(found)) for found in check(con, accept="too_few_rows")] == [("stale", True)]


def test_check_judges_the_estimand_in_use_even_without_an_outcome(con):
    frame = campaign()
    frame.loc[(frame.z == 0) & (frame.id < 400), "region"] = "never treated"
    for outcome in ("y", None):
        fit(con, frame, outcome=outcome)
        assert check(con) == []
        assert "no_overlap" in {found.status for found in check(con, estimand="ate")}


def test_check_goes_on_past_a_fit_that_cannot_be_read(con):
    for table in ("gone", "gaps", "good"):
        fit(con, campaign(), table)
    con.execute("DROP TABLE gone; UPDATE gaps SET y = NULL WHERE id = 1")
    assert {found.table for found in check(con)} == {"gone", "gaps"}
    assert "remove its fit with duckipw.drop" in check(con, "gone")[0].message
    assert check(con, "good") == check(con, "gaps", missing_outcome="zero") == []


def test_check_refuses_bad_input(con):
    with pytest.raises(InputError, match="no fits"):
        check(con)
    fit(con, campaign(500))
    for arguments, message in [
        ({"accept": "stale"}, "Refit instead"),
        ({"accept": "imbalance"}, "Did you mean 'imbalanced'"),
        ({"estimand": "atx"}, "Unknown estimand"),
        ({"outcome": "nope"}, "nope"),
        ({"name": "other"}, "no fit named"),
    ]:
        with pytest.raises(InputError, match=message):
            check(con, **arguments)
