"""Choosing covariates."""

import runpy
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from support import COVARIATES, REFERENCE, campaign, fit, load, needs_reference, one

import duckipw
from duckipw import selection
from duckipw.selection.regression import Regression

pytestmark = pytest.mark.slow


def select(con, frame=None, table="t", **arguments):
    if frame is not None:
        load(con, frame)
    return duckipw.select_covariates(con, table, **{"treatment": "z", "outcome": "y", **arguments})


def by_name(chosen):
    return {row["candidate"]: row for row in chosen.rows}


def confounded(rows=4000):
    """The instrument is correlated with y through the treatment, and within each arm through x."""
    rng = np.random.default_rng(3)
    x, instrument, predictor, noise = rng.normal(size=(4, rows))
    z = (rng.logistic(size=rows) < x + 1.2 * instrument).astype(int)
    y = 3 * z + 2 * x + predictor + rng.normal(size=rows)
    return pd.DataFrame({"z": z, "y": y, "x": x, "instrument": instrument, "predictor": predictor, "noise": noise})


@pytest.mark.filterwarnings("ignore:The design matrix")  # some stores have one arm only
def test_the_figures_are_adjusted_r_squared(con):
    frame = campaign().assign(store=lambda f: "s" + (f.id * 7919 % 300).astype(str), x=lambda f: f.x + 1e9)
    frame.loc[::9, "flag"] = None
    rows = by_name(select(con, frame))
    frame = frame.assign(x=frame.x - 1e9, flag=frame.flag.astype(str).fillna("none"))
    for name in ("x", "flag", "region", "store"):
        within = 1 - smf.ols(f"y ~ z * {name}", frame).fit().mse_resid / smf.ols("y ~ z", frame).fit().mse_resid
        alone = smf.ols(f"z ~ {name}", frame).fit().rsquared_adj
        assert (rows[name]["outcome_r2"], rows[name]["treatment_r2"]) == approx(
            (max(within, 0), max(alone, 0)), abs=1e-9
        )
    assert rows["store"]["decision"] == "drop"  # its 300 levels explain 15% unadjusted


def test_each_kind_of_column_is_called_by_its_name(con):
    frame = confounded().assign(row=range(4000), email=lambda f: "u" + f.row.astype(str), country="JP", empty=np.nan)
    frame = frame.assign(receipt=frame.y + frame.noise / 10, opened=frame.z, account_id=frame.row // 4)
    load(con, frame.assign(ratio=frame.noise.where(frame.row > 1, np.inf)))
    con.execute("ALTER TABLE t ADD COLUMN tags VARCHAR[]")
    fit(con, covariates=["x"])
    chosen = select(con)
    assert chosen.covariates == ["x", "predictor"]
    reasons = {
        "x": "confounder", "predictor": "narrows", "instrument": "only the treatment, given", "noise": "neither",
        "row": "identifier", "email": "identifier", "account_id": "identifier", "country": "Constant",
        "empty": "Constant", "receipt": "determines the outcome", "opened": "determines the treatment",
        "ratio": "infinite", "tags": "VARCHAR[]", "ipw_score": "duckipw",
    }  # fmt: skip
    assert set(by_name(chosen)) == set(reasons)
    for name, reason in reasons.items():
        assert reason in by_name(chosen)[name]["reason"] and name in str(chosen)


def test_the_result_feeds_fit_and_describes_that_fit(con):
    chosen = select(con, campaign())
    assert sorted(chosen) == sorted(COVARIATES) and chosen.status == "ok"
    fitted = fit(con, covariates=chosen)
    assert chosen.auc == approx(next(row["value"] for row in fitted.rows("diagnostics") if row["metric"] == "auc"))
    assert chosen.max_abs_smd == approx(one(fitted)["max_abs_smd"])
    assert f"AUC {chosen.auc:.3f}" in chosen.summary and chosen.calibration


def test_a_u_shaped_confounder_gets_a_spline(con):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 4000)
    z = rng.logistic(size=4000) < 0.7 * x**2 - 1
    chosen = select(con, pd.DataFrame({"z": z, "y": x**2 + rng.normal(size=4000), "age, in years": x}))
    assert chosen.covariates == ['spline("age, in years")'] and chosen.status == "ok"
    row = one(fit(con, covariates=chosen))
    assert row["ci_low"] < 0 < row["ci_high"]


