"""design='dose', against R, against derivatives taken by hand, and against known curves."""

import hashlib
import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, load, needs_reference

import duckipw
from duckipw.cli import main
from duckipw.errors import InputError, StaleError
from duckipw.fitting import dose_scans, stream
from duckipw.jobs import check

DOSES = [-1, 0, 1]
CASES = ["none", "ebal/d1", "ebal/d2", "ebal/d3", "glm/normal"]


def discounts(rows=1500, seed=0, bend=0.0):
    """The true curve is 1 + dose. `bend` makes both the dose and the outcome depend on the square of x."""
    rng = np.random.default_rng(seed)
    x, region = rng.normal(size=rows), rng.choice(["east", "north", "west"], rows)
    hidden = bend * (x * x - 1) + (region == "west") - 1 / 3
    dose = 0.3 * x + 0.2 * hidden + rng.normal(size=rows)
    frame = pd.DataFrame({"id": range(rows), "dose": dose, "x": x, "region": region, "half": np.arange(rows) % 2})
    return frame.assign(
        y=1 + dose + 2 * x + hidden + rng.normal(size=rows), store=frame.id // 5, sw=rng.uniform(1, 3, rows)
    )


def fit(con, frame=None, **arguments):
    if frame is not None:
        load(con, frame)
    named = {"design": "dose", "treatment": "dose", "covariates": ["x", "region"], "outcome": "y"}
    return duckipw.fit(con, "t", **named | arguments)


def curve(fitted, **arguments):
    return pd.DataFrame(fitted.rows("dose_response", **{"doses": DOSES} | arguments))


def figures(fitted, **arguments):
    return curve(fitted, **arguments)[["mean", "std_error", "slope", "slope_std_error"]].to_numpy(float)


def holds(found, truth):
    return (abs(found["mean"] - truth) < 3.5 * found["std_error"]).all()


@pytest.fixture(scope="module")
def plain():
    with duckdb.connect() as con:
        yield fit(con, discounts())


@needs_reference
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in CASES[2::2] else pytest.mark.slow)
     for name in CASES + [f"{name}/no_squares" for name in CASES[1:]]],
)  # fmt: skip
def test_agrees_with_weightit(con, name):
    recorded = json.loads((REFERENCE / "designs" / "continuous_nhefs.json").read_text())
    assert hashlib.sha256((REFERENCE / "nhefs.csv").read_bytes()).hexdigest() == recorded["sha256"]
    (case,) = (case for case in recorded["cases"] if case["id"] == f"continuous/{name}")
    spec, wanted = recorded["spec"] | case["options"], case["results"]
    load(con, pd.read_csv(REFERENCE / "nhefs.csv").query(spec["where"]))
    named = {key: spec[key] for key in ("treatment", "outcome", "covariates")}
    methods = {"none": {"covariates": []}, "glm": {"method": "normal"}, "ebal": {"moments": spec.get("d_moments")}}
    fitted = fit(con, **named | methods[case["method"]])
    for degree, shape in enumerate(["linear", "quadratic"], 1):
        found, means = curve(fitted, doses=spec["doses"], degree=degree), pd.DataFrame(wanted[shape]["means"])
        np.testing.assert_allclose(found["mean"], means["estimate"], rtol=1e-8)
        np.testing.assert_allclose(found["std_error"], means["se_mest"], rtol=1e-6)
        at_zero = found.iloc[2][["slope", "slope_std_error", "ess"]].tolist()
        assert at_zero == pytest.approx([wanted[shape]["coefficients"][1], wanted[shape]["se_mest"][1], wanted["ess"]])
    fixed = figures(fitted, doses=0, degree=1, se="fixed")
    np.testing.assert_allclose(fixed[0, [1, 3]], wanted["linear"]["se_hc0"], rtol=1e-6)
    assert [row["ipw_weight"] for row in fitted.rows("weights")[:5]] == pytest.approx(wanted["first_weights"])
    balance = {(row["column"], row["level"]): row for row in wanted["balance"]}
    for row in fitted.rows("balance"):
        for column in ("correlation_before", "correlation_after"):
            # cobalt's standard deviation of a flag has no n - 1.
            assert row[column] == pytest.approx(balance[row["covariate"], row["level"]][column], rel=5e-4, abs=1e-9)


