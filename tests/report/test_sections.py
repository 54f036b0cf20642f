import dataclasses

import duckdb
import pytest

import duckipw
from duckipw import sections
from duckipw.sections.section import Curve, Section

MEANS = Section(
    "means",
    "Each arm",
    "The weighted means.",
    applies=lambda request, arguments: True,
    keys={"arm": "VARCHAR"},
    figures={"mean": "Mean", "ci_low": "Interval", "ci_high": ""},
    curve=Curve("arm", "mean", joined=False),
    behind=lambda row: row["n"] if row["is_treated"] else 2,
)


@pytest.mark.parametrize("leads", [False, True])
def test_a_declared_section_is_shown_without_the_figures_of_few_rows(monkeypatch, tmp_path, leads):
    section = dataclasses.replace(MEANS, answer=lambda rows: f"{len(rows)} arms.") if leads else MEANS
    from duckipw.report import curves, plots

    monkeypatch.setitem(sections.SECTIONS, "means", section)
    monkeypatch.setitem(plots.PLOTS, "means", lambda findings: curves.draw(section, section.curve, findings))
    con = duckdb.connect()
    con.execute("CREATE TABLE t AS SELECT i % 2 AS d, i % 7 AS x, 555 + d * 222 AS y FROM range(280) AS r(i)")
    page = duckipw.fit(con, "t", treatment="d", covariates="x", outcome="y").report(tmp_path / "r.html").read_text()
    shown = page.split('<section id="means">')[1].split("</section>")[0]
    assert "<svg" in shown and ">777" in shown and ">555" not in shown
    assert ("2 arms." in page) == leads == ('id="balance"' not in page)
