"""A fit is data, its query is short, and the public macros know no fit."""

import json

import numpy as np
import pytest
from pytest import approx
from sandwich import Oracle
from support import COVARIATES, campaign, fit, load, one

import duckipw
from duckipw.engines.duckdb import macros
from duckipw.engines.duckdb.engine import DuckDialect
from duckipw.spec.records import model_of

DEFINITIONS = (
    "SELECT function_name, macro_definition FROM duckdb_functions() WHERE function_name SIMILAR TO ? ORDER BY 1"
)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"method": "probit", "by": "flag", "covariates": ["spline(x)", "region"], "cap": 0.99, "key": "id"},
        {"missing_outcome": "weight", "outcome_model": "linear", "clip": (0.1, 0.9)},
    ],
    ids=["plain", "grouped", "several models"],
)
def test_all_of_a_fits_sql_is_rendered_again_from_its_record(con, arguments):
    fitted = fit(con, campaign(600).assign(y=lambda f: f.y.mask(f.id % 9 == 0)), **arguments)
    before = con.execute(DEFINITIONS, ["duckipw fit of.*|fit_.*_dispatcher"]).fetchall()
    record = json.loads(con.sql("SELECT model FROM _ipw.fits").fetchall()[0][0])
    con.execute(f"DROP MACRO {fitted.stored.table.dispatcher(None)}")
    con.execute(f"DROP MACRO _ipw.fit_{fitted.stored.token}_dispatcher")
    macros.create_dispatcher(con, model_of(record), fitted.stored.table, DuckDialect())
    assert con.execute(DEFINITIONS, ["duckipw fit of.*|fit_.*_dispatcher"]).fetchall() == before != []
    assert record["release"] == duckipw.__version__


def test_the_public_macros_stay_as_they_are_when_fits_come_and_go(con):
    fit(con, campaign(300))
    before = con.execute(DEFINITIONS, ["ipw_.*"]).fetchall()
    fit(con, campaign(300), table="other", name="second")
    duckipw.drop(con, "t")
    assert con.execute(DEFINITIONS, ["ipw_.*"]).fetchall() == before
    assert con.sql("SELECT status FROM ipw_att('other', fit := 'second')").fetchall()
    with pytest.raises(Exception, match="There is no fit on t\\."):
        con.sql("FROM ipw_att('t')")


def test_a_plain_query_on_twenty_covariates_is_short(con):
    noise = {f"v{j}": np.random.default_rng(j).normal(5, 1, 500) for j in range(20)}
    assert len(fit(con, campaign(500).assign(**noise), covariates=list(noise)).sql("att").splitlines()) <= 250


@pytest.mark.parametrize("sample_rows", [250_000, 500], ids=["in memory", "streamed"])
def test_the_variance_survives_an_outcome_that_the_covariates_all_but_fix(con, monkeypatch, sample_rows):
    """The one-scan variance is then a small difference of sums that are 100 million times as large."""
    monkeypatch.setattr("duckipw.fitting.stream.SAMPLE_ROWS", sample_rows)
    frame = campaign(3000).assign(y=lambda f: 1e4 * f.x + np.random.default_rng(1).normal(size=len(f)))
    arguments = {"treatment": "z", "covariates": COVARIATES, "outcome": ["y"], "method": "entropy", "estimand": "ATT"}
    load(con, frame)
    (expected,) = Oracle(frame, **arguments).effects(outcome=["y"]).values()
    assert one(duckipw.fit(con, "t", **arguments))["std_error"] == approx(expected["sandwich"], rel=1e-5)


def test_a_call_without_arguments_runs_the_query_that_the_dispatcher_would_write(con):
    fitted = fit(con, campaign(300))
    for macro in ("att", "atu", "effects", "balance"):
        assert fitted.sql(macro) == fitted.sql(macro, outcome="y") != fitted.sql(macro, segment="flag")
