"""in_trial, against R, numerical stacked estimating equations and a known truth."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special
from support import REFERENCE, fit, load, needs_reference, one, reference

import duckipw
from duckipw.cli import main


def app_test(rows=3000, seed=0, curved=0.0, arms=2):
    """A test on rows with a high x, for whom the effect is larger. Its arms are confounded by flag."""
    rng = np.random.default_rng(seed)
    x, flag, region = rng.normal(size=rows), rng.integers(0, 2, rows), rng.choice(["east", "north", "west"], rows)
    tested = rng.random(rows) < special.expit(-0.6 + 0.6 * x - 0.4 * (region == "west") + curved * np.cos(1.5 * x))
    z = (rng.random(rows) < special.expit(-0.3 + 0.6 * flag)) * rng.integers(1, arms, rows)
    effect = 1 + x + curved * np.cos(1.5 * x)
    y = 5 + (z > 0) * effect + x + flag + rng.normal(size=rows)
    frame = pd.DataFrame({"id": range(rows), "x": x, "flag": flag, "region": region, "tested": tested})
    return frame.assign(
        z=pd.array(np.where(tested, z, None), "Int64"), y=np.where(tested, y, np.nan), effect=effect,
        sw=rng.uniform(1, 3, rows), customer=rng.integers(0, rows // 4, rows), wave=rng.integers(0, 2, rows),
        copies=rng.integers(1, 3, rows), store=rng.integers(0, 18, rows).astype(str),
    )  # fmt: skip


def transported(con, frame=None, **arguments):
    return fit(con, frame, in_trial="tested", **arguments)


@needs_reference
@pytest.mark.parametrize(
    "case, fitting",
    [
        ("glm/target/treatment_model", {}),
        ("glm/target", {"score": "half"}),
        ("ebal/target", {"score": "half", "method": "entropy"}),
    ],
)
def test_agrees_with_r(con, case, fitting):
    found = reference("designs/transport_nsw")
    (r,) = (each["results"] for each in found["cases"] if each["id"] == f"transport/{case}")
    load(con, pd.read_csv(REFERENCE / "designs" / found["file"]).assign(half=0.5))
    fitted = duckipw.fit(con, "t", **found["spec"], **fitting)
    row, names = one(fitted, "ate"), ("estimate", "mean_treated", "mean_control", "ess_treated", "ess_control")
    assert [row[name] for name in names] == approx([r[name] for name in names], rel=1e-7)
    assert [row["std_error"], one(fitted, "ate", se="fixed")["std_error"]] == approx([r["se_mest"], r["se_hc0"]])
    errors = [arm["std_error"] for arm in fitted.rows("means")]
    assert errors == approx([r["se_mest_mean_control"], r["se_mest_mean_treated"]])


def stacked(frame, doubly_robust, weight, unit):
    """The effect and its error, from all the estimating equations and their numerical Jacobian."""
    x = np.c_[np.ones(len(frame)), frame.x, frame.flag]
    t, z, y = frame.tested.to_numpy(float), frame.z.fillna(0).to_numpy(float), frame.y.fillna(0).to_numpy()

    def equations(theta):
        (a, b, *models), (residual_means, means) = theta[:12].reshape(4, 3), theta[12:].reshape(2, 2)
        s, e = special.expit(x @ a), special.expit(x @ b)
        found = [x.T * (t - s), x.T * t * (z - e)]
        for arm, p in enumerate([1 - e, e]):
            m = x @ models[arm] * doubly_robust
            found.append(x.T * t * (z == arm) * (y - x @ models[arm]))
            found.append([t * (z == arm) * (1 - s) / s / p * (y - m - residual_means[arm])])
            found.append([(1 - t) * (m + residual_means[arm] - means[arm])])
        return np.vstack(found) * weight

    theta = optimize.root(lambda v: equations(v).mean(axis=1), np.zeros(16), tol=1e-13).x
    jacobian = np.array([equations(theta + step).imag.sum(axis=1) for step in 1e-20j * np.eye(16)]).T / 1e-20
    *_, control, treated = np.linalg.solve(jacobian, equations(theta))
    return theta[-1] - theta[-2], np.linalg.norm(np.bincount(unit, treated - control))


@pytest.mark.parametrize("estimator", ["ipw", "aipw"])
@pytest.mark.parametrize("clustered", [False, True])
def test_errors_are_those_of_the_stacked_equations(con, monkeypatch, estimator, clustered):
    monkeypatch.setattr(special, "expit", lambda v: 1 / (1 + np.exp(-v)))  # which takes complex steps
    frame = app_test(800)
    fitting = {"cluster": "customer"} if clustered else {}
    fitted = transported(con, frame, covariates=["x", "flag"], outcome_model="linear", sample_weight="sw", **fitting)
    estimate, error = stacked(
        frame, estimator == "aipw", frame.sw.to_numpy(), frame.customer if clustered else frame.id
    )
    units = frame.customer.nunique()
    error *= np.sqrt(units / (units - 1)) if clustered else 1
    row = one(fitted, "ate", estimator=estimator)
    assert [row["estimate"], row["std_error"]] == approx([estimate, error], rel=1e-7)
    assert row["total"] == approx(estimate * frame.sw[~frame.tested].sum())
    assert one(fitted, "ate", estimator=estimator, se="bootstrap")["std_error"] == approx(error, rel=0.1)


def test_the_effect_is_that_on_the_rows_outside_whatever_they_hold(con):
    frame = app_test(8000, seed=1)
    fitted = transported(con, frame)
    row, outside = one(fitted, "effects"), frame[~frame.tested]
    assert row["ci_low"] < outside.effect.mean() < row["ci_high"] < frame.effect[frame.tested].mean()
    assert (row["estimand"], row["status"], row["n_excluded"]) == ("ATE", "ok", 0)
    assert f"{len(outside)} rows outside" in row["message"]

    (x,) = (each for each in fitted.rows("balance", ks=True) if each["covariate"] == "x")
    assert (x["treated"], x["mean_treated_after"]) == ("outside the trial", approx(outside.x.mean()))
    assert x["smd_before"] < -0.5 and abs(x["smd_after"]) < 0.05 and x["ks_after"] < x["ks_before"] / 4
    assert sum(each["n_treated"] for each in fitted.rows("overlap")) == len(outside)
    aucs = {each["treated"]: each["value"] for each in fitted.rows("diagnostics") if each["metric"] == "auc"}
    assert aucs["1"] < 0.6 < aucs["outside the trial"]
    assert fitted.weights().df().pipe(lambda f: (f.ipw_weight.isna() != f.tested).all())

    con.execute("UPDATE t SET tested = NOT tested WHERE id = (SELECT min(id) FROM t WHERE tested)")
    with pytest.raises(duckipw.StaleError):
        fitted.rows("ate")
    filled = transported(con, frame.fillna({"z": 7, "y": 1e6}), write_scores=False)
    assert one(filled, "ate") == approx(row)


def test_the_status_objects_to_a_wrong_trial_model_and_its_remedy_works(con):
    frame = app_test(20_000, curved=0.6)
    fitted = transported(con, frame.assign(unseen=frame.y))
    row, truth = one(fitted, "ate"), frame.effect[~frame.tested].mean()
    assert row["status"] == "imbalanced" and "biased" in row["reasons"] and "spline(x)" in row["message"]
    assert row["bias"] == approx(row["estimate"] - truth, rel=0.4)
    assert "misfit" in one(fitted, "ate", outcome="unseen")["reasons"]
    row = one(transported(con, covariates=["spline(x)", "flag", "region"]), "ate")
    assert row["status"] == "ok" and row["ci_low"] < truth < row["ci_high"]


@pytest.mark.slow
def test_only_the_rows_outside_need_counterparts(con):
    frame = app_test()
    frame.loc[(frame.id < 300) & frame.tested, "region"] = "lab"
    assert one(transported(con, frame), "ate")["status"] == "ok"
    frame.loc[(frame.id < 300) & ~frame.tested, "region"] = "abroad"
    row = one(transported(con, frame), "ate")
    assert (row["status"], row["estimate"]) == ("no_overlap", None)
    assert "region = abroad are outside the trial" in row["message"]
    assert one(transported(con, where="region <> 'abroad'", write_scores=False), "ate")["status"] == "ok"


@pytest.mark.slow
def test_a_placeholder_that_misleads_the_trial_model_is_named(con):
    frame = app_test().assign(x=lambda f: (40 + 10 * f.x).mask(f.id % 100 == 0, -999))
    row = one(transported(con, frame), "ate")
    assert row["status"] == "imbalanced" and "misled_trial_model" in row["reasons"]


@pytest.mark.slow
def test_the_other_macros_answer_for_the_rows_outside(con):
    frame = app_test(1000).fillna({"y": 1e6})
    fitted, outside = transported(con, frame), (~frame.tested).sum()
    assert one(fitted, "roi", cost=0.5)["cost"] == approx(outside / 2)
    with pytest.raises(duckipw.InputError, match="outside the trial"):
        fitted.rows("roi", cost_sql="CASE WHEN z = 1 THEN 0.5 ELSE 0 END")
    assert one(fitted, "ate", cap_outcome=0.9)["mean_treated"] < one(fitted, "ate")["mean_treated"]
    assert one(fitted, "ate", per="sw", missing_outcome="drop")["n_treated"] == (frame.z == 1).sum()
    assert one(fitted, "placebo", outcome="sw")["passed"]
    assert one(fitted, "heterogeneity", segment="flag", replicates=50)["n_segments"] == 2
    assert all(row["tested"] for row in fitted.rows("influence", top=3))
    assert one(fitted, "balance", covariates="sw")["mean_treated_after"] == approx(frame.sw[~frame.tested].mean())


@pytest.mark.slow
def test_groups_segments_arms_and_counts(con):
    frame = app_test(4000, arms=3)
    frame.loc[frame.index[frame.tested][:60], "wave"] = 2
    fitting = {"control": 0, "covariates": ["x", "flag", "store"]}
    fitted = transported(con, frame, by="wave", **fitting)
    rows, pooled = fitted.rows("ate"), fitted.rows("ate", across_groups=True)
    assert [row["reasons"] for row in rows[4:]] == [["few_outside"]] * 2
    assert pooled[0]["total"] == approx(pooled[0]["estimate"] * (~frame.tested).sum()) and pooled[0]["bias"]
    alone = transported(con, frame[frame.wave == 1], **fitting)
    for row, same in zip(rows[2:4], alone.rows("ate"), strict=True):
        assert [row["estimate"], row["std_error"]] == approx([same["estimate"], same["std_error"]])
    low, _, high, _ = alone.rows("ate", segment_sql="x > 0")
    assert low["estimate"] < 1 < high["estimate"]

    counted = transported(con, frame, frequency="copies", **fitting).rows("ate")[0]
    repeated = transported(con, frame.loc[frame.index.repeat(frame.copies)], **fitting).rows("ate")[0]
    names = ("estimate", "std_error", "total", "max_abs_smd")
    assert [counted[name] for name in names] == approx([repeated[name] for name in names])


@pytest.mark.slow
@pytest.mark.parametrize(
    "fitting",
    [{"method": "entropy"}, {"method": "probit", "cluster": "customer"}, {"missing_outcome": "weight"}],
    ids=str,
)
def test_curves_and_refitted_replicates_agree_with_the_mean(con, fitting):
    frame = app_test(1500).assign(days=lambda f: f.y.abs(), left=True)
    frame["y"] = (frame.days > 6).where(frame.tested & ((frame.id % 7 > 0) | ("missing_outcome" not in fitting)))
    frame["left"] = np.where(frame.y.notna(), 1, np.nan)  # what became of the others is unknown
    fitted = transported(con, frame.astype({"y": float}), **fitting)
    mean, curve = one(fitted, "ate"), fitted.rows("survival", duration="days", event="left", times=6)[0]
    assert [curve["estimate"], curve["std_error"]] == approx([mean["estimate"], mean["std_error"]])
    assert fitted.refit_bootstrap(replicates=12).df().estimate.std() == approx(mean["std_error"], rel=0.5)
    arm = fitted.weights().df().query("tested and z == 1")
    median = np.quantile(arm.days, 0.5, weights=arm.ipw_weight, method="inverted_cdf")
    assert one(fitted, "quantiles", outcome="days", quantiles=0.5)["quantile_treated"] == median


@pytest.mark.slow
def test_a_streamed_fit_is_the_same(con, monkeypatch):
    whole = one(transported(con, app_test(30_000), outcome_model="linear"), "ate", estimator="aipw")
    monkeypatch.setattr("duckipw.fitting.stream.SAMPLE_ROWS", 5000)
    streamed = one(transported(con, outcome_model="linear"), "ate", estimator="aipw")
    assert [streamed["estimate"], streamed["std_error"]] == approx([whole["estimate"], whole["std_error"]], rel=1e-7)


def test_what_has_no_meaning_is_refused_by_name(con):
    load(con, app_test(400))
    for arguments, words in [
        ({"estimand": "ATT"}, "takes no estimand='ATT'"),
        ({"method": "auto"}, "takes no learned or automatic method"),
        ({"trim": (0.1, 0.9)}, "takes no trim"),
        ({"baseline": "sw"}, "takes no baseline"),
        ({"covariates": ["x", "tested"]}, "cannot also be a covariate"),
        ({"in_trial": "region"}, "Use a numeric or boolean"),
        ({"in_trial": "nullif(tested, false)"}, "is NULL, or neither"),
        ({"in_trial": "id >= 0"}, "true in every row"),
        ({"in_trial": "id > 5"}, "is NULL in .* rows of the trial"),
    ]:
        with pytest.raises(duckipw.InputError, match=words):
            fit(con, **{"in_trial": "tested", **arguments})
    fitted = transported(con)
    for macro, arguments in [("att", {}), ("sensitivity", {}), ("ate", {"baseline": "sw"})]:
        with pytest.raises(duckipw.InputError, match="with in_trial"):
            fitted.rows(macro, **arguments)


@pytest.mark.slow
def test_the_command_line_the_report_and_published_files(tmp_path, capsys):
    path, out = str(tmp_path / "test.duckdb"), tmp_path / "out.duckdb"
    with duckdb.connect(path) as con:
        load(con, app_test())
    main(["fit", path, "t", "--treatment", "z", "--outcome", "y", "--covariates", "x,flag", "--in-trial", "tested"])
    assert "ipw_ate" in capsys.readouterr().err
    job = 'database = "test.duckdb"\ntable = "t"\ntreatment = "z"\noutcome = "y"\ncovariates = ["x", "flag"]\n'
    (tmp_path / "job.toml").write_text(job + 'in_trial = "z IS NOT NULL"')
    main(["run", str(tmp_path / "job.toml")])
    fitted = duckipw.load(path, "t")
    assert fitted.request["in_trial"] == "z IS NOT NULL"
    page = fitted.report(tmp_path / "report.html").read_text()
    assert "Among the rows outside the trial" in page and "Chance of being outside the trial" in page
    duckipw.publish(path, out)
    with duckdb.connect(out) as con:
        assert con.sql("SELECT estimate FROM latest_effects").fetchall() == [(approx(one(fitted, "ate")["estimate"]),)]
        assert con.sql("SELECT treated FROM latest_balance").fetchall() == [("outside the trial",)] * 2
