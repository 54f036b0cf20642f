"""Curves and quantiles under a misspecified score, on an in-place fit, and from the command line."""

import json

import duckdb
import numpy as np
import pytest
from pytest import approx
from scipy import special
from support import campaign, fit, flat

import duckipw
from duckipw.cli import main


def test_the_status_objects_to_a_missed_product_and_its_remedy_works(con):
    frame, rng = campaign(4000), np.random.default_rng(1)
    product = frame.x * (2 * frame.flag - 1)
    frame["z"] = rng.random(len(frame)) < special.expit(0.5 * product)
    frame = frame.assign(days=rng.exponential(np.exp(product / 2)), left=True)

    def results(fitted):  # there is no effect
        timed = {"duration": "days", "event": "left"}
        curves = fitted.rows("survival", times=1, **timed) + fitted.rows("quantiles", quantiles=0.5)
        return [*((row, 0) for row in curves), (fitted.rows("hazard_ratio", **timed)[0], 1)]

    for row, truth in results(fit(con, frame, outcome="days")):
        assert not row["ci_low"] < truth < row["ci_high"]
        assert row["status"] == "imbalanced" and "curve_misfit" in row["reasons"] and "interact(" in row["message"]
    for row, truth in results(fit(con, outcome="days", covariates=["x", "flag", "interact(x, flag)"])):
        assert row["status"] == "ok" and row["ci_low"] < truth < row["ci_high"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "macro, arguments",
    [
        ("survival", {"duration": "days", "event": "left", "times": 4}),
        ("hazard_ratio", {"duration": "days", "event": "left"}),
        ("quantiles", {"quantiles": 0.5}),
    ],
)
def test_a_view_and_the_command_line_give_the_tables_answer(tmp_path, capsys, macro, arguments):
    frame, path = campaign(600).assign(days=lambda f: f.y.abs(), left=lambda f: f.id % 4 > 0), tmp_path / "t.duckdb"
    arguments = arguments | {"se": "bootstrap", "replicates": 40}
    with duckdb.connect(path) as con:
        expected = fit(con, frame, key="id").rows(macro, **arguments)[0]
        con.execute("CREATE VIEW v AS SELECT * EXCLUDE (ipw_score) FROM t")
        assert flat(fit(con, table="v", key="id").rows(macro, **arguments)[0]) == approx(flat(expected))
    flags = [f"--{name}={value}" for name, value in arguments.items()]
    main([macro.replace("_", "-"), str(path), "t", *flags, "--format", "json"])
    assert flat(json.loads(capsys.readouterr().out)[0]) == approx(flat(expected))


def test_a_published_quantile_is_no_rows_value(con, tmp_path):
    frame = campaign(600)
    fitted = fit(con, frame)
    (exact,) = fitted.rows("quantiles", quantiles=0.5)
    duckipw.publish(fitted, tmp_path / "shown.duckdb", quantiles=[0.5])
    with duckdb.connect(tmp_path / "shown.duckdb") as published:
        (shown,) = published.sql("SELECT quantile_treated, quantile_control, estimate FROM quantiles").fetchall()
    assert exact["quantile_treated"] in set(frame.y) and not set(shown) & set(frame.y)
    wanted = [exact[name] for name in ("quantile_treated", "quantile_control", "estimate")]
    assert list(shown) == approx(wanted, abs=exact["std_error"] / 10)
