"""ipw_survival, ipw_hazard_ratio and ipw_quantiles, against R, statsmodels, ipw_ate and numerical derivatives."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, special, stats
from support import REFERENCE, campaign, fit, load, needs_reference, one, reference

import duckipw

TIMED = {"duration": "days", "event": "left"}


def churn(rows=900, seed=0, arms=2):
    """Whole days, so with ties. `waited` is the time to the event, had no row been censored."""
    frame, rng = campaign(rows, seed), np.random.default_rng(seed + 1)
    frame["z"] += frame.z * rng.integers(0, arms - 1, rows)
    waited = np.ceil(rng.exponential(20 * np.exp(0.3 * frame.z - 0.4 * frame.x)))
    followed = rng.integers(5, 60, rows)
    return frame.assign(
        waited=waited, always=True, days=np.minimum(waited, followed), left=waited <= followed,
        alive=waited > 10, lasted=np.minimum(waited, 10), sw=rng.uniform(1, 3, rows), copies=rng.integers(1, 3, rows),
        customer=rng.integers(0, rows // 5, rows), wave=rng.integers(0, 2, rows),
        store=rng.integers(0, 8, rows).astype(str), tier=rng.choice(np.array(["gold", None]), rows),
        y=frame.y.where(rng.random(rows) < 0.9),
    )  # fmt: skip


def fitted_as_in(con, name, folder="designs"):
    found = reference(f"designs/{name}")
    spec = found["spec"]
    load(con, pd.read_csv(REFERENCE / folder / found["file"]))
    shared = {"treatment": spec["treatment"], "categorical": spec["categorical"]}
    plain = duckipw.fit(con, "t", treatment=spec["treatment"], name="plain")
    fits = {"none": plain, "glm": duckipw.fit(con, "t", covariates=spec["covariates"], **shared)}
    cases = [case for case in found["cases"] if case["kind"] != "bootstrap" and "stabilize" not in case["options"]]
    return spec, [(fits[case["method"]], case["estimand"] or "ate", case["results"]) for case in cases]


@needs_reference
@pytest.mark.parametrize("name", ["survival_nhefs", "survival_rotterdam"])
def test_survival_agrees_with_r(con, name):
    spec, cases = fitted_as_in(con, name)
    for fitted, estimand, expected in cases:
        for se, key in [("sandwich", "se_mest"), ("fixed", "se_fixed")][: 1 + (estimand == "ATE")]:
            asked = {"duration": spec["time"], "event": spec["event"], "estimand": estimand, "se": se}
            rows = fitted.rows("survival", times=spec["times"], **asked)
            for row, r in zip(rows, expected["survival"] + expected["rmst"], strict=True):
                found = [row[column] for column in ("time", "mean_treated", "mean_control", "estimate")]
                assert found == approx([r["time"], r["treated"], r["control"], r["difference"]], rel=1e-7)
                for side in ("", "_treated", "_control"):
                    assert row[f"std_error{side}"] == approx(r[key + side], rel=1e-6)
            row, r = one(fitted, "hazard_ratio", **asked), expected["cox"]["efron"]
            assert np.log(row["estimate"]) == approx(r["log_hr"], rel=1e-7)
            assert row["std_error"] == approx(r[key], rel=1e-6)


@needs_reference
def test_quantiles_agree_with_r(con):
    spec, cases = fitted_as_in(con, "quantile_lalonde", ".")
    for fitted, estimand, expected in cases:
        rows = fitted.rows("quantiles", outcome=spec["outcome"], quantiles=spec["quantiles"], estimand=estimand)
        for row, r in zip(rows, expected["rows"], strict=True):
            found = [row[column] for column in ("quantile_treated", "quantile_control", "estimate")]
            assert found == approx([r["treated"], r["control"], r["estimate"]], rel=1e-9)


@pytest.mark.parametrize(
    "fitting, calling",
    [
        ({"by": "wave", "sample_weight": "sw"}, {"across_groups": True, "estimand": "ato"}),
        ({"cluster": "customer", "method": "entropy", "estimand": "ATE"}, {"segment": "tier"}),
        ({"cluster": "customer", "covariates": ["x", "store"], "control": 0}, {"estimand": "att"}),
        ({"by": "wave", "key": "id", "cap": 0.9}, {"se": "bootstrap", "replicates": 50, "estimand": "ate"}),
        ({"missing_outcome": "weight", "control": 0, "covariates": ["x", "store"]}, {"estimand": "atu"}),
        ({"frequency": "copies", "method": "probit"}, {"level": 0.8}),
    ],
    ids=str,
)
def test_without_censoring_the_curves_are_weighted_means(con, fitting, calling):
    frame = churn(arms=2 + ("control" in fitting))
    if "missing_outcome" in fitting:
        lost = ["alive", "lasted", "waited"]
        frame[lost] = frame[lost].astype(float).where(frame.y.notna())
    fitted = fit(con, frame, outcome="alive", **fitting)
    rows = fitted.rows("survival", duration="waited", event="always", times=[3, 10, 14], **calling)
    macro, calling = (
        calling.get("estimand", "effects" if "estimand" in fitting else "att"),
        calling | {"estimand": None},
    )
    for measure, outcome in [("survival", "alive"), ("rmst", "lasted")]:
        found = [row for row in rows if (row["measure"], row["time"]) == (measure, 10)]
        for row, mean in zip(found, fitted.rows(macro, outcome=outcome, **calling), strict=True):
            for column in ("mean_treated", "estimate", "std_error", "ci_low", "p_value", "n_control"):
                assert row[column] == approx(mean[column], rel=1e-7), column


def efron(frame, w):
    """The log hazard ratio, from the partial likelihood's score."""
    z, days, left = frame.z.to_numpy() > 0, frame.days.to_numpy(), frame.left.to_numpy()
    terms = []
    for day in np.unique(days[left]):
        tied = left & (days == day)
        for k in range(tied.sum()):
            risk = w * ((days >= day) - tied * k / tied.sum())
            terms.append([w[tied].mean(), risk[z].sum(), risk[~z].sum()])
    weight, treated, control = np.array(terms).T
    return optimize.brentq(
        lambda b: w[left & z].sum() - weight @ (treated / (treated + control / np.exp(b))), -4, 4, xtol=1e-14
    )


