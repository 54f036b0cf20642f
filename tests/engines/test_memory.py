"""A fit in one line, with no database."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import COVARIATES, campaign, fit, one

import duckipw
from duckipw import demo
from duckipw.cli import main

ROLES = {"treatment": "z", "covariates": COVARIATES, "outcome": "y"}


@pytest.fixture(scope="module")
def expected():
    return one(fit(duckdb.connect(), campaign(600)))


@pytest.mark.parametrize("kind", ["pandas", "polars", "lazy", "arrow", "relation", "csv", "parquet"])
def test_any_frame_or_file_gives_the_tables_answer(con, tmp_path, expected, kind):
    frame = campaign(600)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    source = {
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "lazy": pl.from_pandas(frame).lazy(),
        "arrow": pa.table(frame),
        "relation": con.from_df(frame),
    }.get(kind, tmp_path / f"a.{kind}")
    fitted = duckipw.fit(source, **ROLES)
    assert frame.equals(campaign(600))
    frame["x"] = 0.0
    assert one(fitted) == pytest.approx(expected)


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda frame: pa.table(frame.drop(columns="band").reset_index())])
def test_a_category_of_numbers_stays_a_category(convert):
    frame = campaign(600).set_index("id")
    frame["store"], frame["band"] = pd.Categorical(frame.index % 3 * 10), pd.cut(frame.x, 3)
    frame["z"] = pd.Categorical(frame.z)
    rows = convert(frame)
    covariates = ["interact(store, x)", *["band"] * isinstance(rows, pd.DataFrame)]
    fitted = duckipw.fit(rows, treatment="z", covariates=covariates, key="id", where="store < 100")
    levels = [(row["covariate"], row["level"]) for row in fitted.rows("balance")]
    assert {("store", "0"), ("store", "10"), ("store", "20")} <= set(levels)
    assert ("band" in covariates) == (("band", str(frame.band.cat.categories[1])) in levels)
    assert isinstance(frame.band.cat.categories, pd.IntervalIndex)


def test_printing_shows_the_estimate_its_interval_and_status(con, capsys, expected):
    fitted = fit(con, campaign(600))
    fitted.show()
    for text in (str(fitted), capsys.readouterr().out):
        (row,) = (line.split() for line in text.splitlines() if expected["status"] in line.split()[3:])
        shown = [float(number) for number in row if number.replace(".", "").isdigit()]
        for name in ("estimate", "ci_low", "ci_high"):
            assert pytest.approx(expected[name], abs=0.005) in shown
    con.execute("DELETE FROM t WHERE id = 1")
    assert "stale" in str(fitted)


def test_a_pattern_reads_every_file_without_rounding(tmp_path, capsys):
    frame = campaign(600)
    frame.loc[:299, "x"] = frame.x.round()
    frame[:300].astype({"x": int}).to_parquet(tmp_path / "0.parquet")
    frame[300:].to_parquet(tmp_path / "1.parquet")
    estimate, pattern = one(duckipw.fit(frame, **ROLES))["estimate"], f"{tmp_path}/*.parquet"
    assert one(duckipw.fit(pattern, **ROLES))["estimate"] == pytest.approx(estimate)
    flags = "--treatment z --outcome y --covariates x,flag,region --estimand att --format csv"
    assert main(["analyze", pattern, *flags.split()]) == 0
    assert f"{estimate:.12f}"[:10] in capsys.readouterr().out


def test_only_a_tables_first_fit_speaks_of_its_loads(con, caplog):
    duckipw.fit(campaign(200), **ROLES)
    fit(con, campaign(200), "untouched", write_scores=False)
    assert not caplog.messages
    fit(con, campaign(200))
    fit(con)
    assert len(caplog.messages) == 1
    assert "load by position" in caplog.text


@pytest.mark.parametrize("source", [[1, 2], "shop.duckdb", duckdb.connect()])
def test_a_database_still_needs_its_table(source):
    with pytest.raises(duckipw.InputError, match="Name the table"):
        duckipw.fit(source, **ROLES)


def test_a_printed_fit_names_its_remedy_as_python_would_write_it():
    con = duckdb.connect()
    demo.create_campaign(con)
    text = repr(duckipw.fit(con, "campaign_table", treatment="emailed", outcome="revenue", covariates="prior_spend"))
    assert "method='auto'" in text and "--method" not in text
