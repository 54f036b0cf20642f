"""Many campaigns in one call: a bad group keeps to its own row, and a refit redoes only what changed."""

import numpy as np
import oracle
import pandas as pd
import pytest
from pytest import approx
from support import campaign, fit, flat, load, one

import duckipw

METHODS = [{}, {"method": "probit"}, {"method": "entropy", "estimand": "ATT"}, {"method": "ipt", "estimand": "ATE"}]


def waves(*names, rows=500):
    frames = [campaign(rows, seed=sum(str(name).encode())).assign(wave=name) for name in names]
    return pd.concat(frames, ignore_index=True)


def refitted(con):
    return con.execute("SELECT n_groups_refitted FROM ipw_fits() WHERE table_name = 't'").fetchall()[0][0]


def assert_same_rows(found, expected):
    assert len(found) == len(expected)
    for row, other in zip(found, expected, strict=True):
        assert row == {k: approx(v, rel=1e-7, abs=1e-9) if isinstance(v, float) else v for k, v in other.items()}


def assert_as_fresh(con, fitted, macros=("effects", "model", "balance"), calling=None, **arguments):
    frame = con.execute("SELECT COLUMNS(lambda name: NOT starts_with(name, 'ipw_')) FROM t").df()
    fresh = fit(con, frame, "fresh", by="wave", **arguments)
    for macro in macros:
        both = (each.rows(macro, **calling or {}) for each in (fitted, fresh))
        # A kept group does not list as dropped a level that came later, and that it has no rows of.
        assert_same_rows(*([row for row in rows if row.get("note") != "dropped: constant"] for rows in both))
    scores = [con.execute(f"SELECT ipw_score FROM {table}").df().ipw_score for table in ("t", "fresh")]
    np.testing.assert_allclose(*scores, rtol=1e-8)


def with_bad_groups():
    frame = pd.concat([waves("good", None, "all treated", "separated"), waves("tiny", rows=4)], ignore_index=True)
    frame.loc[frame.wave == "all treated", "z"] = 1
    frame.loc[frame.wave == "separated", "z"] = (frame.x > 0).astype(int)
    return frame


@pytest.mark.parametrize("arguments", [*METHODS, {"outcome_model": "linear", "trim": (0.1, 0.9), "cap": 0.99}], ids=str)
def test_a_bad_group_gets_its_own_row_and_stops_no_other(con, arguments):
    macro = arguments.get("estimand", "ATT").lower()
    fitted = fit(con, with_bad_groups(), by="wave", **arguments)
    rows = {row.pop("wave"): row for row in fitted.rows(macro)}
    assert set(rows) == {"good", None, "all treated", "separated", "tiny"}
    assert rows["tiny"]["status"] == rows["all treated"]["status"] == "too_few_rows"
    assert rows["separated"]["status"] in (("too_few_rows", "no_overlap") if "trim" in arguments else ("no_overlap",))
    for name in ("tiny", "all treated", "separated"):
        assert all(rows[name][column] is None for column in ("estimate", "std_error", "ci_low", "p_adjusted", "total"))
        assert rows[name]["message"]
    for name in ("good", None):
        alone = one(fit(con, waves(name).drop(columns="wave"), "alone", **arguments), macro)
        assert_same_rows([flat(rows[name]) | {"p_adjusted": 0}], [alone | {"p_adjusted": 0}])


@pytest.mark.parametrize("shuffled", [False, True])
def test_groups_solved_side_by_side_get_their_own_answers(con, monkeypatch, shuffled):
    monkeypatch.setattr("duckipw.fitting.work.BUNDLE_CELLS", 20_000)
    monkeypatch.setattr("duckipw.engines.duckdb.engine.BATCH_ROWS", 700)
    frame = pd.concat(campaign(150 + 40 * k, seed=k).assign(wave=k) for k in range(25))
    frame.loc[frame.wave == 3, "z"] = (frame.x > 0).astype(int)[frame.wave == 3]
    frame.loc[frame.wave == 7, "flag"] = (frame.region == "west").astype(int)[frame.wave == 7]
    rows = fit(con, frame.sample(frac=1, random_state=0) if shuffled else frame, by="wave").rows("att")
    assert [row["wave"] for row in rows if row["estimate"] is None] == [3]
    for row in rows[:3] + rows[4:]:
        covariates = ["x", "region"] + ["flag"] * (row["wave"] != 7)
        assert row["estimate"] == approx(oracle.att(frame[frame.wave == row["wave"]], covariates), rel=1e-8)


def test_every_macro_answers_beside_bad_groups(con):
    fitted = fit(con, with_bad_groups(), by="wave")
    for macro in ("means", "balance", "diagnostics", "model", "calibration", "overlap"):
        assert {"good", None} <= {row["wave"] for row in fitted.rows(macro)}, macro
    draws = pd.DataFrame(fitted.rows("bootstrap", replicates=20))
    assert draws.estimate.notna().tolist() == (draws.wave.isna() | (draws.wave == "good")).tolist()


