"""The command line, in process but for what only a real process shows."""

import csv
import inspect
import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path

import duckdb
import pytest
import statsmodels.formula.api as smf
from outside import independent_att
from rich.cells import cell_len
from support import CALLS, campaign, fit, flat, load

import duckipw
from duckipw import demo
from duckipw.cli import main, terminal
from duckipw.cli.options import FIT_OPTIONS
from duckipw.cli.output import show_records
from duckipw.cli.wording import with_flags
from duckipw.spec.calls import MACROS

Ran = namedtuple("Ran", "status out err")
FRAME = campaign(600).assign(earlier=lambda rows: rows.x + rows.id % 7)
MODEL = ("--treatment", "z", "--outcome", "y", "--covariates", "x,flag,region")
COMMAND = (sys.executable, "-m", "duckipw")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and pipes")


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("DUCKIPW_TRACEBACK", "1")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, expect=0):
        ran = Ran(main(list(map(str, arguments))), *capsys.readouterr())
        assert ran.status == expect, ran.err
        return ran

    return run


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Shared, so only for reading."""
    path = tmp_path_factory.mktemp("cli") / "fitted.duckdb"
    with duckdb.connect(path) as con:
        fit(con, FRAME)
    return path


@pytest.fixture
def database(fitted, tmp_path):
    return Path(shutil.copy(fitted, tmp_path / "own.duckdb"))


def as_json(cli, *arguments, **expected):
    return json.loads(cli(*arguments, "--format", "json", **expected).out)


def queried(path, sql):
    with duckdb.connect(path) as con:
        result = con.execute(sql)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def saved(frame, path="rows.csv", **options):
    frame.to_csv(path, index=False, **options)
    return path


def widest(text):
    return max(map(cell_len, text.splitlines()))


def test_analyze_prints_the_effects_and_leaves_nothing_behind(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rows = as_json(cli, "analyze", saved(FRAME), *MODEL)
    assert [row["estimand"] for row in rows] == ["ATT", "ATE", "ATU"]
    assert rows[0]["estimate"] == pytest.approx(independent_att(FRAME), rel=1e-8)
    assert os.listdir() == ["rows.csv"]


def test_analyze_passes_its_flags_to_the_reader_the_fit_and_the_macro(cli):
    frame = FRAME.assign(store=FRAME.id % 3, z=FRAME.z.map({0: "held", 1: "sent"}))
    Path("odd.csv").write_text("Käufer\n\n" + frame.to_csv(index=False, sep=";", decimal=","), encoding="cp1252")
    ran = cli(
        "analyze", "odd.csv", "--treatment", "z", "--treated", "sent", "--outcome", "y", "--estimand", "att",
        "--covariates", "greatest(x, 0), store", "--covariates", "flag", "--categorical", "store", "--level", "0.5",
        "--decimal", ",", "--delimiter", ";", "--encoding", "cp1252", "--format", "json",
    )  # fmt: skip
    (row,) = json.loads(ran.out)
    expected = independent_att(FRAME.assign(store=frame.store, high=FRAME.x.clip(0)), "z ~ high + C(store) + flag")
    assert row["estimate"] == pytest.approx(expected, rel=1e-8)
    assert row["ci_high"] - row["estimate"] == pytest.approx(0.6744897502 * row["std_error"])
    assert "Käufer" in ran.err


def test_analyze_keeps_a_database_and_writes_a_report(cli):
    FRAME.to_parquet("spring sale.parquet")
    rows = as_json(cli, "analyze", "spring sale.parquet", *MODEL, "--keep", "kept.duckdb", "--report", "out.html")
    assert list(map(flat, as_json(cli, "effects", "kept.duckdb", "spring_sale"))) == [
        pytest.approx(flat(row)) for row in rows
    ]
    assert "<svg" in Path("out.html").read_text(encoding="utf-8")
    before = Path("kept.duckdb").read_bytes()
    assert "exists" in cli("analyze", "spring sale.parquet", *MODEL, "--keep", "kept.duckdb", expect=2).err
    assert Path("kept.duckdb").read_bytes() == before


def test_a_failed_analysis_keeps_no_database_and_harms_no_file(cli):
    before = Path(saved(FRAME)).read_bytes()
    cli("analyze", "rows.csv", *MODEL, "--covariates", "nothing", "--keep", "kept.duckdb", expect=2)
    cli("analyze", "rows.csv", *MODEL, "--report", "rows.csv", expect=2)
    assert os.listdir() == ["rows.csv"] and Path("rows.csv").read_bytes() == before


def test_every_argument_of_fit_has_a_flag():
    assert set(FIT_OPTIONS) == set(inspect.signature(duckipw.fit).parameters) - {"database", "table", "progress"}


def test_a_named_fit_is_made_read_listed_and_dropped(cli, database):
    options = ("--name", "exact", "--method", "entropy", "--estimand", "ate", "--trim", "0.02,0.98", "--key", "id")
    (made,) = as_json(cli, "fit", database, "t", *MODEL, *options)
    (read,) = as_json(cli, "effect", database, "t", "--fit", "exact")
    assert made["estimand"] == "ATE" and flat(read) == pytest.approx(flat(made))
    assert [(row["fit"], row["method"]) for row in as_json(cli, "fits", database)] == [
        (None, "logit"),
        ("exact", "entropy"),
    ]
    cli("drop", database, "t", "--name", "exact")
    assert len(as_json(cli, "fits", database)) == 1
    cli("drop", database, "t")
    assert as_json(cli, "fits", database) == []
    assert list(queried(database, "FROM t LIMIT 1")[0]) == list(FRAME)


def test_select_ends_with_a_fit_command_that_runs(cli, database):
    with duckdb.connect(database) as con:
        load(con, FRAME.rename(columns={"x": "it's x, really"}), "u")
    asked = ("select", database, "u", "--treatment", "z", "--outcome", "y", "--exclude", "earlier")
    ran = cli(*asked, "--format", "json")
    kept = [row["candidate"] for row in json.loads(ran.out) if row["decision"] == "keep"]
    assert "it's x, really" in kept and not {"id", "earlier"} & set(kept)
    assert widest(cli(*asked).out) <= 80
    cli(*shlex.split(ran.err.partition("Next: duckipw")[2]))
    assert as_json(cli, "fits", database)[-1]["covariates"] == kept


def test_fit_makes_the_database_for_a_parquet_file(cli):
    FRAME.to_parquet("rows.parquet")
    rows = as_json(cli, "fit", "new.duckdb", "rows.parquet", "--into", "t", *MODEL)
    assert rows[0]["estimate"] == pytest.approx(independent_att(FRAME), rel=1e-8)


def test_a_fit_stands_when_its_outcome_needs_a_choice(cli, database):
    queried(database, "UPDATE t SET y = NULL WHERE id < 5")
    assert "--missing-outcome zero" in cli("fit", database, "t", *MODEL).err
    refused = cli("effect", database, "t", "--format", "json", expect=2)
    assert refused.out == "" and "--missing-outcome drop" in refused.err
    assert as_json(cli, "effect", database, "t", "--missing-outcome", "drop")[0]["n_excluded"] == 5


@pytest.mark.parametrize("macro", CALLS)
def test_every_macro_is_a_command_whose_table_fits_the_screen(cli, fitted, macro):
    needed = (f"--{name.replace('_', '-')}={value}" for name, value in CALLS[macro].items())
    shown = cli(macro, fitted, "t", *needed).out
    assert "──" in shown and "…" not in shown and widest(shown) <= 80


def test_csv_and_json_have_every_column_and_digit(cli, fitted):
    expected = queried(fitted, "FROM ipw_ate('t', segment := 'flag', se := 'bootstrap', replicates := 50, seed := -3)")
    asked = ("effect", fitted, "t", "--estimand", "ATE", "--segment", "flag")
    asked += ("--se", "bootstrap", "--replicates", 50, "--seed", -3)
    rows = as_json(cli, *asked)
    assert [list(row) for row in rows] == [list(row) for row in expected]
    assert [row["ci_low"] for row in rows] == pytest.approx([row["ci_low"] for row in expected], rel=1e-13)
    rows = list(csv.DictReader(io.StringIO(cli(*asked, "--format", "csv").out)))
    assert list(rows[0]) == list(expected[0])
    assert [float(row["ci_low"]) for row in rows] == pytest.approx([row["ci_low"] for row in expected], rel=1e-13)


def test_a_table_shows_the_estimate_the_status_and_its_remedy(cli):
    skewed = FRAME.assign(z=(FRAME.x.abs() + FRAME.id % 5 / 3 > 1.5).astype(int))
    shown = " ".join(cli("analyze", saved(skewed), *MODEL).out.split())
    assert f"ATT {independent_att(skewed):#.4g} " in shown
    assert "imbalanced" in shown and "Refit with --method auto" in shown


def test_analyze_takes_segments_and_a_control_in_any_spelling(cli):
    rows = as_json(cli, "analyze", saved(FRAME), *MODEL, "--segment", "flag", "--control", "no", "--estimand", "ATT")
    assert [(row["flag"], row["control"]) for row in rows] == [(0, "0"), (1, "0")]


def test_long_names_and_narrow_screens_cut_no_number(cli, monkeypatch):
    frame = FRAME.assign(y=FRAME.y * 1e7, segment=FRAME.flag.map({0: "長い名前" * 12, 1: "b" * 90}))
    cli("analyze", saved(frame), *MODEL, "--keep", "kept.duckdb")
    asked = ("effect", "kept.duckdb", "rows", "--segment", "segment")
    numbers = [f"{row[name]:,.0f}" for row in as_json(cli, *asked) for name in ("estimate", "ci_low", "ci_high")]
    for width in (80, 40):
        monkeypatch.setenv("COLUMNS", str(width))
        shown = cli(*asked).out
        assert widest(shown) <= width and set(numbers) <= set(shown.split())


def test_a_narrow_interval_around_a_large_mean_keeps_its_digits(cli):
    cli("analyze", saved(FRAME.assign(y=FRAME.y + 1e6)), *MODEL, "--keep", "kept.duckdb")
    shown = cli("means", "kept.duckdb", "rows").out
    for row in as_json(cli, "means", "kept.duckdb", "rows"):
        assert 0.1 < row["std_error"] < 1 and f"{row['ci_low']:,.1f}" in shown and f"{row['ci_high']:,.1f}" in shown


def test_users_text_stays_text(cli, database):
    levels = ["=1+1", "[red]x[/]:smile:", "\x1b[2Jgone", "-5", "@a\rb"]
    with duckdb.connect(database) as con:
        fit(con, FRAME.assign(**{"+kind": [levels[i % 5] for i in FRAME.id]}))
    asked = ("effect", database, "t", "--segment", "+kind")
    shown = cli(*asked).out
    assert "[red]x[/]:smile:" in shown and r"\x1b[2Jgone" in shown and not set(shown) & set("\x1b\r")
    cells = [row[0] for row in csv.reader(io.StringIO(cli(*asked, "--format", "csv").out))]
    assert set(cells) == {"'+kind", "'=1+1", levels[1], levels[2], "-5", "'@a\rb"}
    assert {row["+kind"] for row in as_json(cli, *asked)} == set(levels)
    assert "\x1b" not in cli("effect", database, "t", "--fit", "\x1b[2J", expect=2).err


def test_weights_streams_every_row_and_type(cli, database):
    with duckdb.connect(database) as con:
        load(con, campaign(12_000))
        con.execute(
            """CREATE OR REPLACE TABLE t AS SELECT *, 12345678901234567890.12 AS money, DATE '2024-01-31' AS day,
            TIMESTAMPTZ '2024-01-31 10:00:00+00' AS moment, 'inf'::DOUBLE AS far, [1.5, NULL] AS list FROM t"""
        )
        fit(con)
    out = cli("weights", database, "t", "--format", "json").out
    rows = json.loads(out, parse_constant=pytest.fail)
    assert sorted(row["id"] for row in rows) == list(range(12_000))
    expected = {"money": "12345678901234567890.12", "day": "2024-01-31", "far": "inf", "list": [1.5, None]}
    assert {name: rows[0][name] for name in expected} == expected
    assert "first 20 rows" in cli("weights", database, "t").err


@pytest.mark.parametrize("options", [(), ("--call",)])
def test_the_printed_sql_gives_the_result(cli, fitted, options):
    sql = cli("sql", fitted, "t", "balance", "--denominator", "treated", *options).out
    expected = as_json(cli, "balance", fitted, "t", "--denominator", "treated")
    assert queried(fitted, sql) == [pytest.approx(row) for row in expected]
    assert ("ipw_balance('t'" in sql) == bool(options)


def test_reading_commands_share_the_file_with_another_reader(cli, fitted):
    hold = "import duckdb, sys; con = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hold, fitted], stdin=-1, stdout=-1) as reader:
        reader.stdout.readline()
        cli("effect", fitted, "t")
        cli("check", fitted)
        cli("report", fitted, "t", "--output", "out.html", "--estimand", "ate")
        cli("publish", fitted, "--to", "out.duckdb", "--note", "nightly")
        assert "locked" in cli("fit", fitted, "t", *MODEL, expect=2).err
    assert Path("out.html").is_file()
    assert queried("out.duckdb", "SELECT note FROM runs") == [{"note": "nightly"}]


def test_check_fails_on_stale_scores_until_run_refits(cli, database):
    Path("job.toml").write_text(
        'database = "own.duckdb"\n[[fit]]\ntable = "t"\ntreatment = "z"\noutcome = "y"\n'
        'covariates = ["x", "flag", "region"]\n'
    )
    assert "skipped" in cli("run", "job.toml").out
    queried(database, "UPDATE t SET x = x + 0.1 WHERE id = 1")
    assert [row["status"] for row in as_json(cli, "check", database, expect=1)] == ["stale"]
    assert "duckipw fit" in cli("effect", database, "t", expect=2).err
    assert [row["refitted"] for row in as_json(cli, "run", "job.toml")] == [True]
    assert cli("check", database, "t").out == ""


def test_check_fails_on_a_bad_status_unless_it_is_accepted(cli, database):
    queried(database, "ALTER TABLE t ADD COLUMN part BOOLEAN; UPDATE t SET part = id < 3")
    assert "too_few_rows" in cli("check", database, "--segment", "part", expect=1).out
    cli("check", database, "--segment", "part", "--accept", "too_few_rows,imbalanced")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("efect",), "'effect'"),
        (("effect", "DB", "t", "--outcom", "y"), "'--outcome'"),
        (("effect", "DB", "t", "--se", "bootstap"), "'bootstrap'"),
        (("effect", "DB", "t", "--level", "95"), "--level must"),
        (("effect", "DB", "t", "--outcome", "nothing"), "nothing"),
        (("effect", "DB", "t", "--memory-limit", "lots"), "--memory-limit"),
        (("effect", "DB", "tt"), "'t'"),
        (("effect", "absent.duckdb", "t"), "absent.duckdb"),
        (("sql", "DB", "t", "model", "--segment", "region"), "segment"),
        (("fit", "absent.duckdb", "t", *MODEL), "absent.duckdb"),
        (("fit", "DB", "t", "--outcome", "y"), "--treatment"),
        (("fit", "DB", "t", *MODEL, "--trim", "0.1"), "LOW,HIGH"),
        (("fit", "DB", "t", *MODEL, "--method", "entropy"), "--estimand ATT"),
        (("fit", "DB", "t", "--treatment", "region"), "--control"),
        (("fit", "DB", "t", *MODEL, "age"), "quotes"),
        (("analyze", "absent.csv", *MODEL), "absent.csv"),
        (("report", "DB", "t", "--output", "absent/out.html"), "absent"),
        (("run", "absent.toml"), "absent.toml"),
        (("demo", "--rows", "0"), "above 0"),
        (("demo", "--database", "absent/demo.duckdb"), "absent"),
    ],
)
def test_bad_input_is_one_line_and_status_2(cli, fitted, arguments, said):
    ran = cli(*(fitted if argument == "DB" else argument for argument in arguments), expect=2)
    assert ran.out == "" and ran.err.count("\n") == 1 and said in ran.err
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("Say which, as in treated='sent out'.", "Say which, as in --treated 'sent out'."),
        ("Pass into, a new name.", "Pass --into, a new name."),
        ("Use across_groups := true or outcome := ['a', 'b'].", "Use --across-groups or --outcome a,b."),
        ("The fit's column 'outcome_model' holds 'by=1'.", "The fit's column 'outcome_model' holds 'by=1'."),
        ("All rows with method = web pass the limit.", "All rows with method = web pass the limit."),
    ],
)
def test_messages_name_flags_and_leave_names_alone(message, reworded):
    assert with_flags(message) == reworded


def test_a_bug_is_no_traceback(cli, fitted, monkeypatch):
    monkeypatch.delenv("DUCKIPW_TRACEBACK")
    monkeypatch.setattr("duckipw.api.load", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in cli("effect", fitted, "t", expect=2).err


def test_the_demo_finds_the_truth_that_the_naive_answer_misses(cli):
    for row in as_json(cli, "demo", "--rows", 20_000):
        assert row["status"] == "ok" and row["ci_low"] < row["truth"] < row["ci_high"] < row["naive_difference"]
    assert len(queried("demo.duckdb", "FROM ipw_att('campaign_table')")) == len(demo.OUTCOMES)


def test_the_demos_truth_is_what_a_regression_recovers(con):
    demo.create_campaign(con, rows=60_000, seed=1)
    rows, truth = (
        con.sql("SELECT *, ln(1 + prior_spend) ** 2 AS spend FROM campaign_table").df(),
        demo.true_effects(con),
    )
    for outcome in demo.OUTCOMES:
        model = smf.ols(f"I(1.0 * {outcome}) ~ emailed + region + age + member + spend", rows).fit()
        assert abs(model.params["emailed[T.True]"] - truth["ATE", outcome]) < 3 * model.bse["emailed[T.True]"]


def test_the_demo_replaces_only_its_own_table(cli, database):
    cli("demo", "--rows", 2000)
    queried("demo.duckdb", "CREATE TABLE mine AS SELECT 1 AS kept")
    shown = cli("demo", "--rows", 3000).out
    assert "3,000 customers" in shown and "truth" in shown and "prior_spend" in shown and widest(shown) <= 80
    assert queried("demo.duckdb", "FROM mine") == [{"kept": 1}]

    cli("demo", "--rows", 2000, "--seed", 4)
    cli("demo", "--rows", 2000, "--format", "csv")
    queried("demo.duckdb", "UPDATE campaign_table SET revenue = 4242 WHERE customer_id = 7")
    assert "changes or named fits of yours" in cli("demo", expect=2).err
    assert queried("demo.duckdb", "SELECT revenue FROM campaign_table WHERE customer_id = 7") == [{"revenue": 4242}]

    queried(database, "CREATE TABLE campaign_table AS SELECT 1")
    for path in (database, Path(saved(FRAME)), Path(shutil.copy("rows.csv", "text.duckdb"))):
        before = path.read_bytes()
        assert "not the demo's" in cli("demo", "--database", path, expect=2).err
        assert path.read_bytes() == before


def test_refit_repeats_the_fits_and_says_what_it_could_not_see(cli):
    FRAME.to_parquet("rows.parquet")
    cli("fit", "new.duckdb", "rows.parquet", "--into", "scored", *MODEL)
    os.remove("rows.parquet")
    queried("new.duckdb", "DELETE FROM scored WHERE id < 10")
    cli("check", "new.duckdb", expect=1)
    ran = cli("refit", "new.duckdb")
    assert (ran.out, ran.err.startswith("duckipw: Could not see")) == ("scored: refitted\n", True)
    assert "Could not see" in cli("check", "new.duckdb", "--accept", "imbalanced").err


def test_reasons_print_as_codes_for_programs(capsys):
    def printed(form, *reasons):
        show_records(form, "effect", [{"estimand": "ATT", "estimate": 1.5, "reasons": codes} for codes in reasons])
        return capsys.readouterr().out

    assert printed("csv", ["a", "b"], []) == 'estimand,estimate,reasons\nATT,1.5,"a,b"\nATT,1.5,\n'
    assert [row["reasons"] for row in json.loads(printed("json", ["a", "b"], []))] == [["a", "b"], []]


def test_help_imports_nothing_heavy():
    script = "import sys; from duckipw.cli import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()
    assert not {"duckdb", "numpy", "rich", "pyarrow"} & set(loaded)


def test_every_command_has_help(cli):
    others = ["demo", "analyze", "select", "fit", "effect", "sql", "report", "fits", "run", "check", "publish", "drop"]
    for command in (*MACROS, *others, "refit"):
        assert cli(command, "--help").out.startswith(f"usage: duckipw {command}")
    assert "analyze" in cli(expect=2).err


def test_progress_shows_only_on_a_terminal_and_for_long_work(capsys, monkeypatch):
    def drawn(seconds):
        with terminal.working("Starting") as progress:
            progress("Fitting [bold]", 1, 4)
            time.sleep(seconds)
        return capsys.readouterr()

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0.01)
    assert drawn(0.1) == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    out, err = drawn(0.5)
    assert out == "" and "Fitting [bold]" in err and "25%" in err
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 30)
    assert drawn(0) == ("", "")


@posix_only
@pytest.mark.parametrize("form", ["table", "csv"])
def test_a_closed_pipe_ends_quietly(fitted, form):
    with subprocess.Popen([*COMMAND, "balance", fitted, "t", "--format", form], stdout=-1, stderr=-1) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
def test_ctrl_c_ends_in_one_line_and_removes_the_unfinished_file(tmp_path):
    with subprocess.Popen(
        [*COMMAND, "demo", "--rows", "200000000"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while not os.listdir(tmp_path) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        try:
            _, said = process.communicate(timeout=30)  # far less than the rows would take
        finally:
            process.kill()
    assert (said, process.returncode) == (b"duckipw: interrupted\n", 130)
    assert os.listdir(tmp_path) == []


def test_groups_get_one_row_each_and_their_causes_are_counted(cli):
    with duckdb.connect("many.duckdb") as con:
        demo.create_campaign(con, "t", rows=3000)
    model = ("fit", "many.duckdb", "t", "--treatment", "emailed", "--covariates", "tenure_months", "--by", "age")
    shown = cli(*model, "--outcome", "revenue").out
    with duckdb.connect("many.duckdb") as con:
        ages, small = con.execute("SELECT list(age), count_if('small_arm' IN reasons) FROM ipw_att('t')").fetchone()
    for out in (shown, cli(*model).out):
        assert [int(line.split()[0]) for line in out.splitlines() if line.strip()[:2].isdigit()][: len(ages)] == ages
        assert "ATE" not in out and len(out.splitlines()) < len(ages) + 30
    assert f"small_arm in {small} of {len(ages)} rows" in shown and small > 1
    assert shown.count("each needs at least") == 1
