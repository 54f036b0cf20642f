import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, fit, load, needs_reference, one, reference

import duckipw
from duckipw.cli import main

ROLES = {"design": "rollout", "unit": "unit", "time": "t", "covariates": "x"}


def panel(units=600, drift=0.0, seed=0):
    """Five periods. The effect is 1 at first and grows by 1 each period; x sets both the start and the trend."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=units)
    start = np.where(rng.random(units) < 1 / (1 + np.exp(-0.5 * x)), rng.choice([3, 4], units), 99)
    frame = pd.DataFrame({"unit": range(units), "x": x, "start": start, "level": rng.normal(50, 5, units)})
    frame = frame.merge(pd.DataFrame({"t": range(1, 6)}), how="cross")
    trend = 0.5 * frame.x + drift * (frame.start < 99)
    y = frame.level + frame.t * trend + np.maximum(frame.t - frame.start + 1, 0) + rng.normal(size=len(frame))
    return frame.assign(y=y, z=frame.t >= frame.start, half=frame.unit % 2)


def rollout(frame, con=None, **arguments):
    return fit(con or duckdb.connect(), frame, **ROLES | arguments)


def figures(rows, *names):
    return [row[name] for row in rows for name in names or ("estimate", "std_error")]


@pytest.fixture(scope="module")
def fitted():
    return rollout(panel())


def check_against_did(options):
    frame = pd.read_csv(REFERENCE / "designs" / "mpdta.csv")
    frame["z"] = (frame.first_treat > 0) & (frame.year >= frame.first_treat)
    given = {"unit": "county", "time": "year", "outcome": "lemp", "covariates": options.get("covariates", "lpop")}
    given |= {name: options.get(name) for name in ("base_period", "cluster", "anticipation")}
    given["comparison"] = "never_treated" if options["control_group"] == "nevertreated" else None
    cases = [case for case in reference("designs/did_mpdta")["cases"] if case["options"] == options]
    assert len(cases) == 2
    clusters = frame[given["cluster"]].nunique() if given["cluster"] else np.inf
    factor = (1 - 1 / clusters) ** -0.5  # which did leaves out
    for case in cases:
        model, wanted = "linear" if case["method"] == "dr" else None, case["results"]
        fitted = rollout(frame, sample_weight=options.get("sampling_weights"), outcome_model=model, **given)
        asked = {"estimator": "aipw" if model else "ipw"}
        pairs = [(fitted.rows("att", **asked), [wanted["simple"]])]
        for aggregate, name in {
            "cell": "cells",
            "event_time": "dynamic",
            "cohort": "group",
            "time": "calendar",
        }.items():
            known = wanted[name] if name == "cells" else wanted[name]["rows"]
            pairs.append((fitted.rows("event_study", aggregate=aggregate, **asked), known))
        for rows, known in pairs:
            assert figures(rows, "estimate") == pytest.approx(figures(known, "estimate"), rel=1e-7)
            errors = [row["se"] and pytest.approx(row["se"] * factor, rel=1e-5) for row in known]  # none at the base
            assert figures(rows, "std_error") == errors


@needs_reference
def test_agrees_with_did():
    check_against_did({"control_group": "notyettreated", "base_period": "universal"})


@needs_reference
@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"control_group": "nevertreated"},
        {"control_group": "nevertreated", "base_period": "universal"},
        {"covariates": []},
        {"sampling_weights": "pop"},
        {"cluster": "state"},
        {"anticipation": 1},
    ],
    ids=str,
)
def test_agrees_with_did_in_each_option(options):
    check_against_did({"control_group": "notyettreated", "base_period": "varying", **options})


def test_finds_the_effect_and_holds_it_in_its_band(fitted):
    rows = fitted.rows("event_study")
    assert figures(rows, "event_time") == [-3, -2, -1, 0, 1, 2]
    assert {row["status"] for row in rows} == {"ok"}
    assert figures([rows.pop(2)], "estimate", "std_error", "reasons") == [0, None, ["base_period"]]
    for row in rows:
        assert row["band_low"] < row["ci_low"] < row["ci_high"] < row["band_high"]
        assert row["band_low"] < max(row["event_time"] + 1, 0) < row["band_high"]
        assert (row["band_high"] - row["estimate"]) / row["std_error"] < 2.65  # Bonferroni's is 2.58


def test_the_overall_effect_is_in_the_outcomes_levels(fitted):
    frame, row = panel(), one(fitted)
    treated = frame[frame.z]
    assert (row["mean_treated"], row["n_treated"]) == (pytest.approx(treated.y.mean()), treated.unit.nunique())
    assert row["total"] == pytest.approx(row["estimate"] * len(treated))
    resampled = one(fitted, se="bootstrap", replicates=400)
    assert resampled["std_error"] == pytest.approx(row["std_error"], rel=0.12)


def test_a_score_that_misses_a_curve_is_not_ok():
    frame = panel().query("t in (2, 3)")
    row = one(rollout(frame.assign(z=(frame.t == 3) & ((frame.x.abs() > 0.7) ^ (frame.unit % 3 == 0)))))
    assert (row["status"], "misfit_in_cohorts" in row["reasons"]) == ("imbalanced", True)


def test_diverging_trends_are_not_ok():
    row = one(rollout(panel(drift=0.4), base_period="varying"))
    assert row["status"] == "imbalanced"
    assert "diverging_trends" in row["reasons"]


@pytest.mark.slow
def test_groups_are_separate_studies_and_time_may_be_a_date():
    frame = panel()
    alone = rollout(frame[frame.half == 1]).rows("event_study", aggregate="time")
    frame = frame.assign(unit=frame.unit // 2, t=pd.Timestamp("2025-01-01") + pd.to_timedelta(frame.t**2, "D"))
    frame = pd.concat([frame, frame[frame.start == 99].assign(half=2, unit=frame.index[frame.start == 99] // 5)])
    rows = rollout(frame.sample(frac=1, random_state=0), by="half").rows("event_study", aggregate="time")
    assert figures([row for row in rows if row["half"] == 1]) == pytest.approx(figures(alone))
    assert figures(rows[-1:], "half", "status") == [2, "too_few_rows"]
    assert "uneven_periods" in rows[0]["reasons"]


def test_segments_and_dropped_outcomes_are_plain_differences_without_covariates():
    frame = panel().query("start != 4 and t in (2, 3)")
    frame.loc[frame.index[::7], "y"] = np.nan
    rows = rollout(frame, covariates=None).rows("att", segment="half", missing_outcome="drop")
    change = frame.pivot(index=["half", "start", "unit"], columns="t", values="y").diff(axis=1)[3]
    means = change.groupby(["half", "start"]).mean().unstack()
    assert figures(rows, "estimate") == pytest.approx(list(means[3] - means[99]))
    assert figures(rows[:1], "status") == ["unadjusted"]
    assert "trends_untested" in rows[0]["reasons"]


def test_covariates_that_change_are_read_in_the_earlier_period():
    frame = panel()
    frame["x"] += np.random.default_rng(1).normal(size=len(frame))
    (cell,) = [
        row
        for row in rollout(frame).rows("event_study", aggregate="cell")
        if figures([row], "cohort", "time") == [4, 1]
    ]
    wide = frame[(frame.t == 1) & (frame.start > 3)].merge(
        frame[frame.t == 3][["unit", "y"]], on="unit", suffixes=("", "_3")
    )
    wanted = one(fit(duckdb.connect(), wide.assign(z=wide.start == 4), covariates="x", baseline="y_3"))
    assert figures([cell]) == pytest.approx(figures([wanted]))


def test_whoever_is_left_out_is_named():
    frame = panel().query("start < 99")
    frame = frame.assign(z=frame.z & (frame.unit > 40) | (frame.unit <= 30) | (frame.unit <= 40) & (frame.t > 1))
    frame = frame[~frame.unit.isin(frame.unit[frame.unit.between(31, 40)].unique()[1:])]
    row = one(rollout(frame))
    assert {"treated_from_start", "without_comparison", "cells_left_out"} <= set(row["reasons"].split())
    assert row["n_excluded"] == frame.unit[frame.unit <= 30].nunique()
    assert "The cohorts 2 (" in row["message"]


def test_the_table_is_left_alone_and_its_changes_are_seen():
    con, frame = duckdb.connect(), panel(100)
    fitted = rollout(frame, con)
    assert con.table("t").columns == list(frame.columns)
    con.execute("UPDATE t SET x = x + 1 WHERE unit = 5 AND t = 5")
    with pytest.raises(duckipw.StaleError):
        one(fitted)
    duckipw.drop(con, "t")
    assert con.sql("SELECT table_name FROM duckdb_tables()").fetchall() == [("t",)]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ("DELETE FROM t WHERE unit = 7 AND t = 2", {}, "gaps: a period is absent for the unit '7'"),
        ("UPDATE t SET t = 3 WHERE unit = 7 AND t = 2", {}, "The unit '7' is twice or more in the period 3"),
        ("UPDATE t SET z = t = 2 WHERE unit = 7", {}, "switches off in the unit '7'"),
        ("UPDATE t SET z = start < 99", {}, "treated from the start"),
        ("UPDATE t SET z = t > 2", {}, "No cohort has units to compare with"),
        ("UPDATE t SET t = NULL WHERE unit = 7", {}, "The time 't' is missing in 5 rows"),
        ("UPDATE t SET half = t", {"cluster": "half"}, "The cluster changes over time"),
        ("DELETE FROM t WHERE start = 99", {"comparison": "never_treated"}, "needs units that are never treated"),
        ("ALTER TABLE t ALTER t TYPE VARCHAR", {}, "Use a number or a date"),
        ("", {"baseline": "level"}, "takes no baseline"),
        ("", {"time": None}, "needs time"),
        ("", {"design": "point"}, "unit belongs to design="),
    ],
)
def test_what_is_no_rollout_is_refused(change, arguments, message):
    con = duckdb.connect()
    load(con, panel(50))
    con.execute(change)
    with pytest.raises(duckipw.InputError, match=message):
        rollout(None, con, **arguments)


@pytest.mark.parametrize(
    ("macro", "message"), [("ate", "Ask for the ATT"), ("weights", "no meaning.* are ipw_att, ipw_effects, ")]
)
def test_what_has_no_meaning_is_refused(fitted, macro, message):
    with pytest.raises(duckipw.InputError, match=message):
        fitted.rows(macro)


@pytest.mark.slow
def test_a_report_and_a_publication_have_the_event_study(tmp_path):
    frame = panel(400).assign(t=lambda rows: pd.to_datetime((2020 + rows.t).astype(str)).dt.date)
    fitted, path = rollout(frame, by="half"), str(tmp_path / "results.duckdb")
    page = fitted.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<svg" in page.split('id="event_study"')[1].split("</section>")[0]
    assert "no meaning" not in page
    assert "would have changed as similar controls did" in page
    duckipw.publish(fitted, to=path, aggregate="cohort")
    with duckdb.connect(path) as con:
        assert con.sql("SELECT cohort, estimate FROM latest_event_study ORDER BY group_label, cohort").fetchall() == [
            (str(row["cohort"]), pytest.approx(row["estimate"]))
            for row in fitted.rows("event_study", aggregate="cohort")
        ]
        assert con.sql("SELECT (SELECT count(*) FROM effects), count(*) FROM balance").fetchall() == [(2, 0)]


def test_a_long_panel_of_sums_is_fitted_through_its_view():
    con, rng = duckdb.connect(), np.random.default_rng(0)
    sales = pd.MultiIndex.from_product([range(40), range(30), range(2)], names=["unit", "t", "sale"]).to_frame(False)
    load(con, sales.assign(y=rng.random(len(sales))).sample(frac=1, random_state=0))
    con.execute("CREATE VIEW weeks AS SELECT unit, t, unit < 20 AND t > 27 AS z, sum(y) AS y FROM t GROUP BY ALL")
    fitted = duckipw.fit(con, "weeks", treatment="z", outcome="y", **ROLES | {"covariates": None})
    means = con.sql("SELECT avg(y) FROM weeks WHERE t IN (27, 29) GROUP BY unit < 20, t ORDER BY unit < 20, t").df()
    assert fitted.rows("event_study")[-1]["estimate"] == pytest.approx(means.iloc[:, 0] @ [1, -1, -1, 1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [{"method": "entropy"}, {"method": "probit"}, {"outcome_model": "linear"}], ids=str
)
def test_one_cell_is_the_two_period_estimator(arguments):
    frame = panel(500).query("start != 4 and t in (2, 3)").assign(city=lambda rows: (rows.unit % 9).astype(str))
    frame = frame.assign(sw=1 + frame.unit % 4, before=frame.y.shift())
    given = {"covariates": ["x", "city"], "sample_weight": "sw", **arguments}
    asked = {"estimator": "aipw" if "outcome_model" in arguments else "ipw", "segment": "half"}
    wide = fit(duckdb.connect(), frame[frame.t == 3], baseline="before", estimand="ATT", **given)
    names = ("estimate", "std_error", "mean_control", "lift_ci_low", "naive_difference", "total", "ess_control")
    found, wanted = (figures(fitted.rows("att", **asked), *names) for fitted in (rollout(frame, **given), wide))
    assert found == pytest.approx(wanted)


@pytest.mark.slow
def test_the_command_line_and_a_job_file(tmp_path, monkeypatch, capsys, fitted):
    monkeypatch.chdir(tmp_path)
    panel().to_parquet("panel.parquet")
    roles = "".join(f'{name} = "{value}"\n' for name, value in (ROLES | {"treatment": "z", "outcome": "y"}).items())
    (tmp_path / "job.toml").write_text(f'database = "d.duckdb"\ntable = "panel.parquet"\ninto = "t"\n{roles}')
    assert main(["run", "job.toml"]) == 0
    assert main(["refit", "d.duckdb"]) == 0
    capsys.readouterr()
    assert main(["event_study", "d.duckdb", "t", "--aggregate", "cohort", "--format", "json"]) == 0
    wanted = fitted.rows("event_study", aggregate="cohort")
    assert figures(json.loads(capsys.readouterr().out)) == pytest.approx(figures(wanted))


def test_two_periods_are_a_baseline_with_clusters_too(con):
    long = panel().query("t in (2, 3)").assign(store=lambda rows: rows.unit % 40)
    wide = long[long.t == 3].assign(before=long.y[long.t == 2].to_numpy())
    expected = fit(con, wide, covariates="x", baseline="before", cluster="store").rows("att")
    assert figures(rollout(long, cluster="store").rows("att")) == pytest.approx(figures(expected))
