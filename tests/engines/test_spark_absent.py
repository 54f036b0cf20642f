"""Spark is an extra: nothing else may need it."""

import subprocess
import sys

PROGRAM = """
import sys, duckdb, duckipw, duckipw.cli, duckipw.publishing
con = duckdb.connect()
con.execute("CREATE TABLE t AS SELECT i % 2 AS z, sin(i) AS x, cos(i) AS y FROM range(200) AS r (i)")
assert duckipw.fit(con, "t", treatment="z", covariates="x", outcome="y").rows("att")
duckipw.load(con, "t")
duckipw.drop(con, "t")
print([name for name in sys.modules if name.startswith(("pyspark", "py4j", "duckipw.engines.spark"))])
"""


def test_duckdb_users_never_import_pyspark():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).strip() == "[]"