def test_the_hazard_ratio_and_its_clustered_error_are_those_of_numerical_derivatives(con):
    frame = churn(150, arms=3).assign(customer=lambda f: f.id % 12)
    fitted = fit(con, frame, covariates="x", control=0, cluster="customer", sample_weight="sw")
    frame["w"] = fitted.weights(estimand="ate").df().sort_values("id").ipw_weight.to_numpy()
    for row in fitted.rows("hazard_ratio", **TIMED, estimand="ate", se="fixed"):
        rows = frame[frame.z.isin([0, int(row["treated"])])]
        w = rows.w.to_numpy()
        nudges = [1e-5 * w * (rows.customer == c).to_numpy() for c in range(12)]
        influence = np.array([efron(rows, w + nudge) - efron(rows, w - nudge) for nudge in nudges]) / 2e-5
        assert np.log(row["estimate"]) == approx(efron(rows, w), rel=1e-7)
        assert row["std_error"] == approx(np.sqrt(12 / 11 * influence @ influence), rel=1e-6)


def test_censored_curves_are_statsmodels(con):
    frame = churn().assign(days=lambda f: f.days + f.id % 2 * np.sin(f.id) - 1 + f.id % 2)
    fitted = fit(con, frame)
    weights = fitted.weights(estimand="ate").df().sort_values("id").ipw_weight
    rows = fitted.rows("survival", **TIMED, estimand="ate")
    assert [row["time"] for row in rows] == 2 * list(range(5, 5 * len(rows) // 2 + 1, 5))
    for arm, side in enumerate(["mean_control", "mean_treated"]):
        mine = frame.z == arm
        curve = sm.SurvfuncRight(frame.days[mine], frame.left[mine], freq_weights=weights[mine].to_numpy())
        for row in rows:
            seen = curve.surv_times <= row["time"]
            heights = np.r_[1, curve.surv_prob[seen]]
            area = heights @ np.diff(np.r_[0, curve.surv_times[seen], row["time"]])
            assert row[side] == approx(area if row["measure"] == "rmst" else heights[-1], rel=1e-9)
    assert rows[2]["status"] == "ok" and "Censored rows" in rows[2]["message"]


def test_what_the_follow_up_cannot_show_is_withheld(con):
    frame = churn()
    frame.loc[(frame.z == 1) & (frame.days > 30), ["days", "left"]] = [30, False]
    frame.loc[(frame.wave == 1) & (frame.z == 1), "left"] = False
    frame.loc[frame.id < 4, "wave"] = 2
    fitted = fit(con, frame, by="wave")
    rows = {
        (r["wave"], r["time"]): r
        for r in fitted.rows("survival", **TIMED, times=[0, 30, 30.5])
        if r["measure"] == "rmst"
    }
    assert "few_events" in rows[0, 0]["reasons"] and rows[0, 0]["estimate"] == 0
    assert rows[0, 30]["std_error"] > 0
    assert rows[0, 30.5]["reasons"] == ["past_follow_up"] and rows[0, 30.5]["mean_control"] is None
    assert rows[2, 30]["status"] == "too_few_rows" and rows[2, 30]["estimate"] is None
    ratios = fitted.rows("hazard_ratio", **TIMED)
    assert [row["estimate"] is None for row in ratios] == [False, True, True]
    assert ratios[1]["reasons"] == ["arm_without_events"]


def test_bad_durations_and_arguments_are_refused_by_name(con):
    frame = (
        churn(200).eval("early = days - 2").assign(gaps=lambda f: f.days.where(f.id > 2), coded=lambda f: f.left + 1)
    )
    fitted = fit(con, frame)
    for macro, arguments, words in [
        ("survival", {"duration": "early"}, f"early is negative in {(frame.early < 0).sum()} rows"),
        ("hazard_ratio", {"duration": "gaps"}, "gaps is NULL, NaN or infinite in 3 rows"),
        ("survival", {"event": "coded"}, "coded is neither 0 nor 1"),
        ("survival", {"duration": "store"}, "store is not numeric"),
        ("survival", {"duration": "dayz"}, "dayz"),
        ("survival", {"event": None}, "Name both columns"),
        ("survival", {"event": "flag"}, "one of the covariates"),
        ("survival", {"times": [1, -1]}, "times must be"),
        ("survival", {"times": "1]; SELECT 1"}, "times must be"),
        ("quantiles", {"quantiles": 50}, "quantiles must be"),
        ("quantiles", {"quantiles": []}, "quantiles must be"),
        ("quantiles", {}, "outcome y is NULL"),
    ]:
        with pytest.raises(duckipw.InputError, match=words):
            fitted.rows(macro, **({} if macro == "quantiles" else TIMED) | arguments)
    with pytest.raises(duckdb.Error, match="negative"):
        con.execute("SELECT count(*) FROM ipw_survival('t', duration := 'early', event := 'left')").fetchall()


@pytest.mark.parametrize("tied", [False, True])
def test_a_quantile_interval_holds_the_differences_that_a_test_accepts(con, tied):
    frame, share = campaign(250), 0.6
    frame["y"] = np.maximum(np.round(frame.y * 2 - frame.z * 0.5) - 9, 0) if tied else frame.y
    fitted = fit(con, frame)
    row = one(fitted, "quantiles", quantiles=share, estimand="ate")
    frame["w"] = fitted.weights(estimand="ate").df().sort_values("id").ipw_weight.to_numpy()
    curves = [(arm := frame[frame.z == z].groupby("y").w.sum()).cumsum() / arm.sum() for z in (0, 1)]
    edges = [(curve - share).abs().idxmin() for curve in curves]
    means = one(fit(con, frame.assign(low=frame.y <= np.take(edges, frame.z))), "ate", outcome="low")
    errors = np.array([arm["std_error"] for arm in duckipw.load(con, "t").rows("means", outcome="low", estimand="ate")])
    rho = (errors @ errors - means["std_error"] ** 2) / (2 * errors.prod())
    errors *= [np.sqrt(share * (1 - share) / (F * (1 - F))) for F in (means["mean_control"], means["mean_treated"])]

    def differences(radius):
        angle = np.linspace(0, 2 * np.pi, 100_000)
        shares = share + radius * errors[:, None] * np.cos([angle, angle + np.arccos(rho)])
        control, treated = (curve.index[curve.searchsorted(at)] for curve, at in zip(curves, shares, strict=True))
        return treated - control

    accepted, deviate = differences(stats.norm.ppf(0.975)), -special.ndtri(row["p_value"] / 2)
    most = accepted if tied else differences(1.6)  # untied values are searched along a few rays only
    assert accepted.min() <= row["ci_low"] <= most.min()
    assert most.max() <= row["ci_high"] <= accepted.max()
    assert differences(0.85 * deviate).min() > 0 >= differences(1.01 * deviate).min()
    lows = [one(fitted, "quantiles", quantiles=share, estimand="ate", level=1 - k * row["p_value"]) for k in (0.9, 1.1)]
    assert lows[0]["ci_low"] <= 0 < lows[1]["ci_low"]


def test_quantiles_among_zeros_and_in_the_far_tail(con):
    frame = campaign(1000).assign(spend=lambda f: f.y.where(f.y > 7, 0), rank=lambda f: f.groupby("z").cumcount() + 1)
    fitted = fit(con, frame, outcome=["spend", "y"])
    median, high, highest, *_ = fitted.rows("quantiles", quantiles=[0.3, 0.9, 0.999])
    assert [median[name] for name in ("estimate", "ci_low", "ci_high", "p_value", "status")] == [0, 0, 0, 1, "ok"]
    assert median["reasons"] == ["tied_quantile"] and high["ci_low"] > 0
    assert highest["status"] == "unstable" and highest["ci_high"] is None
    even = fit(con, frame.query("rank <= 30"), covariates=[]).rows("quantiles", outcome="rank", quantiles=[0.1, 0.7])
    assert [(row["quantile_treated"], row["quantile_control"]) for row in even] == [(3, 3), (21, 21)]


def test_learned_scores_count_as_known(con):
    from sklearn.linear_model import LinearRegression, LogisticRegression

    fitted = fit(con, churn(400), outcome="lasted", method=LogisticRegression(), outcome_model=LinearRegression())
    row = fitted.rows("survival", duration="waited", event="always", times=10)[1]
    mean = one(fitted, estimator="ipw")
    assert [row[k] for k in ("estimate", "std_error", "se_method")] == approx(
        [mean["estimate"], mean["std_error"], "fixed"]
    )
    assert one(fitted, "quantiles", quantiles=0.2)["se_method"] == "fixed"
    assert row["status"] == "imbalanced" and "learned_curve" in row["reasons"]


def test_weights_for_missing_outcomes_cannot_drop_known_events(con):
    frame = churn(400)
    fitted = fit(con, frame.assign(y=frame.y.mask(frame.days < 5)), missing_outcome="weight")
    with pytest.raises(duckipw.InputError, match="have a duration and an event"):
        fitted.rows("survival", **TIMED)


def test_reports_and_published_files_have_the_curves_but_not_single_events(con, tmp_path):
    frame = churn()
    frame.loc[frame.index[frame.left & (frame.z == 1)][0], "days"] = 10.2
    fitted, asked = fit(con, frame, outcome="lasted"), {**TIMED, "times": [10, 10.5, 20], "quantiles": [0.001, 0.3]}
    page = fitted.report(tmp_path / "report.html", **asked).read_text()
    assert all("<svg" in page.split(f'id="{name}"')[1].split("</section>")[0] for name in ("survival", "quantiles"))
    duckipw.publish(con, tmp_path / "out.duckdb", **asked)
    with duckdb.connect(tmp_path / "out.duckdb") as out:
        assert out.sql("SELECT DISTINCT time FROM latest_survival WHERE estimate IS NULL").fetchall() == [(10.5,)]
        assert out.sql("SELECT quantile FROM latest_quantiles WHERE quantile_treated > 0").fetchall() == [(0.3,)]
        assert out.sql("SELECT estimate FROM latest_hazard_ratio").fetchall() == [
            (approx(one(fitted, "hazard_ratio", **TIMED)["estimate"]),)
        ]
