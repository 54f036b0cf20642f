"""Tables too large to solve in memory: a warm start, nudges in SQL, and streamed passes."""

import threading

import numpy as np
import oracle
import pytest
from pytest import approx
from sandwich import Oracle
from support import campaign, fit, load, one
from test_grid import arguments_of, by_cell, covering_cases, label
from threadpoolctl import threadpool_limits

import duckipw

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("order", ["id", "z", "x"])
def test_a_large_table_gets_statsmodels_scores_in_one_pass(con, order):
    frame, stages = campaign(300_000).sort_values(order), set()
    fit(con, frame.assign(x=frame.x + 1e6), progress=lambda stage, *_: stages.add(stage))
    scores = con.sql("SELECT ipw_score FROM t").df().ipw_score
    np.testing.assert_allclose(scores, oracle.logit_scores(frame), rtol=1e-7)
    assert "Fitting, pass 1" in stages
    assert order != "id" or "Fitting, pass 2" not in stages


def test_a_large_table_is_balanced_exactly_and_still_judged_on_its_spread(con):
    frame = campaign(300_000)
    frame["z"] = (np.random.default_rng(1).random(len(frame)) < 0.3 + 0.4 * (abs(frame.x) > 0.7)).astype(int)
    row = one(fit(con, frame, method="entropy", estimand="ATT"))
    assert row["max_abs_smd"] < 1e-7
    assert row["status"] == "imbalanced" and "spread of x" in row["message"]


def test_a_level_that_the_sample_misses_is_fitted(con):
    frame = campaign(300_000)
    frame.loc[frame.id.between(5_000, 5_020), "region"] = "rare"
    assert one(fit(con, frame))["estimate"] == approx(oracle.att(frame), rel=1e-8)


def test_coefficients_are_those_of_a_fit_in_memory_when_the_first_level_is_one_armed(con, monkeypatch):
    frame = campaign(300_000)
    frame.loc[(frame.z == 1) & (frame.id % 100 == 0), "region"] = "all treated"
    streamed = fit(con, frame).rows("model")
    monkeypatch.setattr("duckipw.fitting.stream.SAMPLE_ROWS", len(frame))
    for row, expected in zip(streamed, fit(con, frame).rows("model"), strict=True):
        assert (row["term"], row["note"]) == (expected["term"], expected["note"])
        assert (row["coefficient"] or 0) == approx(expected["coefficient"] or 0, rel=1e-6)


@pytest.mark.parametrize(
    "tail, order, method", [(0.3, "id", {}), (2.2, "id", {}), (0.3, "x", {"method": "ipt", "estimand": "ATE"})], ids=str
)
def test_streamed_errors_are_those_of_a_fit_in_memory(con, monkeypatch, tail, order, method):
    frame, arguments = campaign(400_000).sort_values(order), {"covariates": ["x", "flag", "spend"], **method}
    frame["spend"] = np.random.default_rng(2).lognormal(0, tail, len(frame))
    streamed = fit(con, frame, **arguments).rows("effects")
    monkeypatch.setattr("duckipw.fitting.stream.SAMPLE_ROWS", len(frame))
    for row, expected in zip(streamed, fit(con, **arguments).rows("effects"), strict=True):
        assert row["estimate"] == approx(expected["estimate"], rel=1e-8)
        assert row["std_error"] == approx(expected["std_error"], rel=1e-6)


def test_an_outcome_model_whose_rows_the_sample_misses_is_fitted(con, monkeypatch):
    frame = campaign(300_000).eval("y = id % 3 % 2")
    frame["y"] = frame.y.where((frame.z == 1) | frame.id.between(2_100, 4_000))
    arguments = {"outcome_model": "logit", "missing_outcome": "drop"}
    streamed = one(fit(con, frame, **arguments), estimator="aipw")
    monkeypatch.setattr("duckipw.fitting.stream.SAMPLE_ROWS", len(frame))
    assert streamed["estimate"] == approx(one(fit(con, **arguments), estimator="aipw")["estimate"], rel=1e-8)


def test_a_table_with_its_own_rowid_and_few_distinct_rows_is_sampled_fairly(con):
    frame = campaign(300_000).rename(columns={"id": "rowid"})
    expected = oracle.att(frame, ["flag"])
    assert one(fit(con, frame, covariates=["flag"]))["estimate"] == approx(expected, rel=1e-8)


def test_progress_is_reported_to_the_end_in_the_callers_thread(con):
    calls = []
    fit(con, campaign(), progress=lambda *step: calls.append((threading.get_ident(), *step)))
    assert {thread for thread, *_ in calls} == {threading.get_ident()}
    assert (threading.get_ident(), "Fitting", 2000, 2000) in calls


def test_the_answer_does_not_depend_on_the_number_of_threads(con, monkeypatch):
    monkeypatch.setattr("duckipw.fitting.quasi_newton.MAX_STEPS", 0)  # the engine's sums vary in their last digit
    load(con, campaign(300_000))
    found = []
    for cores in (1, 5):
        monkeypatch.setattr("os.cpu_count", lambda cores=cores: cores)
        found.append([row["coefficient"] for row in fit(con).rows("model")])
    assert found[0] == found[1]


@pytest.mark.parametrize("case", list(covering_cases())[::3], ids=label)
def test_combinations_in_streamed_passes(con, monkeypatch, case):
    monkeypatch.setattr("duckipw.fitting.stream.SAMPLE_ROWS", 300)
    monkeypatch.setattr("duckipw.engines.duckdb.engine.BATCH_ROWS", 256)
    frame, fitting, calling = arguments_of(case)
    with threadpool_limits(1):
        expected = Oracle(frame, **fitting).effects(**calling)
    load(con, frame)
    found = by_cell(duckipw.fit(con, "t", control=0, **fitting).rows(case["estimand"].lower(), **calling))
    assert set(found) == set(expected)
    for cell, answer in expected.items():
        assert found[cell]["estimate"] == approx(answer["estimate"], rel=1e-8, abs=1e-10)
        assert found[cell]["std_error"] == approx(answer["sandwich"], rel=1e-6)
