"""design='sequence': against R, against a stacked M-estimator with numerical derivatives, and against a known truth."""

import json
import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import REFERENCE, load, needs_reference

import duckipw
from duckipw import jobs
from duckipw.cli import main
from duckipw.publishing import publish

ROLES = {"design": "sequence", "unit": "id", "time": "week", "treatment": "z", "outcome": "y"}
EFFECT = 0.75  # of each treated week


def weeks(units=1500, periods=3, seed=0, leaving=-np.inf, curve=0.0, memory=0.0, stays_on=False):
    """x raises the chance of treatment and the outcome, and a treatment lowers the next x."""
    rng, parts, present = np.random.default_rng(seed), [], np.ones(units, bool)
    latent, y, z, earlier = rng.normal(size=units), rng.normal(size=units), np.zeros(units), np.zeros(units)
    fixed = {"id": range(units), "shop": rng.integers(0, 60, units), "sw": rng.uniform(0.5, 2, units)}
    fixed["region"] = rng.choice(["east", "west"], units)
    for week in range(1, periods + 1):
        x = latent - z / 2
        drawn = rng.random(units) < expit(0.4 * x + 0.6 * z - 0.3 + curve * (x * x - 1) + memory * earlier)
        z = np.maximum(drawn, z * stays_on)
        y = y + EFFECT * z + latent / 2
        parts.append(pd.DataFrame({**fixed, "week": week, "z": z.astype(int), "x": x, "y": y})[present])
        present = present & (rng.random(units) >= expit(leaving + 0.8 * x))
        latent, earlier = latent / 2 + rng.normal(size=units) * 0.8, x
    return pd.concat(parts, ignore_index=True)


def fit(frame, con=None, **arguments):
    con = con or duckdb.connect()
    load(con, frame)
    return duckipw.fit(con, "t", **ROLES | {"covariates": ["x"]} | arguments)


def regimes(fitted, **arguments):
    return {row["regime"]: row for row in fitted.rows("regimes", **arguments)}


def figures(row):
    return [row[name] for name in ("mean", "mean_std_error", "estimate", "std_error")]


@pytest.fixture(scope="module")
def plain():
    return fit(weeks())


def agrees_with_r(fitted, results, models, **arguments):
    for model in models:
        scale = "odds_ratio" if model == "cumulative_logit" else "difference"
        unscaled = np.log if model == "cumulative_logit" else float
        for se, error in (("sandwich", "se_mest"), ("fixed", "se_hc0")):
            found, expected = regimes(fitted, model=model, se=se, scale=scale, **arguments), results[model]
            pairs = [(found["always"], expected["always_vs_never"]["estimate"], expected["always_vs_never"][error])]
            slopes = {"additive": ["100", "010", "001"], "saturated": []}.get(model, ["one_more_period"])
            pairs += [
                (found[name], expected["coefficients"][j], expected[error][j]) for j, name in enumerate(slopes, 1)
            ]
            for row, estimate, std_error in pairs:
                assert unscaled(row["estimate"]) == pytest.approx(estimate, rel=1e-7)
                assert row["std_error"] == pytest.approx(std_error, rel=1e-5)
            for history in expected.get("histories", ()):
                (row,) = (row for row in found.values() if row["history"] == history["history"])
                assert (row["n_followers"], row["mean"]) == (history["n"], pytest.approx(history["mean"], rel=1e-7))
                assert row["mean_std_error"] == pytest.approx(history[error], rel=1e-5)