def test_the_total_leaves_out_unfitted_groups_and_says_so(con):
    frame = with_bad_groups()
    fitted = fit(con, frame, by="wave")
    pooled, groups = one(fitted, across_groups=True), [row for row in fitted.rows("att") if row["status"] == "ok"]
    clean = one(fit(con, waves("good", None), "clean", by="wave"), across_groups=True)
    assert (pooled["estimate"], pooled["std_error"]) == approx((clean["estimate"], clean["std_error"]), rel=1e-8)
    assert pooled["n_treated"] == sum(row["n_treated"] for row in groups)
    assert pooled["n_excluded"] == 1004 and "1004 rows" in pooled["message"]


def test_the_total_is_withheld_when_part_of_a_group_has_no_counterpart(con):
    frame = waves("good", "lopsided")
    frame.loc[(frame.wave == "lopsided") & (frame.region == "east"), "z"] = 1
    pooled = one(fit(con, frame, by="wave"), across_groups=True)
    assert pooled["status"] == "no_overlap" and pooled["estimate"] is None


def test_groups_keep_their_columns_names_and_types(con):
    load(con, waves(1, 2, 3, 4))
    con.execute("CREATE TABLE u AS SELECT *, DATE '2024-01-01' + wave::INT // 3 AS day, wave % 2 = 0 AS even FROM t")
    rows = fit(con, table="u", by=["day", "even"]).att()
    assert rows.columns[:3] == ["day", "even", "estimand"]
    assert list(map(str, rows.types[:2])) == ["DATE", "BOOLEAN"] and len(rows.fetchall()) == 4


def test_a_covariate_constant_in_one_group_is_dropped_there_only(con):
    frame = waves("a", "b")
    frame.loc[frame.wave == "b", ["region", "flag"]] = ["north", 1]
    rows = fit(con, frame, by="wave").rows("att")
    alone = [one(fit(con, waves("a"), "a")), one(fit(con, waves("b"), "b", covariates=["x"]))]
    for row, other in zip(rows, alone, strict=True):
        assert (row["estimate"], row["std_error"]) == approx((other["estimate"], other["std_error"]), rel=1e-8)


@pytest.mark.parametrize("arguments", [*METHODS[::2], {"trim": (0.2, 0.8), "cap": 0.95, "cluster": "id"}], ids=str)
def test_a_refit_redoes_only_new_and_changed_groups(con, arguments):
    fit(con, pd.concat([waves("b", "c", "d", "e"), waves("tiny", rows=4)]), by="wave", **arguments)
    assert refitted(con) == 5
    fit(con, by="wave", **arguments)
    assert refitted(con) == 0
    load(con, waves("a"), "nightly")  # sorts first, so every kept group is renumbered
    con.execute("INSERT INTO t BY NAME FROM nightly")
    con.execute("UPDATE t SET x = x + 1 WHERE wave = 'c' AND id = 7; DELETE FROM t WHERE wave = 'd'")
    with pytest.raises(duckipw.StaleError, match="[Rr]efit"):
        duckipw.load(con, "t").rows("att")
    fitted = fit(con, by="wave", **arguments)
    assert refitted(con) == 2
    assert_as_fresh(con, fitted, **arguments)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE t SET region = 'central' WHERE wave = 'b' AND id % 4 = 0",
        "UPDATE t SET region = NULL WHERE wave = 'b' AND id % 4 = 0",
        "UPDATE t SET region = 'east' WHERE region = 'abroad'",
    ],
)
def test_a_level_that_comes_or_goes_costs_only_its_group(con, change):
    frame = waves("a", "b", "c")
    frame.loc[(frame.wave == "b") & (frame.id % 4 == 1), "region"] = "abroad"
    fit(con, frame, by="wave")
    con.execute(change)
    fitted = fit(con, by="wave")
    assert refitted(con) == 1
    assert_as_fresh(con, fitted)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE t SET x = NULL WHERE wave = 'b' AND id % 5 = 0",
        "UPDATE t SET flag = 2 WHERE wave = 'b' AND id % 5 = 0",
        "UPDATE t SET x = x * 50 + 300 WHERE wave = 'b'",
        "UPDATE t SET ipw_score = 0.5 WHERE wave = 'b'",
        "UPDATE t SET z = NULL WHERE wave = 'b' AND id < 9",
    ],
)
def test_a_refit_equals_a_fresh_fit_when_the_terms_or_scores_change(con, change):
    fit(con, waves("a", "b", "c"), by="wave")
    con.execute(change)
    assert_as_fresh(con, fit(con, by="wave"), ["effects"])


def test_a_changed_outcome_refits_its_group_only_if_it_is_modelled(con):
    for arguments, groups in (({}, 0), ({"outcome_model": "linear"}, 1)):
        fit(con, waves("a", "b", "c"), by="wave", **arguments)
        con.execute("UPDATE t SET y = y + x WHERE wave = 'b'")
        fitted = fit(con, by="wave", **arguments)
        assert refitted(con) == groups
    assert_as_fresh(con, fitted, ["effects"], {"estimator": "aipw"}, **arguments)


def test_a_failed_group_has_no_scores_after_the_table_is_rebuilt(con):
    for _ in range(2):
        fit(con, with_bad_groups(), by="wave")
    assert con.sql("SELECT count(ipw_score) FROM t WHERE wave IN ('tiny', 'all treated')").fetchall() == [(0,)]


def test_other_arguments_refit_every_group(con):
    fit(con, waves("a", "b", "c"), by="wave")
    fit(con, by="wave", covariates=["x", "flag"])
    assert refitted(con) == 3