def by_hand(frame, weight, chosen):
    """A line's means at DOSES among the chosen rows, under entropy weights for all rows."""
    dose, x = frame["dose"].to_numpy(), frame["x"].to_numpy()
    dose_c, x_c = (v - np.average(v, weights=weight) for v in (dose, x))
    c, gamma = np.c_[dose_c, x_c, dose_c * x_c], np.zeros(3)
    for _ in range(12):
        w = weight * np.exp(c @ gamma)
        gamma -= np.linalg.solve(c.T @ (c * w[:, None]), w @ c)
    return np.polyval(np.polyfit(dose[chosen], frame["y"][chosen], 1, w=np.sqrt(w[chosen])), DOSES)


@pytest.mark.parametrize("cluster", [None, "store"])
def test_errors_are_those_of_the_infinitesimal_jackknife(con, cluster):
    frame = discounts(200)
    weight, chosen, step = frame["sw"].to_numpy(), (frame["half"] == 1).to_numpy(), 1e-6
    units = frame[cluster or "id"].to_numpy()
    base = by_hand(frame, weight, chosen)
    moves = (
        np.array([by_hand(frame, weight * (1 + step * (units == u)), chosen) - base for u in np.unique(units)]) / step
    )
    factor = len(moves) / (len(moves) - 1) if cluster else 1
    fitted = fit(con, frame, covariates="x", moments=1, sample_weight="sw", cluster=cluster)
    found = curve(fitted, degree=1, segment="half").query("half == 1")
    np.testing.assert_allclose(found["mean"], base, rtol=1e-8)
    np.testing.assert_allclose(found["std_error"], np.sqrt(factor * (moves**2).sum(axis=0)), rtol=1e-4)


def test_the_default_recovers_the_curve_and_its_slope(plain):
    found = curve(plain, doses=[-1, 0, 1e-6, 1])
    assert holds(found, 1 + found["dose"])
    assert set(found["status"]) == {"ok"}
    assert found["slope"][1] == pytest.approx((found["mean"][2] - found["mean"][1]) / 1e-6, rel=1e-4)
    balance = pd.DataFrame(plain.rows("balance"))
    assert balance["correlation_before"].max() > 0.2
    assert balance["correlation_after"].abs().max() < 1e-9


def test_the_bootstrap_agrees_with_the_sandwich(plain):
    drawn, usual = figures(plain, se="bootstrap"), figures(plain)
    np.testing.assert_allclose(drawn[:, ::2], usual[:, ::2], rtol=1e-9)
    np.testing.assert_allclose(drawn[:, 1::2], usual[:, 1::2], rtol=0.1)


@pytest.mark.slow
def test_several_outcomes_in_bins_of_a_segment(con):
    fitted = fit(con, discounts().assign(same=1.0), outcome=["y", "same"])
    both = curve(fitted, doses=0, segment="id", segment_cuts=749.5)
    assert both["mean"][::2].tolist() == pytest.approx(
        curve(fitted, outcome="y", doses=0, segment="id > 749")["mean"].tolist()
    )
    assert both["mean"][1::2].tolist() == pytest.approx([1, 1])
    assert "imbalanced" not in set(both["status"][1::2])


def test_a_dose_beyond_the_rows_or_in_a_gap_has_no_estimate(con):
    frame = discounts(600)
    found = curve(fit(con, frame.assign(dose=frame.dose + 30 * frame.half)), doses=[-9, 0, 15, 30, 50], degree=1)
    assert (found["status"] == "no_overlap").tolist() == found["mean"].isna().tolist() == [True, False] * 2 + [True]


def test_many_zeros_have_a_mean_of_their_own(con):
    frame = discounts(3000)
    dose = frame.dose.clip(0)
    found = curve(fit(con, frame.assign(dose=dose, y=frame.y - frame.dose + dose + 3 * (dose > 0))), doses=[0, 0.3, 1])
    assert holds(found, [1, 4.3, 5])
    assert found["slope"].isna().tolist() == [True, False, False]