def test_a_weak_confounder_stays_even_beside_its_copy(con):
    frame = confounded().assign(y=lambda f: f.y + 0.2 * f.instrument, copy=lambda f: 2 * f.instrument)
    assert len({"instrument", "copy"} & set(select(con, frame))) == 1


def test_a_confounder_stays_beside_its_near_copy(con):
    frame = confounded().assign(y=lambda f: f.y + 0.2 * f.instrument, copy=lambda f: f.instrument + f.noise / 50)
    assert len({"instrument", "copy"} & set(select(con, frame.drop(columns="noise")))) == 1


@pytest.mark.parametrize("arms", [2, 3])
def test_many_weak_confounders_are_kept_and_an_instrument_among_them_is_not(con, arms):
    rng = np.random.default_rng(0)
    x, instrument = rng.normal(size=(3000, 40)), rng.normal(size=3000)
    total = x @ rng.choice([-1, 1], 40)
    z = (rng.logistic(size=3000) < 0.15 * total + instrument) * rng.integers(1, arms, 3000)
    frame = pd.DataFrame(x).add_prefix("v").assign(z=z, y=(z > 0) + 0.06 * total + 2 * rng.normal(size=3000))
    chosen = select(con, frame.assign(instrument=instrument), control=0)
    assert len(chosen) >= 36 and "instrument" not in chosen
    for row in fit(con, covariates=chosen, control=0).rows("ate"):
        assert row["ci_low"] < 1 < row["ci_high"]


def test_the_regressions_match_those_on_the_rows(con):
    frame = campaign().assign(_ipw_arm=lambda f: f.z, _ipw_y=lambda f: f.y + 1e6)
    load(con, frame, "sample")
    blocks = {"x": ["x"], "region": ["region = 'west'", "region = 'north'"], "twice": ["2 * x"]}
    gains = Regression(con, blocks).gains(list(blocks))
    fits = [smf.ols("y ~ x + region", rows).fit() for _, rows in frame.groupby("z")]
    for name in ("x", "region"):
        expected = sum(each.wald_test_terms(scalar=True).table.eval("statistic * df_constraint")[name] for each in fits)
        assert gains[name].statistic == approx(expected)
    assert gains["twice"].chance == 1


@pytest.mark.parametrize("arms", [2, 3])
def test_columns_recorded_after_the_treatment_are_not_called_confounders(con, arms):
    rng = np.random.default_rng(0)
    frame = campaign().assign(z=lambda f: f.z * rng.integers(1, arms, len(f)))
    opened = (frame.z == 1) & (rng.random(2000) < 0.3)
    frame = frame.assign(opened=opened, minutes=frame.x.abs().where(opened), link=np.where(opened, "top", "none"))
    frame = frame.assign(visits_after=rng.poisson(1 + frame.z), member=(frame.z > 0) | (frame.id % 2 == 0))
    chosen = select(con, frame.assign(y=frame.y + 3 * opened + frame.visits_after + frame.member), control=0)
    rows = by_name(chosen)
    assert "opened" not in chosen and "afterwards" in rows["opened"]["reason"] and "'opened'" in chosen.summary
    for name in ("minutes", "link", "visits_after"):
        reason = rows[name]["reason"]
        assert "confounder" not in reason and "exclude" in reason and repr(name) in chosen.summary
    assert chosen.status == "no_overlap" and "recorded after" in chosen.message
    assert "member" in chosen  # only members are treated
    assert "opened" in select(con, control=0, keep="opened")


