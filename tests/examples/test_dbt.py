"""The example project, under a real dbt."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest
from outside import independent_att, tool
from pytest import approx

from duckipw import demo
from duckipw.engines.duckdb.connections import create_database

pytestmark = pytest.mark.dbt
FORMULA = "z ~ age + tenure_months + np.log1p(prior_spend) + member + region"


def build(dbt, project):
    """Each model's and test's status."""
    quiet = os.environ | {"DO_NOT_TRACK": "1"}
    done = subprocess.run([dbt, "build", "--profiles-dir", "."], cwd=project, env=quiet, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    results = json.loads((project / "target" / "run_results.json").read_text())["results"]
    return {result["unique_id"].split(".")[2]: result["status"] for result in results}


def test_builds_follow_the_data_and_stop_when_the_arms_cannot_be_compared(tmp_path):
    dbt = tool("DUCKIPW_DBT", "dbt in an environment with examples/dbt/requirements.txt and duckipw")
    leftovers = shutil.ignore_patterns("target", "logs", "*.duckdb", ".venv*")
    project = shutil.copytree(Path(__file__).parents[2] / "examples" / "dbt", tmp_path / "dbt", ignore=leftovers)

    def execute(sql):
        with duckdb.connect(project / "warehouse.duckdb") as con:
            return con.execute(sql).df()

    def built_att():
        assert set(build(dbt, project).values()) == {"success", "pass"}
        expected = independent_att(execute("SELECT *, emailed::INTEGER AS z FROM campaign_table"), FORMULA, "revenue")
        for source in ("campaign_effects", "ipw_att('campaign')"):
            found = execute(f"FROM {source} WHERE estimand = 'ATT' AND outcome = 'revenue'")
            assert list(found.estimate) == approx([expected], rel=1e-8)
        return expected

    with create_database(project / "warehouse.duckdb") as con:
        demo.create_campaign(con, rows=10_000)
    first = built_att()
    execute("""DELETE FROM campaign_table WHERE customer_id % 5 = 0;
        UPDATE campaign_table SET revenue = revenue + 3 * emailed::INTEGER, age = age + customer_id % 3""")
    assert built_att() > first + 1

    execute("UPDATE campaign_table SET emailed = true WHERE region = 'north'")
    statuses = build(dbt, project)
    assert (statuses["arms_are_balanced"], statuses["arms_overlap"]) == ("fail", "fail")
    assert statuses["campaign_effects"] == "skipped"