@needs_reference
@pytest.mark.slow
def test_pooled_and_separate_models_agree_with_r():
    models = ["saturated", "additive", "cumulative", "cumulative_logit"]
    frame = pd.read_csv(REFERENCE / "designs" / "msmdata_long.csv")
    roles = {"time": "time", "treatment": "A", "outcome": "Y_B"}

    def cases(name):
        return [case["results"] for case in json.loads((REFERENCE / "designs" / f"{name}.json").read_text())["cases"]]

    pooled = fit(frame, **roles, covariates=["time", "A_lag", "X1", "X2"])
    unstabilised, stabilised = cases("msm_msmdata_long")
    agrees_with_r(pooled, unstabilised, models, stabilize=False)
    agrees_with_r(pooled, stabilised, models)
    weights = pooled.weights().filter("time = 3").order("id").df().ipw_weight
    assert [*weights[:5], weights.max()] == pytest.approx([*stabilised["first_weights"], stabilised["max_weight"]])

    terms = ["X1", "X2", *(f"lag({name}, {k})" for name in ("A", "X1", "X2") for k in (1, 2))]
    separate = fit(frame, **roles, covariates=[f"interact(time, {term})" for term in terms], categorical="time")
    agrees_with_r(separate, cases("msm_msmdata")[0], models, stabilize=False)


def stacked(frame, cluster="id", among=None):
    """The cumulative model's slope and its error, with dropout. All equations are stacked and differentiated."""
    frame = frame.sort_values(["id", "week"]).reset_index(drop=True)
    unit, last, z, sw = frame.id.to_numpy(), (frame.week == 3).to_numpy(), frame.z.to_numpy(), frame.sw.to_numpy()
    past = np.c_[np.ones(len(frame)), frame.week, frame.groupby("id").z.shift(fill_value=0)]
    stays = frame.groupby("id").week.transform("max").to_numpy() > frame.week.to_numpy()
    models = [(np.c_[past, frame.x], z, 1), (past, z, 1), (np.c_[past, frame.x, z], stays, ~last)]
    dose = np.c_[np.ones(len(frame)), np.bincount(unit, z)[unit]]
    counted = last & (True if among is None else among(frame).to_numpy())

    def equations(theta):
        *betas, b = np.split(theta, [4, 7, 12])
        p = [expit(x @ beta) for (x, _, _), beta in zip(models, betas, strict=True)]
        factor = np.where(z, p[1] / p[0], (1 - p[1]) / (1 - p[0])) / np.where(last, 1, p[2])
        w = np.exp(np.bincount(unit, np.log(factor)))[unit]
        scores = [x * (used * (y - fitted))[:, None] for (x, y, used), fitted in zip(models, p, strict=True)]
        return np.hstack([*scores, dose * (counted * w * (frame.y.to_numpy() - dose @ b))[:, None]]) * sw[:, None]

    theta = np.zeros(14)
    for _ in range(12):
        jacobian = np.array([(equations(theta + h) - equations(theta - h)).sum(0) / 2e-6 for h in np.eye(14) * 1e-6]).T
        theta -= np.linalg.solve(jacobian, equations(theta).sum(0))
    psi = pd.Series(equations(theta) @ np.linalg.inv(jacobian)[-1]).groupby(frame[cluster]).sum()
    return theta[-1], np.sqrt((psi**2).sum() * (1 if cluster == "id" else len(psi) / (len(psi) - 1)))


def test_dropout_sampling_weights_clusters_and_segments_agree_with_a_stacked_estimator():
    frame = weeks(600, leaving=-2)
    fitted = fit(frame, covariates=["week", "x"], sample_weight="sw", cluster="shop")
    row = regimes(fitted, model="cumulative")["one_more_period"]
    assert (row["estimate"], row["std_error"]) == pytest.approx(stacked(frame, "shop"), rel=1e-6)
    assert f"{600 - (frame.week == 3).sum()} units left" in row["message"]
    row = regimes(fitted, model="cumulative", segment="region")["one_more_period"]
    expected = stacked(frame, "shop", lambda rows: rows.region == "west")
    assert (row["region"], (row["estimate"], row["std_error"])) == ("west", pytest.approx(expected, rel=1e-6))


