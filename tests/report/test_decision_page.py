"""What the report tells whoever holds the budget."""

import re
import shutil

import duckdb
import numpy as np
import pytest
from pages import Page, chromium, value
from support import campaign, fit, one

import duckipw
from duckipw import InputError, cli, jobs
from duckipw.report.findings import Findings


def customers(n=2000):
    frame, rng = campaign(n), np.random.default_rng(3)
    return frame.assign(
        bought=rng.random(n) < 0.2 + 0.15 * frame.z,
        returns=rng.normal(size=n) - frame.z,
        noise=np.where(frame.id % 4 < 2, 1.0, -1.0),
        earlier=frame.x + rng.normal(size=n),
        leaky=frame.x + rng.normal(size=n) + frame.z,
    )


@pytest.fixture(scope="module")
def fitted():
    with duckdb.connect() as con:
        yield fit(con, customers())


@pytest.fixture
def page(tmp_path):
    def written(fitted, one_page=True, **arguments):
        return Page(fitted.report(tmp_path / "r.html", one_page=one_page, **arguments).read_text("utf-8"))

    return written


def test_a_rate_is_in_percentage_points_and_names_are_the_users(fitted, page):
    labels = {"Z": "the <b>mail", "bought": "purchases", "x": "Past spend"}
    shown, row = page(fitted, False, outcome="bought", title="<i>Spring", labels=labels), one(fitted, outcome="bought")
    assert shown.texts["title"] == shown.texts["h1"] == "<i>Spring" and "i" not in shown.tags
    assert f"The <b>mail raised purchases by {100 * row['estimate']:.1f} percentage points." in shown.texts["main"]
    (table,) = shown.table("effects")
    assert table["Control, weighted"] == f"{100 * row['mean_control']:.1f}%"
    assert table["95% interval"] == f"{100 * row['ci_low']:.1f} to {100 * row['ci_high']:.1f} pp"
    assert shown.table("balance")[0]["Covariate"] == "Past spend"
    axis = fitted.plot("forest", outcome="bought").axes[0].xaxis
    assert axis.get_major_formatter()(0.15) == "15"


def test_a_report_takes_several_segments_and_bins(fitted):
    findings = Findings(fitted, {"segment": ["flag", "x"], "segment_cuts": [0], "placebo": "noise"})
    assert findings.cell_title == "flag · x"
    assert len({row["cell"] for row in findings.breakdown("att")}) == len(findings.placebos[1]) == 4
    assert [row["estimate"] for row in findings.effects()] == pytest.approx([one(fitted)["estimate"]])
    with pytest.raises(InputError, match="Bins need a numeric segment"):
        Findings(fitted, {"segment_bins": 2}).effects()


def test_the_headline_covers_every_outcome_and_the_verdict_is_the_worst(fitted, page):
    fitted.database.execute("ALTER TABLE t ADD COLUMN whale DOUBLE; UPDATE t SET whale = noise + 1e6 * (id = 5)::INT")
    shown = page(fitted, outcome=["y", "bought", "noise", "returns", "whale"], unit="€").texts["main"]
    assert "“z” raised y and bought, had no clear effect on noise and whale, and lowered returns." in shown
    assert "Checks passed" not in shown and "For whale." in shown
    (in_euros,) = re.findall(r"([\w ]+)\+€(0\.\d+)€", shown)
    assert (in_euros[0], value(in_euros[1])) == ("y", pytest.approx(one(fitted)["estimate"], abs=0.005))
    assert "returns−1." in shown


def test_a_placebo_that_the_model_adjusts_for_is_no_evidence(con, page):
    fitted = fit(con, customers(600), covariates=["x", "2 * earlier"])
    with pytest.raises(InputError, match="one of the covariates"):
        page(fitted, placebo="earlier")
    shown = page(fitted, placebo="2 * earlier", outcome_sql="y > 1", segment_sql="x > 0").texts["main"]
    assert "balance and no more" in shown and "percentage points" in shown and "Results by x > 0" in shown


@pytest.mark.parametrize(
    ("share", "said"), [(0.5, "It paid."), (1, "cannot tell whether it paid"), (2, "It did not pay.")]
)
def test_whether_it_paid_follows_the_interval(fitted, page, share, said):
    row = one(fitted)
    cost = share * 0.5 * row["estimate"]
    shown = page(fitted, cost=cost, margin=0.5, unit="$").texts["main"]
    assert said in shown
    assert value(re.search(r"Cost \$([\d,.]+)", shown)[1]) == pytest.approx(cost * row["n_treated"], abs=0.5)
    assert value(re.search(r"ROI (\S+)%", shown)[1]) == pytest.approx(100 * (1 / share - 1), abs=0.5)


