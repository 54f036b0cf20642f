"""The examples run, and give the published figures."""

import runpy
from pathlib import Path

import duckdb
from pytest import approx
from support import REFERENCE, needs_reference

from duckipw import cli, demo

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments):
    runpy.run_path(str(EXAMPLES / name))["main"](list(map(str, arguments)))


@needs_reference
def test_tv_commercial(capsys, tmp_path):
    run("tv_commercial.py", REFERENCE / "iwanami_cm.csv", "--plots", tmp_path)
    logistic, differences, means, shape, _ = capsys.readouterr().out.strip().split("\n\n")
    for text in ("ATT 0.02563", "AUC 0.792", "SMD 0.80 before and -0.73 after", "imbalanced"):
        assert text in logistic
    assert "With everyone it is 0.0058" in differences and "fit gives 0.0056" in differences
    for text in ("ATT 0.01325, standard error 0.00572", "variance ratio 0.65", "spread of TVwatch_day"):
        assert text in means
    assert "ok: " in shape and "ATT 0.00" in shape and "interval -0." in shape
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"\x89PNG"] * 3


@needs_reference
def test_nhefs_censoring(capsys):
    run("nhefs_censoring.py", REFERENCE / "nhefs_full.csv")
    printed = capsys.readouterr().out
    assert "Without censoring weights: 3.44 kg" in printed and "With censoring weights: 3.50 kg" in printed


def test_campaign_sql(tmp_path):
    path = str(tmp_path / "campaign.duckdb")
    assert not cli.main(["demo", "--database", path, "--rows", "20000"])
    with duckdb.connect(path, read_only=True) as con:
        statements = con.extract_statements((EXAMPLES / "campaign.sql").read_text())
        results = [con.execute(statement).df() for statement in statements]
        truth = demo.true_effects(con)
    assert all(len(rows) and rows.drop(columns="level", errors="ignore").notna().all(axis=None) for rows in results)
    for row in results[2].itertuples():
        assert row.estimate == approx(truth["ATT", row.outcome], abs=0.75 * (row.ci_high - row.ci_low))
        assert row.naive_difference > row.ci_high