def test_weights_remove_the_bias_and_balance_each_period(plain):
    always = regimes(plain)["always"]
    assert always["status"] == "ok"
    assert always["ci_low"] < 3 * EFFECT < always["ci_high"]
    of_x = [row for row in plain.rows("balance") if row["covariate"] == "x"]
    assert [row["time"] for row in of_x] == [1, 2, 3]
    assert all(row["smd_before"] > 0.25 and abs(row["smd_after"]) < 0.12 for row in of_x)
    assert [row["n_units"] for row in plain.rows("periods")] == [1500] * 3


@pytest.mark.slow
def test_the_bootstrap_agrees_with_the_sandwich(plain):
    drawn = regimes(plain, se="bootstrap", regimes="010")
    assert list(drawn) == ["never", "always", "010"]
    assert figures(drawn["010"]) == pytest.approx(figures(regimes(plain)["010"]), rel=0.1)


@pytest.mark.slow
def test_groups_are_fitted_apart_and_a_failed_one_keeps_its_rows():
    frame = weeks(leaving=-2.5)
    frame.loc[frame.id == 0, "region"] = None
    grouped = fit(frame.sample(frac=1, random_state=0), by="region")
    rows = {row["region"]: row for row in grouped.rows("regimes") if row["regime"] == "always"}
    assert figures(rows["west"]) == pytest.approx(figures(regimes(fit(frame[frame.region == "west"]))["always"]))
    assert (rows[None]["status"], rows[None]["estimate"]) == ("too_few_rows", None)
    together = regimes(grouped, across_groups=True)["always"]
    ends = grouped.weights().filter("week = 3 AND ipw_weight > 0").df()
    assert (together["n_units"], "groups_without_fit" in together["reasons"]) == (len(ends), True)
    assert rows["east"]["mean"] < together["mean"] < rows["west"]["mean"] or rows["west"]["mean"] < together["mean"]


@pytest.mark.slow
def test_dates_text_and_expressions_change_nothing(plain):
    frame = weeks()
    frame = frame.assign(
        week=pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * frame.week, "D"), id="u" + frame.id.astype(str)
    )
    frame = frame.assign(z=frame.z.map({0: "none", 1: "mail"})).rename(columns={"x": "an 'x'"})
    fitted = duckipw.fit(frame, **ROLES | {"outcome": "y + 0"}, treated="mail", covariates=["2 * \"an 'x'\""])
    assert figures(regimes(fitted)["011"]) == pytest.approx(figures(regimes(plain)["011"]))


