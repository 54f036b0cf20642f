"""The report, its plots and the notebook display, read back as a browser or a notebook would get them."""

import io
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from pages import Page, chromium, value
from sklearn.naive_bayes import GaussianNB
from support import COVARIATES, campaign, fit, one

import duckipw
from duckipw.errors import InputError, StaleError, StorageError
from duckipw.report import wording
from duckipw.report.output import write

pytestmark = pytest.mark.slow

PLOTS = ["love", "calibration", "overlap", "weights", "forest", "sensitivity"]
HOSTILE = ["</svg><script>alert(1)</script>", "$\\bad{ $5 & {{ 7 * 7 }}", "東日本のお客様"]


def words(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label)


@pytest.fixture
def report(tmp_path):
    return lambda fitted, **arguments: Page(fitted.report(tmp_path / "r.html", **arguments).read_text("utf-8"))


@pytest.fixture(scope="module")
def plain():
    with duckdb.connect() as con:
        yield fit(con, campaign())


@pytest.fixture(scope="module")
def page(plain, tmp_path_factory):
    return Page(plain.report(tmp_path_factory.mktemp("report") / "r.html").read_text("utf-8"))


def test_the_answer_comes_first_and_is_the_macros(plain, page):
    row, frame = one(plain), campaign()
    top = page.texts["main"].split("Naive against weighted")[0]
    assert f"“z” raised average y by {row['estimate']:.2f}." in top
    assert f"95% interval {row['ci_low']:.2f} to {row['ci_high']:.2f}" in top
    assert "Checks passed" in top
    (shown,) = page.table("effects")
    assert shown["Naive difference"] == f"{frame.y[frame.z == 1].mean() - frame.y[frame.z == 0].mean():.2f}"
    assert value(page.table("rows")[0]["Treated rows"]) == frame.z.sum()
    x = page.table("balance")[0]
    assert value(x["Control before"]) == pytest.approx(frame.x[frame.z == 0].mean(), abs=0.005)
    assert page.tags["svg"] == len(PLOTS)
    assert "Not available" not in page.texts["main"]


