"""Rules and gain curves in the report, in a publication and in a job."""

import duckdb
import pytest
from pytest import approx
from support import campaign, fit, load

import duckipw
from duckipw.cli import main

ASKED = {"rule_sql": ["x > 0", "region <> '<b>'"], "rank_sql": "x", "bins": 4, "cost": 0.5}


def section(page, name):
    return page.split(f'<section id="{name}">')[1].split("</section>")[0]


@pytest.mark.slow
def test_the_report_has_each_comparison_and_the_curve(tmp_path):
    fitted = fit(duckdb.connect(), campaign())
    page = fitted.report(tmp_path / "r.html", **ASKED).read_text()
    rules, row = section(page, "policy"), fitted.rows("policy", rule_sql="x > 0", cost=0.5)[0]
    assert all(f"{row[name]:.3f}".replace("-", "−") in rules for name in ("estimate", "vs_everybody", "vs_today"))
    assert ">ATE<" in rules and "<b>" not in rules
    brief = fitted.report(tmp_path / "brief.html", one_page=True, unit="$", **ASKED).read_text()
    assert f"would gain ${row['vs_today']:.3f} for each row" in brief and "peaks at the top 100%" in brief
    assert "<svg" in section(page, "uplift") and "75" in section(page, "uplift")


@pytest.mark.slow
def test_a_job_reports_them_and_the_command_publishes_them(tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as con:
        load(con, campaign())
    (tmp_path / "job.toml").write_text(
        'database = "d.duckdb"\n[[fit]]\ntable = "t"\ntreatment = "z"\ncovariates = ["x", "flag"]\noutcome = "y"\n'
        '[[report]]\noutput = "r.html"\nrank_sql = "x"\nbins = 3\n'
    )
    assert main(["run", str(tmp_path / "job.toml")]) == 0
    assert "<svg" in section((tmp_path / "r.html").read_text(), "uplift")
    asked = ["--rule-sql", "x > 0, region IN ('east', 'west')", "--rank-sql", "x"]
    assert main(["publish", str(tmp_path / "d.duckdb"), "--to", str(tmp_path / "p.duckdb"), *asked]) == 0
    with duckdb.connect(tmp_path / "p.duckdb") as con:
        assert [len(con.table(f"latest_{name}").fetchall()) for name in ("policy", "uplift")] == [6, 10]


def test_published_rules_that_differ_by_one_row_tell_nothing_of_it(tmp_path):
    con = duckdb.connect()
    fitted = fit(con, campaign(600))
    duckipw.publish(con, tmp_path / "p.duckdb", rule_sql=["id < 300", "id < 301"])
    with duckdb.connect(tmp_path / "p.duckdb") as published:
        found = published.sql("SELECT estimate FROM policy WHERE against LIKE 'today%' ORDER BY rule").fetchall()
    assert found == [(None,), (approx(fitted.rows("policy", rule_sql="id < 301")[0]["vs_today"]),)]