@pytest.mark.slow
def test_a_lag_is_the_units_own_earlier_value():
    frame = weeks(400)
    frame["before"] = frame.groupby("id").x.shift()
    by_hand = fit(frame, covariates=["x", "before", "x * before"])
    lagged = fit(frame.sample(frac=1, random_state=1), covariates=["x", "LAG( x )", "x * lag(x, 1)"])
    assert figures(regimes(lagged)["always"]) == pytest.approx(figures(regimes(by_hand)["always"]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hidden", "named", "term"), [("curve", " x", "x * x"), ("memory", "x a period before", "lag(x)")]
)
def test_a_wrong_model_is_objected_to_and_the_remedy_mends_it(hidden, named, term):
    frame = weeks(8000, **{hidden: 0.2})
    row = regimes(fit(frame))["always"]
    assert (row["status"], "treatment_misfit" in row["reasons"], named in row["message"]) == ("imbalanced", True, True)
    assert not {"treatment_misfit", "unequal_in_period"} & {
        *regimes(fit(frame, covariates=["x", term]))["always"]["reasons"]
    }


@pytest.mark.slow
def test_a_wrong_dropout_model_is_objected_to():
    frame = weeks(5000)
    leaves = (frame.week == 1) & (np.random.default_rng(2).random(len(frame)) < expit(0.5 * frame.x**2 - 2))
    frame = frame[(frame.week == 1) | ~frame.id.isin(frame.id[leaves])]
    assert "dropout_misfit" in regimes(fit(frame))["always"]["reasons"]


def test_a_wrong_structural_model_is_objected_to():
    con, frame = duckdb.connect(), weeks(3000)
    fitted = fit(frame.assign(late=frame.y + 2 * frame.z), con)
    assert "structural_misfit" in regimes(fitted, outcome="late", model="cumulative")["always"]["reasons"]
    assert regimes(fitted, outcome="late", model="additive")["always"]["status"] == "ok"


def test_few_effective_units_are_named_and_the_advised_horizon_works():
    frame = weeks(3000, periods=8)
    row = regimes(fit(frame))["always"]
    assert (row["status"], row["reasons"]) == ("weak_overlap", ["few_effective_units"])
    horizon = int(re.search(r"horizon=(\d)", row["message"])[1])
    row = regimes(fit(frame, horizon=horizon))["always"]
    assert (row["status"], row["treated_periods"]) == ("ok", horizon)
    assert row["ci_low"] < horizon * EFFECT < row["ci_high"]


@pytest.mark.slow
def test_a_treatment_that_never_stops_has_only_its_own_histories():
    found = regimes(fit(weeks(4000, stays_on=True)))
    assert list(found) == ["never", "always", "001", "011"]
    assert found["011"]["status"] == "ok"
    assert found["011"]["ci_low"] < 2 * EFFECT < found["011"]["ci_high"]


@pytest.mark.slow
def test_a_rule_that_settles_the_treatment_leaves_no_estimate():
    frame = weeks()
    frame.loc[frame.x < -1, "z"] = 0
    row = regimes(fit(frame, covariates=["x", "x < -1"]))["always"]
    assert (row["status"], row["estimate"]) == ("no_overlap", None)


@pytest.mark.slow
def test_missing_outcomes_are_refused_or_weighted_for():
    frame = weeks(6000)
    lost = (frame.week == 3) & (np.random.default_rng(1).random(len(frame)) < expit(frame.x - 1))
    frame.loc[lost, "y"] = np.nan
    fitted, con = fit(frame), duckdb.connect()
    with pytest.raises(duckipw.InputError, match="missing in the last row"):
        fitted.rows("regimes")
    assert regimes(fitted, missing_outcome="drop")["never"]["mean_ci_high"] < 0
    weighted = fit(frame, con, missing_outcome="weight")
    assert regimes(weighted)["never"]["mean_ci_low"] < 0 < regimes(weighted)["never"]["mean_ci_high"]
    con.execute("UPDATE t SET y = 0 WHERE y IS NULL")
    with pytest.raises(duckipw.StaleError):
        weighted.rows("regimes")


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda f: f.drop(index=50), {}, "gaps"),
        (lambda f: f.drop(index=0), {}, "first period is absent for the unit '0'"),
        (lambda f: pd.concat([f, f[:1]]), {}, "twice"),
        (lambda f: f.assign(z=f.z.where(f.index > 0)), {}, "NULL in 1 row"),
        (lambda f: f.assign(sw=f.week), {"sample_weight": "sw"}, "changes over time"),
        (None, {"horizon": 4}, "has 3 periods"),
        (None, {"horizon": 0}, "horizon must be"),
        (None, {"method": "probit"}, "takes no method"),
        (None, {"cap": 0.99}, "takes no cap"),
        (None, {"estimand": "ATT"}, "the ATE"),
        (None, {"covariates": "lag(x, 0)"}, r"write lag\(x\)"),
        (None, {"covariates": "lag(lag(x))"}, "inside a lag"),
        (None, {"covariates": "lag(xx)"}, "'xx' is not a column"),
        (None, {"covariates": "y"}, "among the covariates"),
    ],
)
def test_bad_input_is_refused_by_name(change, arguments, message):
    frame = weeks(50)
    with pytest.raises(duckipw.InputError, match=message):
        fit(change(frame) if change else frame, **arguments)