def test_the_file_stands_alone(page):
    assert not {"script", "link", "img", "image", "iframe"} & set(page.tags)
    ids = [text for name, text in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    links = [text for name, text in page.attributes if name.endswith(("href", "src"))]
    assert set(links + re.findall(r"url\((.*?)\)", page.html)) <= {f"#{name}" for name in ids}
    assert len(page.html) < 150_000


def test_the_code_shown_reproduces_the_answer(plain, page, con):
    calls = page.texts["calls"].strip().splitlines()
    answers = [plain.database.execute(call).df() for call in calls]
    assert all(len(answer) for answer in answers)
    assert answers[0].estimate[0] == pytest.approx(one(plain)["estimate"])
    con.register("frame", campaign()).execute("CREATE TABLE t AS FROM frame")
    again = eval(page.texts["fit"], {"duckipw": duckipw, "database": con})
    assert one(again)["estimate"] == pytest.approx(one(plain)["estimate"])


def watch(monkeypatch, fitted, refused=(), error=InputError):
    """Record the macros called, and refuse some, as another engine may."""
    called, rows = [], fitted.rows

    def watched(macro, **arguments):
        called.append(macro)
        if macro in refused:
            raise error(f"No {macro} <here>.")
        return rows(macro, **arguments)

    monkeypatch.setattr(fitted, "rows", watched)
    return called


def test_each_macro_is_called_once_and_a_refused_one_costs_only_its_sections(plain, report, monkeypatch):
    called = watch(monkeypatch, plain, ["sensitivity", "balance"])
    page = report(plain)
    assert sorted(called) == ["att", "balance", "calibration", "diagnostics", "model", "overlap", "sensitivity"]
    assert "No sensitivity <here>." in page.texts["sensitivity"]
    assert "No balance <here>." in page.texts["balance"]
    assert "ipw_sensitivity" not in page.texts["calls"]
    assert page.tags["svg"] == len(PLOTS) - 2


def test_scores_that_go_stale_midway_fail_the_whole_report(plain, tmp_path, monkeypatch):
    watch(monkeypatch, plain, ["balance"], StaleError)
    with pytest.raises(StaleError):
        plain.report(tmp_path / "r.html")
    assert not list(tmp_path.iterdir())


def test_a_stale_fit_keeps_the_old_report_and_tells_the_notebook(con, tmp_path):
    fitted = fit(con, campaign(500))
    assert "raised average y" in Page(fitted._repr_html_()).texts["all"]
    con.execute("UPDATE t SET x = x + 1 WHERE id = 3")
    old = tmp_path / "r.html"
    write(old, "<html>old</html>")
    with pytest.raises(StaleError):
        fitted.report(old)
    assert old.read_text().startswith("<html>old</html>")
    shown = Page(fitted._repr_html_()).texts["all"]
    assert "refit" in shown.lower() and "raised" not in shown


def test_only_a_report_is_overwritten(plain, tmp_path):
    database, alias = tmp_path / "data.duckdb", tmp_path / "alias.html"
    duckdb.connect(database).close()
    alias.symlink_to(database)
    before = database.read_bytes()
    for path in (database, alias, tmp_path):
        with pytest.raises(InputError, match="not a report.*delete that file"):
            plain.report(path)
    assert database.read_bytes() == before
    with pytest.raises(InputError, match="no folder"):
        plain.report(tmp_path / "absent" / "r.html")


RELEASED = """<!DOCTYPE html>
<html lang="en">
<head></head>
<body>
<main class="duckipw">
<p class="note">Written by duckipw on 2026-12-01 09:30 UTC. This file holds aggregates only.</p>
</main>
</body>
</html>"""


def test_a_page_is_replaced_only_as_duckipw_wrote_it(page, tmp_path):
    target = tmp_path / "r.html"
    for ours in (page.html, page.html.replace("\n", "\r\n"), RELEASED, ""):
        target.write_bytes(ours.encode())
        write(target, "new")
        assert target.read_text().startswith("new")
    edited = page.html.replace("</h1>", "</h1><p>My remarks</p>")
    for theirs in ("<!doctype html><p>Written by duckipw", edited, edited.rpartition("\n")[0], RELEASED + "<p>Mine"):
        target.write_bytes(theirs.encode())
        with pytest.raises(InputError, match="not a report"):
            write(target, "new")
        assert target.read_bytes() == theirs.encode()


def test_the_report_imports_nothing_that_imports_it():
    sources = [
        path for name in ("report", "disclosure") for path in (Path(duckipw.__file__).parent / name).glob("*.py")
    ]
    imported = {name for path in sources for name in re.findall(r"from duckipw(?:\.| import )(\w+)", path.read_text())}
    assert imported and not imported & {"results", "api", "inventory", "engines", "publishing", "cli", "jobs"}


def test_a_write_is_whole_or_nothing(tmp_path, monkeypatch):
    target = tmp_path / "r.html"
    target.touch()
    target.chmod(0o600)
    write(target, "<html>new")
    assert target.stat().st_mode & 0o777 == 0o600

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(target), "replace", full)
    with pytest.raises(StorageError, match="No space"):
        write(target, "<html>newer")
    assert [path.read_text().split("\n")[0] for path in tmp_path.iterdir()] == ["<html>new"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"segmnt": "flag"}, "Did you mean 'segment'"),
        ({"estimand": "att2"}, "Did you mean 'ATT'"),
        ({"denominator": "mean"}, "Unknown denominator"),
        ({"segment": "absent"}, "absent"),
        ({"outcome": "absent"}, "absent"),
        ({"level": 95}, "level must"),
    ],
)
def test_bad_arguments_fail_the_report(plain, report, arguments, message):
    with pytest.raises(InputError, match=message):
        report(plain, **arguments)


def test_names_and_values_stay_text_across_arms_outcomes_and_segments(con, report):
    frame = campaign(1500)
    frame["<i>$a$"] = frame.region.map(dict(zip(["east", "north", "west"], HOSTILE, strict=True)))
    frame["arm"] = np.where(frame.z == 0, "none", np.where(frame.id % 2, "<b>$\\x$", "メール"))
    frame["$\\y$ <u>"] = -frame.y
    fitted = fit(con, frame, treatment="arm", control="none", outcome=["y", "$\\y$ <u>"], covariates=["x", "<i>$a$"])
    page = report(fitted, segment="<i>$a$")
    assert not {"script", "i", "u"} & (set(page.tags) | set(Page(fitted._repr_html_()).tags))
    for text in [*HOSTILE, "<b>$\\x$ against none", "$\\y$ <u>"]:
        assert text in page.texts["svg"] and text in page.texts["td"]
    assert "would raise y (" in page.texts["main"] and "would lower $\\y$ <u> (" in page.texts["main"]
    expected = [row["estimate"] for row in fitted.rows("ate", segment="<i>$a$")]
    assert [value(row["Weighted difference"]) for row in page.table("cells")] == pytest.approx(expected, abs=0.005)
    fitted.plot("weights").savefig(io.BytesIO(), format="svg")  # as a formula, $\x$ would not parse