@pytest.mark.parametrize("rule", ["every VIP", "nearly only VIPs", "whole cities"])
def test_a_column_that_decides_the_treatment_is_kept(con, rule):
    frame = campaign().assign(kind=lambda f: f.id % 10 if rule == "whole cities" else (f.id % 10 < 3) * 1)
    z = {
        "every VIP": frame.z | frame.kind,
        "nearly only VIPs": frame.kind ^ (frame.id % 101 == 0),
        "whole cities": (frame.kind > 4) * 1,
    }[rule]
    chosen = select(con, frame.assign(z=z, y=frame.y - frame.z + z + 3 * frame.kind, kind=frame.kind.astype(str)))
    assert "kind" in chosen and "'kind'" in chosen.summary and chosen.status != "ok"


def test_an_earlier_value_of_the_outcome_is_kept_however_close(con):
    frame = campaign().assign(spend_before=lambda f: 20 * f.x).eval("y = y + spend_before").drop(columns="x")
    assert "spend_before" in select(con, frame)


def test_a_column_that_tells_who_bought_is_called_out(con):
    frame = campaign().assign(orders=lambda f: (f.y > 7.5).astype(int))
    frame["y"] = frame.orders * np.random.default_rng(0).lognormal(3, 1, len(frame))
    assert "whether the outcome is zero" in by_name(select(con, frame))["orders"]["reason"]


def test_candidates_keep_exclude_and_categories(con):
    frame = campaign().assign(area=lambda f: f.region.map({"east": 1, "west": 2, "north": 3}), noise=lambda f: f.id % 7)
    options = {"categorical": "area", "keep": "noise", "exclude": "flag"}
    chosen = select(con, frame, candidates=["X + 1", "area", "flag", "y / 2"], **options)
    assert chosen.covariates == ["X + 1", 'CAST("area" AS VARCHAR)', "noise"]
    assert {"2", "3"} <= {row["level"] for row in fit(con, covariates=chosen).rows("model")}


def test_the_trial_refuses_dates_as_text_but_not_dates_as_a_category(con):
    days = pd.date_range("2022-01-01", periods=40)
    frame = campaign(600).assign(day=lambda f: days[f.id % 40], text=lambda f: f.day.dt.strftime("%Y-%m-%d"))
    assert "dates as text" in select(con, frame, candidates="text", keep="text").message
    for name in ("day", "text"):
        assert len(select(con, candidates=name, keep=name, categorical=name).balance) == 40


def test_three_arms_text_labels_and_missing_values(con):
    frame = campaign().assign(z=lambda f: np.where(f.z, np.where(f.id % 2, "mail", "call"), "none"))
    frame.loc[::10, "y"], frame.loc[::17, "z"], frame.loc[::13, "x"] = None, None, None
    chosen = select(con, frame, control="none", missing_outcome="drop", method="entropy", estimand="ATE")
    assert sorted(chosen) == sorted(COVARIATES) and chosen.max_abs_smd < 1e-8
    assert {row["treated"] for row in chosen.balance} == {"mail", "call"} and chosen.n_rows == frame.z.count()


def test_nothing_useful_gives_no_covariates(con):
    chosen = select(con, confounded(), candidates="noise")
    assert chosen.covariates == [] and chosen.auc == approx(0.5)