def test_a_failed_placebo_changes_every_verdict(fitted, page):
    assert re.search("Checks passed.*It passed: ", page(fitted, placebo="earlier").texts["main"], re.S)
    shown = page(fitted, False, placebo=["earlier", "leaky"], cost=0.1, segment="flag")
    for text in ("Do not rely on this yet", "The placebo failed", "appears to raise", "It appears to pay."):
        assert text in shown.texts["main"]
    assert {row["Status"] for name in ("effects", "cells", "roi") for row in shown.table(name)} == {"imbalanced"}
    assert [row["Result"] for row in shown.table("placebo")[:2]] == ["passed", "failed"]


def test_a_placebo_that_cancels_over_the_segments_still_fails(fitted, page):
    fitted.database.execute("ALTER TABLE t ADD COLUMN tilt DOUBLE; UPDATE t SET tilt = earlier + z * noise")
    assert one(fitted, "placebo", outcome="tilt")["passed"]
    shown = page(fitted, placebo="tilt", segment="noise").texts["main"]
    assert "The placebo failed" in shown and "where noise is" in shown


def test_other_fits_stand_side_by_side_and_one_may_take_the_placebo(con, page):
    main = fit(con, customers(800))
    others = {"exact": {"method": "entropy", "estimand": "ATE"}, "stale": {"covariates": "earlier"}}
    others |= {"early": {"covariates": "flag"}, "other": {"treatment": "flag"}, "near": {"where": "id <> 7"}}
    usual = {"treatment": "z", "covariates": "x"}
    fits = {name: duckipw.fit(con, "t", name=name, **usual | more) for name, more in others.items()}
    con.execute("UPDATE t SET earlier = 0")
    shown = page(main, False, placebo="x", placebo_fit="early")
    table = shown.table("fits")
    assert [(row["Fit"], row["For"]) for row in table] == [("the unnamed fit (this report)", "ATT"), ("exact", "ATE")]
    expected = one(fits["exact"], "ate", outcome="y")["estimate"]
    assert value(table[1]["Weighted difference"]) == pytest.approx(expected, abs=0.005)
    assert "is stale" in shown.texts["fits"] and "near: It is withheld" in shown.texts["fits"]
    assert "The placebo failed" in shown.texts["main"] and "fit := 'early'" in shown.texts["calls"]
    assert "Other fits" not in page(main, other_fits=False).texts["main"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"placebo": "earleir"}, "Did you mean 'earlier'"),
        ({"placebo": "x", "placebo_fit": "absent"}, "Unknown placebo_fit"),
        ({"cost": "absent"}, "absent"),
        ({"margin": 0.3}, "Pass cost"),
        ({"labels": ["y"]}, "labels must be"),
    ],
)
def test_what_was_asked_for_and_cannot_be_had_fails_the_report(fitted, page, arguments, message):
    with pytest.raises(InputError, match=message):
        page(fitted, **arguments)


def test_the_command_line_and_the_job_file_write_the_same_page(tmp_path):
    customers(600).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "job.toml").write_text(
        """database = 'd.duckdb'
        [[fit]]
        table = 't.parquet'
        into = 't'
        treatment = 'z'
        covariates = 'x'
        outcome = 'y'
        [[report]]
        output = 'job.html'
        title = 'Spring'
        labels = { y = 'spend' }
        unit = '$'
        cost = 0.5
        placebo = 'earlier'
        one_page = true"""
    )
    jobs.run(tmp_path / "job.toml")
    flags = ["--title=Spring", "--labels=y=spend", "--cost=0.5", "--placebo=earlier", "--one-page"]
    database, model = str(tmp_path / "d.duckdb"), ["--treatment=z", "--covariates=x", "--outcome=y"]
    assert not cli.main(["report", database, "t", f"--output={tmp_path}/report.html", "--unit=y=$", *flags])
    file = str(tmp_path / "t.parquet")
    assert not cli.main(["analyze", file, *model, f"--report={tmp_path}/analyze.html", "--outcome-unit=$", *flags])
    (text,) = {Page(path.read_text()).texts["main"].split("Written by")[0] for path in tmp_path.glob("*.html")}
    assert "raised average spend by $" in text and "ROI" in text
    duckipw.publish(database, tmp_path / "out.duckdb", cost=0.5)
    with duckdb.connect(tmp_path / "out.duckdb") as con:
        (published,) = con.execute("SELECT profit FROM latest_roi").fetchone()
    assert published == pytest.approx(one(duckipw.load(database, "t"), "roi", cost=0.5)["profit"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_crowded_one_page_report_prints_on_one_page(con, tmp_path):
    frame = customers(1200).assign(g=lambda f: f.id % 12)
    names = [f"the outcome with a long name, number {k}" for k in range(12)]
    crowded = fit(
        con, frame.assign(**{name: frame.y * (k - 5.5) for k, name in enumerate(names)}), by="g", outcome=names
    )
    path = crowded.report(tmp_path / "r.html", one_page=True, cost=1, placebo="leaky", title="A long title " * 12)
    chromium(path, f"--print-to-pdf={tmp_path / 'r.pdf'}")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "r.pdf").read_bytes())) == 1