def test_a_thousand_groups_stay_small_and_show_their_failures(con, report):
    frame = campaign(20_000).assign(g=lambda f: f.id % 1000)
    frame.loc[frame.g >= 997, "z"] = 0
    fitted = fit(con, frame, by="g", covariates=["x"])
    page, rows = report(fitted), fitted.rows("att")
    for status, n in Counter(row["status"] for row in rows).items():
        assert f"{n} {status.replace('_', ' ')}" in page.texts["main"]
    assert value(page.table("effects")[0]["Weighted difference"]) == pytest.approx(
        one(fitted, across_groups=True)["estimate"], abs=0.005
    )
    assert "Shows 40 of 1,000 results" in page.texts["cells"]
    assert f"Shows 200 of {sum(row['estimate'] is not None for row in rows)} estimates" in page.texts["cells"]
    assert "too few rows" in {row["Status"] for row in page.table("cells")}
    assert len(page.html) < 200_000


def test_the_love_plot_keeps_the_worst_of_200_covariates(con):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(2000, 200))).add_prefix("noise_")
    frame = pd.concat([noise, campaign()], axis=1).assign(coin=0.5)
    frame["coin"] += frame.id % 2 / 100
    figure = fit(con, frame, score="coin", covariates=[*noise, "x"]).plot("love")
    (axes,) = figure.axes
    assert axes.get_yticklabels()[0].get_text() == "x"
    assert 0 in line(axes, "After, unequal in mean or spread").get_ydata()
    assert "Shows 30 of 201 terms" in words(figure)


def test_score_plots_zoom_in_on_a_rare_treatment_and_match_the_rows(con):
    frame = campaign(40_000)
    frame["z"] = (np.random.default_rng(1).random(len(frame)) < np.exp(-6 + 0.8 * frame.x)).astype(int)
    fitted = fit(con, frame, covariates=["x"])
    scores = con.execute("SELECT z, ipw_score FROM t").df()
    controls = scores.ipw_score[scores.z == 0]
    odds = controls / (1 - controls)

    figure = fitted.plot("overlap")
    before, after = (axes.findobj(StepPatch)[1].get_data() for axes in figure.axes)
    edges = before.edges
    assert edges[-2] < scores.ipw_score.max() < 0.2 and len(edges) > 10
    counts, weights = np.histogram(controls, edges)[0], np.histogram(controls, edges, weights=odds)[0]
    assert -before.values == pytest.approx(counts / len(controls))
    assert -after.values == pytest.approx(weights / odds.sum() * (counts >= 3))
    beyond = (scores.ipw_score >= edges[-1]).sum()
    assert (f"beyond the axis: {beyond}." in words(figure)) == (beyond > 0)

    drawn = line(fitted.plot("weights").axes[0], "Control").get_ydata()
    assert drawn == pytest.approx(weights[counts >= 3] / counts[counts >= 3] / odds.mean())

    points, histogram = fitted.plot("calibration").axes
    binned = scores.groupby(pd.cut(scores.ipw_score, edges, right=False), observed=True)[["ipw_score", "z"]]
    assert binned.size().min() < 3
    binned = binned.mean()[binned.size() >= 3]
    assert np.asarray(points.collections[0].get_offsets()) == pytest.approx(binned.to_numpy())
    assert histogram.findobj(StepPatch)[0].get_data().values == pytest.approx(np.histogram(scores.ipw_score, edges)[0])


def test_no_overlap_gives_no_number(con, report):
    frame = campaign(600)
    frame.loc[frame.region == "west", "z"] = 1
    page = report(fit(con, frame), scale="ratio")
    assert "These data cannot tell" in page.texts["main"] and "region = west are treated" in page.texts["main"]
    assert "Weighted ratio" not in page.table("effects")[0]
    assert "no estimate" in page.texts["sensitivity"]


def test_a_trimmed_rate_names_its_population_and_counts_its_rows(con, report):
    frame = campaign(800).assign(orders=lambda f: 1 + f.id % 3)
    frame.loc[:9, "y"] = None
    fitted = fit(con, frame, trim=(0.25, 0.75))
    page = report(fitted, per="orders", missing_outcome="drop", estimand="atu", level=0.9)
    for text in ("y per orders", "90% interval", "within scores from 0.25 to 0.75"):
        assert text in page.texts["main"]
    trimmed, missing = con.execute(
        "SELECT count_if(ipw_score IS NULL), count_if(ipw_score IS NOT NULL AND y IS NULL) FROM t"
    ).fetchone()
    (rows,) = page.table("rows")
    counted = [value(rows[name]) for name in ("Trimmed", "No outcome or weight", "Rows left out")]
    assert counted == [trimmed, missing, trimmed + missing]
    assert "no bounds for a rate" in page.texts["sensitivity"]  # and not the bounds of another effect