def test_a_large_table_is_ranked_whole_and_tried_on_a_sample(con, monkeypatch):
    frame = confounded(12_000).query("z == 0 or index % 4 == 0").reset_index(drop=True)
    frame = frame.assign(
        gaps=frame.predictor.where(frame.index % 5 > 0), bent=np.sign(frame.noise) * abs(frame.x + 4) ** 0.5
    )
    frame = frame.assign(
        text=(frame.x > 1).astype(str), rare=frame.index == 7, same=3, ratio=frame.noise.where(frame.index > 0, np.inf)
    )
    whole = select(con, frame)
    monkeypatch.setattr(selection, "SAMPLED_ROWS_PER_ARM", 2000)
    sampled = select(con)
    for name in ("predictor", "bent", "text", "rare", "same", "ratio", "noise"):
        assert by_name(sampled)[name]["decision"] == by_name(whole)[name]["decision"], name
    # A curve's quarters are cut at the sample's quartiles, so its figure moves a little.
    assert by_name(sampled)["bent"]["outcome_r2"] == approx(by_name(whole)["bent"]["outcome_r2"], rel=0.05)
    for name in ("predictor", "gaps", "text", "rare", "noise"):
        for figure in ("outcome_r2", "treatment_r2"):
            assert by_name(sampled)[name][figure] == approx(by_name(whole)[name][figure], abs=1e-9), name
    assert "instrument" not in sampled and sampled.auc == approx(whole.auc, abs=0.02)
    assert sampled.n_trial_rows == approx(2000 + frame.z.sum(), rel=0.05) and "a sample of" in sampled.summary


def test_the_scans_do_not_grow_with_the_candidates(con):
    def scans(frame):
        load(con, frame)
        con.execute("CREATE OR REPLACE SEQUENCE visits; CREATE OR REPLACE VIEW v AS FROM t WHERE nextval('visits') > 0")
        select(con, table="v")
        ((visits,),) = con.execute("SELECT currval('visits')").fetchall()
        con.execute("DROP VIEW v")
        return visits / len(frame)

    frame = confounded(500)
    more = {f"more_{k}": frame.noise.sample(frac=1, random_state=k).to_numpy() for k in range(40)}
    assert scans(frame) == scans(frame.assign(**more)) <= 5


def test_a_view_in_a_read_only_file(tmp_path):
    path = tmp_path / "warehouse.duckdb"
    with duckdb.connect(path) as con:
        load(con, campaign())
        con.execute("CREATE VIEW v AS FROM t")
    before = path.read_bytes()
    with duckdb.connect(path, read_only=True) as con:
        assert set(select(con, table="v")) == set(COVARIATES)
    assert set(select(path)) == set(COVARIATES) and path.read_bytes() == before


@pytest.mark.parametrize(
    "arguments, named",
    [
        ({"outcome": "partial"}, "missing in 1 rows.*missing_outcome"),
        ({"outcome": "region"}, "numeric"),
        ({"outcome": "one"}, "constant"),
        ({"outcome": ["y", "x"]}, "one outcome"),
        ({"candidates": ["regoin"]}, "Did you mean 'region'"),
        ({"candidates": []}, "empty"),
        ({"candidates": ["z"]}, "No candidate"),
        ({"exclude": ["flg"]}, "Did you mean 'flag'"),
    ],
)
def test_refusals(con, arguments, named):
    with pytest.raises(duckipw.InputError, match=named):
        select(con, campaign(100).assign(partial=lambda f: f.y.where(f.id > 0), one=1), **arguments)


@needs_reference
def test_right_heart_catheterisation(con):
    con.execute(f"CREATE TABLE t AS FROM '{REFERENCE / 'rhc.csv'}'")
    rows = by_name(select(con, treatment="swang1", treated="RHC", outcome="died30"))
    assert "identifier" in rows["ptid"]["reason"] and "afterwards" in rows["t3d30"]["reason"]  # days survived
    assert all(rows[name]["decision"] == "keep" for name in ("surv2md1", "aps1", "cat1", "dnr1", "age"))


def test_the_simulation_keeps_the_confounders_and_beats_every_column():
    simulate = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "simulations" / "selection.py"))[
        "simulate"
    ]
    kept, results = simulate(sets=6, rows=2000)
    assert kept["confounder"] == 1 and kept["instrument"] < 0.2 and kept["noise"] < 0.1
    assert results["selected"]["rmse"] < results["every column"]["rmse"]