def test_the_status_objects_to_a_missed_curve_and_its_remedy_works(con):
    found = curve(fit(con, discounts(6000, bend=1.0)))
    assert not holds(found, [0, 1, 2])
    assert set(found["status"]) == {"imbalanced"}
    assert "spline(x)" in found["message"][0]
    con.execute("ALTER TABLE t ADD COLUMN later DOUBLE; UPDATE t SET later = y")
    assert "dose_misfit" in curve(duckipw.load(con, "t"), outcome="later")["reasons"][0]
    assert holds(curve(fit(con, covariates=["spline(x)", "region"])), [0, 1, 2])


def test_the_status_objects_to_the_wrong_degree(plain):
    bent = {"outcome": "y - 2 * x + 0.3 * dose * dose"}
    assert "polynomial_misfit" in curve(plain, degree=1, **bent)["reasons"][0]
    assert set(curve(plain, degree=2, **bent)["status"]) == {"ok"}


@pytest.mark.slow
def test_groups_are_fitted_apart_and_pooled_by_size(con):
    frame = discounts(900).assign(part=lambda f: np.minimum(f.id % 3, 1))
    frame.loc[:4, "part"] = 2
    grouped = fit(con, frame, by="part", moments=2, write_scores=False)
    found, pooled = curve(grouped, degree=2), curve(grouped, degree=2, across_groups=True)
    assert set(found.query("part == 2")["status"]) == {"too_few_rows"}
    alone = figures(fit(con, where="part = 1", moments=2, name="one"), degree=2)
    np.testing.assert_allclose(found.query("part == 1")[["mean", "std_error"]], alone[:, :2], rtol=1e-6)
    parts = found.query("part < 2").assign(share=lambda f: f.n / 895)
    np.testing.assert_allclose(pooled["mean"], (parts.share * parts["mean"]).groupby(parts.dose).sum())
    np.testing.assert_allclose(
        pooled["std_error"] ** 2, ((parts.share * parts.std_error) ** 2).groupby(parts.dose).sum()
    )
    assert set(pooled["n_excluded"]) == {5}


@pytest.mark.slow
@pytest.mark.parametrize("weights", [{"moments": 2}, {"method": "normal"}, {}])
def test_streamed_rows_give_the_same_curve(con, monkeypatch, weights):
    held = figures(fit(con, discounts(20_000), **weights))
    monkeypatch.setattr(dose_scans, "SAMPLE_CELLS", 0)
    monkeypatch.setattr(dose_scans, "WARM_ROWS", 5_000)
    monkeypatch.setattr(stream, "SAMPLE_ROWS", 5_000)
    np.testing.assert_allclose(figures(fit(con, write_scores=False, **weights)), held, rtol=1e-5 if weights else 1e-2)


@pytest.mark.slow
def test_rare_and_many_levels_are_fitted_and_checked(con):
    frame = discounts(8000)
    shop = frame.id % 40
    uneven = frame.dose * np.where(shop < 20, 1.4, 0.7)  # the shops differ in the spread of their doses alone
    frame = frame.assign(shop=shop.astype(str), dose=uneven, y=frame.y - frame.dose + uneven + 3 * (shop < 20))
    frame.loc[0, "region"] = "alone"
    found = curve(fit(con, frame, covariates=["x", "region", "shop"]))
    assert holds(found, [1.5, 2.5, 3.5]) or "ok" not in set(found["status"])
    with pytest.raises(duckipw.IpwError, match="unrelated to region"):
        fit(con, moments=1)


@pytest.mark.slow
def test_units_and_origins_do_not_matter(con, plain):
    frame = discounts()
    moved = fit(con, frame.assign(dose=1e6 + 1e3 * frame.dose, x=1e9 * frame.x, y=1e9 + frame.y))
    found = figures(moved, doses=[1e6 + 1e3 * dose for dose in DOSES])
    np.testing.assert_allclose((found - [1e9, 0, 0, 0]) * [1, 1, 1e3, 1e3], figures(plain), rtol=1e-4, atol=1e-5)