@pytest.mark.parametrize(
    ("macro", "arguments", "message"),
    [
        ("att", {}, "ipw_regimes"),
        ("regimes", {"regimes": ["01"]}, "3 zeros and ones"),
        ("regimes", {"regimes": ["0'1"]}, "3 zeros and ones"),
        ("regimes", {"estimand": "att"}, "the ATE"),
        ("balance", {"segment": "region"}, "Leave out segment"),
    ],
)
def test_bad_calls_are_refused(plain, macro, arguments, message):
    with pytest.raises(duckipw.InputError, match=message):
        plain.rows(macro, **arguments)


@pytest.mark.slow
def test_a_fit_goes_stale_and_is_refitted_and_leaves_its_table_alone():
    con, frame = duckdb.connect(), weeks(500)
    fitted = fit(frame, con, covariates="lag(x)", where="id > 5")
    assert con.table("t").columns == list(frame)
    before = regimes(fitted)["always"]["estimate"]
    con.execute("UPDATE t SET y = 2 * y")
    assert regimes(fitted)["always"]["estimate"] == pytest.approx(2 * before)
    for change in ("x = x + 1", "z = 1 - z", "week = 4 - week"):
        con.execute(f"UPDATE t SET {change} WHERE id = 7")
        for macro in ("regimes", "periods", "weights"):
            with pytest.raises(duckipw.StaleError):
                fitted.rows(macro)
        duckipw.refit(con)
        fitted = duckipw.load(con, "t")
        assert regimes(fitted)["always"]["estimate"] is not None


@pytest.mark.slow
def test_the_command_line_a_job_the_report_and_publish(tmp_path, capsys, plain):
    weeks().to_csv(rows := tmp_path / "weeks.csv", index=False)
    database, page = tmp_path / "weeks.duckdb", tmp_path / "page.html"
    flags = [f"--{name}={value}" for name, value in ROLES.items()]
    assert not main(["analyze", str(rows), *flags, "--covariates=x", f"--keep={database}", f"--report={page}"])
    assert "always" in capsys.readouterr().out
    assert all(part in page.read_text() for part in ("Treating in all 3 periods", "Balance in each period", "<svg"))
    assert not main(["regimes", str(database), "weeks", "--model=additive", "--regimes=010", "--format=csv"])
    assert ",010," in capsys.readouterr().out
    assert jobs.check(database) == []

    publish(database, results := tmp_path / "results.duckdb")
    with duckdb.connect(results) as con:
        ((estimate,),) = con.sql("SELECT estimate FROM latest_regimes WHERE regime = 'always'").fetchall()
        assert estimate == pytest.approx(regimes(plain)["always"]["estimate"])
        assert con.sql("SELECT count(*) FROM latest_periods").fetchall() == [(3,)]

    lines = [f"{name} = {value!r}" for name, value in (ROLES | {"table": "weeks", "horizon": 2}).items()]
    (job := tmp_path / "job.toml").write_text("\n".join(["database = 'weeks.duckdb'", "[[fit]]", *lines]))
    assert [[step.refitted for step in jobs.run(job)] for _ in range(2)] == [[True], [False]]
    always = regimes(duckipw.load(database, "weeks"))["always"]
    assert (always["history"], "only_history" in always["reasons"]) == ("11", True)


@pytest.mark.slow
def test_dropped_outcomes_must_leave_the_units_alike(tmp_path):
    frame = weeks(4000)
    chance = np.random.default_rng(1).random(len(frame))
    frame["lost"] = frame.y.where(chance < expit(1 + 1.5 * frame.z - frame.x))
    fitted = fit(frame.assign(y=frame.y.where(chance < 0.7)), missing_outcome="drop")
    assert regimes(fitted)["always"]["status"] == "ok"
    assert fitted.rows("diagnostics") and fitted.rows("balance") and fitted.report(tmp_path / "report.html").exists()
    row = regimes(fitted, outcome="lost")["always"]
    assert row["status"] == "imbalanced" and "uneven_drops" in row["reasons"]
    row = regimes(fit(frame, outcome="lost", missing_outcome="weight"))["always"]
    assert abs(row["estimate"] - regimes(fit(frame))["always"]["estimate"]) < 2 * row["std_error"]
