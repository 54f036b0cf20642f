"""The macros from real SQL clients, which open the file read-only and know nothing of duckipw."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from outside import independent_att, lacking, tool
from pytest import approx
from support import CALLS, REFERENCE, campaign, fit, needs_reference, reference, sql_call

import duckipw
from duckipw.engines.duckdb.connections import create_database
from duckipw.spec.calls import MACROS

pytestmark = pytest.mark.clients

NODE = """
const { DuckDBInstance } = require("@duckdb/node-api");
(async () => {
  const [path, sql] = process.argv.slice(1);
  const instance = await DuckDBInstance.create(path, { access_mode: "READ_ONLY" });
  const reader = await (await instance.connect()).runAndReadAll(sql);
  console.log(JSON.stringify(reader.getRowObjectsJson()));
})();
"""


class Refused(Exception):
    """The client reported an error."""


def answer(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise Refused(done.stderr)
    return json.loads(done.stdout)


def native(version):
    binary = tool(f"DUCKIPW_CLI_{version.replace('.', '')}", f"the executable of the duckdb client {version}")
    assert subprocess.check_output([binary, "-version"], text=True).startswith(f"v{version}.")
    return lambda path, sql: answer([binary, "-init", os.devnull, "-readonly", "-json", path, sql])


def node():
    modules = tool("DUCKIPW_NODE_MODULES", "a node_modules folder that holds @duckdb/node-api")
    program = shutil.which("node") or lacking("node is not on the path")
    return lambda path, sql: answer([program, "-e", NODE, path, sql], env=os.environ | {"NODE_PATH": str(modules)})


def alchemy():
    if not find_spec("duckdb_engine"):
        lacking("install sqlalchemy and duckdb-engine")
    import sqlalchemy

    def query(path, sql, **bound):
        options = {"connect_args": {"read_only": True}, "poolclass": sqlalchemy.NullPool}
        try:
            with sqlalchemy.create_engine(f"duckdb:///{path}", **options).connect() as con:
                return [dict(row) for row in con.execute(sqlalchemy.text(sql), bound).mappings()]
        except sqlalchemy.exc.DBAPIError as error:
            raise Refused(str(error.orig)) from error

    return query


CLIENTS = {
    "duckdb-1.5": lambda: native("1.5"),
    "duckdb-2.0": lambda: native("2.0"),
    "node": node,
    "sqlalchemy": alchemy,
}


@pytest.fixture(params=CLIENTS)
def client(request):
    return CLIENTS[request.param]()


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("clients") / "shop.duckdb"
    with create_database(path) as con:
        fit(con, campaign())
        fit(con, campaign(300), "changed")
        con.execute("UPDATE changed SET x = x + 1 WHERE id = 7")
    return path


def test_the_effect_is_right(client, database):
    (row,) = client(database, "SELECT * FROM ipw_att('t', outcome := ['y'], level := 0.9)")
    assert row["estimate"] == approx(independent_att(campaign()), rel=1e-8)
    assert row["ci_high"] == approx(row["estimate"] + 1.6448536269514722 * row["std_error"])
    assert row["status"] == "ok"


def test_every_macro_answers(client, database):
    counts = " UNION ALL ".join(
        f"SELECT '{name}' AS macro, count(*) > 0 AS answered FROM {sql_call(name)}" for name in CALLS
    )
    found = client(database, f"{counts} UNION ALL SELECT 'fits', count(*) = 2 FROM ipw_fits()")
    assert {row["macro"] for row in found if row["answered"] in (True, "true")} == {*CALLS, "fits"}


def test_stale_scores_are_an_error(client, database):
    with pytest.raises(Refused, match="refit"):
        client(database, "SELECT count(*) FROM ipw_att('changed')")


def test_comments_explain_each_macro_and_argument(client, database):
    found = client(database, "SELECT function_name, comment FROM duckdb_functions() WHERE function_name LIKE 'ipw%'")
    comments = {row["function_name"]: row["comment"] for row in found}
    for name, macro in MACROS.items():
        assert all(f"{argument}: " in comments[f"ipw_{name}"] for argument in macro.arguments)


def test_a_published_file_opens(client, database, tmp_path):
    duckipw.publish(database, tmp_path / "out.duckdb", "t", estimand="ATT")
    (row,) = client(tmp_path / "out.duckdb", "SELECT estimate, reason FROM latest_changes")
    assert row == {"estimate": approx(independent_att(campaign()), rel=1e-8), "reason": "first run"}


def test_arguments_can_be_bound(database):
    (row,) = alchemy()(database, "SELECT * FROM ipw_att(:name, outcome := :outcome)", name="t", outcome="id")
    assert row["estimate"] == approx(independent_att(campaign(), outcome="id"), rel=1e-8)


@needs_reference
@pytest.mark.parametrize("version", ["1.5", "2.0"])
def test_the_tv_commercial_from_the_command_line_to_the_native_client(tmp_path, version):
    query, path, spec = native(version), tmp_path / "tv.duckdb", reference("iwanami_cm")["spec"]
    with create_database(path) as con:
        con.execute(f"CREATE TABLE campaign_table AS FROM '{REFERENCE / 'iwanami_cm.csv'}'")
    options = ["--treatment", "cm_dummy", "--outcome", "gamedummy", "--covariates", ",".join(spec["covariates"])]
    subprocess.run([sys.executable, "-m", "duckipw", "fit", path, "campaign_table", *options], check=True)
    (row,) = query(path, "SELECT * FROM ipw_att('campaign_table')")
    assert (round(row["estimate"], 6), round(row["std_error"], 6)) == (0.025635, 0.005597)
    assert row["status"] != "ok"
    assert "TVwatch_day" in row["message"]