def test_missing_values_are_counted_and_a_change_is_found(con):
    frame = discounts(400)
    frame.loc[:9, "dose"], frame.loc[5:14, "y"] = np.nan, np.nan
    fitted = fit(con, frame)
    with pytest.raises(InputError, match="NULL in 5 rows"):
        curve(fitted)
    row = curve(fitted, missing_outcome="drop").iloc[1]
    assert (row["n"], row["n_excluded"]) == (385, 15)
    assert {"missing_dose", "missing_response"} <= set(row["reasons"])
    con.execute("UPDATE t SET dose = dose + 1 WHERE id = 50")
    with pytest.raises(StaleError):
        curve(fitted, missing_outcome="drop")
    duckipw.refit(con)
    assert curve(duckipw.load(con, "t"), missing_outcome="drop")["mean"][1] != row["mean"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trim": (0.1, 0.9)}, "takes no trim"),
        ({"method": "cbps"}, "'entropy' or 'normal'"),
        ({"estimand": "ATT"}, "no other estimand"),
        ({"moments": 0}, "moments must be"),
        ({"moments": 2, "method": "normal"}, "belongs to method='entropy'"),
        ({"treatment": "half"}, "a curve needs 3"),
        ({"treatment": "region", "covariates": "x"}, "numeric column"),
        ({"design": "point"}, "pass design='dose'"),
        ({"design": "point", "moments": 2}, "belongs to design='dose'"),
        ({"design": "point", "method": "normal"}, "belongs to design='dose'"),
    ],
)
def test_refused_fits(con, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(con, discounts(100), **arguments)


@pytest.mark.parametrize(
    ("macro", "arguments", "message"),
    [
        ("ate", {}, "ipw_dose_response"),
        ("dose_response", {"doses": ["a"]}, "doses must be"),
        ("dose_response", {"degree": 9}, "degree must be"),
        ("dose_response", {"estimand": "ATT"}, "no other estimand"),
        ("balance", {"ks": True}, "takes no ks"),
    ],
)
def test_refused_calls(plain, macro, arguments, message):
    with pytest.raises(InputError, match=message):
        plain.rows(macro, **arguments)


@pytest.mark.slow
def test_a_job_the_command_line_the_report_and_publish(tmp_path, capsys):
    discounts().to_parquet(tmp_path / "rows.parquet")
    job, database, page = tmp_path / "job.toml", str(tmp_path / "fits.duckdb"), tmp_path / "page.html"
    job.write_text(
        'database = "fits.duckdb"\ntable = "rows.parquet"\ninto = "t"\ndesign = "dose"\ntreatment = "dose"\n'
        'covariates = ["x", "region"]\noutcome = "y"\nmoments = 2\nby = "half"\n[[report]]\noutput = "page.html"\n'
    )
    assert main(["run", str(job)]) == 0
    assert all(part in page.read_text() for part in ("Average y", "<svg", "After weighting"))
    capsys.readouterr()
    assert main(["dose_response", database, "t", "--doses", "0,1", "--degree", "1", "--format", "json"]) == 0
    printed = [row["mean"] for row in json.loads(capsys.readouterr().out)]
    assert printed == pytest.approx(curve(duckipw.load(database, "t"), doses=[0, 1], degree=1)["mean"].tolist())
    assert {found.status for found in check(database, doses=99)} == {"no_overlap"}
    duckipw.publish(database, str(tmp_path / "out.duckdb"), doses=[0, 1], degree=1)
    with duckdb.connect(tmp_path / "out.duckdb") as out:
        published = out.sql("SELECT mean FROM latest_dose_response ORDER BY group_label, dose").fetchnumpy()["mean"]
        assert published.tolist() == pytest.approx(printed)
        assert out.sql("SELECT DISTINCT covariate FROM correlations ORDER BY 1").fetchall() == [("region",), ("x",)]


def test_a_method_for_arms_is_refused_and_not_replaced(con):
    with pytest.raises(InputError, match="got 'logit'"):
        fit(con, discounts(100), method="logit")