@pytest.mark.parametrize(
    ("design", "estimand"),
    [({"method": "entropy", "estimand": "ATU"}, "ATU"), ({"method": GaussianNB(), "outcome_model": "linear"}, "ATT")],
)
def test_other_methods_report_their_own_default(con, report, design, estimand):
    fitted = fit(con, campaign(600), **design)
    page = report(fitted)
    assert f"({estimand})" in page.texts["main"] and "Not available" not in page.texts["main"]
    shown = value(page.table("effects")[0]["Weighted difference"])
    assert shown == pytest.approx(one(fitted, estimand.lower())["estimate"], abs=0.005)


def test_without_an_outcome_the_design_is_still_audited(con, report):
    frame = campaign(900)
    frame.loc[frame.region == "west", "z"] = 0
    fitted = fit(con, frame, outcome=None, by="region", covariates=COVARIATES[:2])
    page = report(fitted)
    assert "names no outcome" in page.texts["main"] and "names no outcome" in fitted._repr_html_()
    assert page.tags["svg"] == 4
    assert {row["region"]: row["Status"] for row in page.table("cells")}["west"] == "too few rows"
    with pytest.raises(InputError, match="Pass outcome"):
        fitted.plot("forest")


def test_the_forest_and_the_bounds_are_the_macros(plain):
    rows = [one(plain, scale="ratio"), *plain.rows("att", scale="ratio", segment="flag")]
    axes = plain.plot("forest", scale="ratio", segment="flag").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["Overall", "0", "1"]
    dots = {y: x for drawn in axes.lines if drawn.get_label().startswith("Weighted") for x, y in drawn.get_xydata()}
    assert [dots[k] for k in range(3)] == pytest.approx([row["estimate"] for row in rows])
    assert axes.get_xscale() == "log"
    lower = plain.plot("sensitivity").axes[0].lines[1]
    assert lower.get_ydata() == pytest.approx([row["bound_low"] for row in plain.rows("sensitivity")])


@pytest.mark.parametrize(("name", "outcome"), [("metric", "y"), ("n_treated", None)])
def test_a_group_column_may_be_named_like_another_macros(con, name, outcome):
    fitted = fit(con, campaign(600).rename(columns={"region": name}), by=name, covariates=["x"], outcome=outcome)
    assert [row[0] for row in Page(fitted._repr_html_()).rows[None][-3:]] == ["east", "north", "west"]


def test_plots_leave_matplotlib_as_it_was(plain):
    before = matplotlib.rcParams.copy()
    figure = plain.plot("love")
    assert figure.canvas.manager is None  # unknown to pyplot
    assert "region = west" in Page(figure._repr_svg_()).texts["svg"]
    assert dict.__eq__(matplotlib.rcParams, before)
    with pytest.raises(InputError, match="Did you mean 'love'"):
        plain.plot("lvoe")


def test_the_notebook_display_needs_no_matplotlib():
    code = "import sys, duckipw.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("number", "margin", "text"),
    [
        (0.0256348, 0.011, "0.026"),
        (-1234567.8, 2000, "−1,234,568"),
        (-0.0004, 0.5, "0.00"),
        (1e9 + 0.1234, 0.05, "1,000,000,000.123"),
        (3.21e-12, 1e-12, "3.21e-12"),
        (0.0, 0.0, "0"),
        (float("inf"), 1, "∞"),
        (None, None, "–"),
    ],
)
def test_numbers_are_as_precise_as_their_margins(number, margin, text):
    assert wording.number(number, margin) == text


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_no_label_is_cut_off(con, tmp_path):
    frame = campaign(600).rename(columns={"x": "とても長い名前の共変量" * 6, "flag": "W" * 90})
    fitted = fit(con, frame, covariates=list(frame.columns[2:5]))
    html = fitted.report(tmp_path / "r.html", segment="region").read_text("utf-8")
    probe = """<script>
        const out = (a, b) => a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
        const texts = [...document.querySelectorAll("svg text")];
        const cut = texts.filter(t => out(t.getBoundingClientRect(), t.ownerSVGElement.getBoundingClientRect()));
        const root = document.documentElement;
        document.title = [texts.length > 50, root.scrollWidth <= root.clientWidth, ...cut.map(t => t.textContent)];
    </script>"""  # noqa: E501
    probed = tmp_path / "probed.html"
    probed.write_text(re.sub(r"<meta http-equiv.*", "", html) + probe, "utf-8")  # the page itself forbids scripts
    shown = chromium(probed, "--window-size=500,800", "--dump-dom")
    assert re.search("<title>(.*)</title>", shown)[1] == "true,true"
