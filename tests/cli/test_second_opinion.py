"""`analyze` gives the answer of method='auto' beside one that fails a check."""

import json

import numpy as np
import pandas as pd
import pytest

import duckipw
from duckipw.cli import main


@pytest.fixture
def analyze(capsys, monkeypatch, tmp_path):
    """Two flags raise both the outcome and, by `pull`, the chance of treatment, but only together."""
    monkeypatch.chdir(tmp_path)

    def run(pull, *options):
        rng = np.random.default_rng(0)
        a, b = rng.integers(0, 2, (2, 1500))
        z = (rng.random(1500) < 0.3 + pull * (a ^ b)).astype(int)
        pd.DataFrame({"a": a, "b": b, "z": z, "y": 2 * (a ^ b) + z + rng.normal(size=1500)}).to_csv(
            "t.csv", index=False
        )
        assert main(["analyze", "t.csv", "--treatment", "z", "--outcome", "y", "--covariates", "a,b", *options]) == 0
        return capsys.readouterr()

    return run


def test_it_is_on_the_screen_and_under_the_verdict_of_the_report(analyze, tmp_path):
    first, second = analyze(0.4, "--keep", "k.duckdb", "--report", "r.html", "--one-page").out.split("The ATT again")
    (row,) = duckipw.load("k.duckdb", "t", "auto").rows("att")
    assert row["status"] == "ok" and row["ci_low"] < 1 < row["ci_high"]
    assert "imbalanced" in first and f"{row['estimate']:.3f}"[:4] in second
    assert f"the method auto gives +{row['estimate']:.2f}"[:-1] in (tmp_path / "r.html").read_text()
    assert duckipw.load("k.duckdb", "t").request["method"] == "logit"


def test_a_program_gets_only_the_rows_that_it_asked_for(analyze):
    out, err = analyze(0.4, "--estimand", "ate", "--format", "json")
    assert [row["status"] for row in json.loads(out)] == ["imbalanced"] and "The ATE again" in err


@pytest.mark.parametrize("arguments", [(0,), (0.4, "--method", "probit")], ids=str)
def test_there_is_none_for_a_sound_answer_or_a_chosen_method(analyze, arguments):
    assert "again" not in "".join(analyze(*arguments))
