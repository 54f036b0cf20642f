"""A database in memory for trial fits, so that the user's own is only ever read."""

from types import SimpleNamespace

import duckdb


def copy_rows(source: duckdb.DuckDBPyRelation, scratch: duckdb.DuckDBPyConnection, table: str) -> None:
    rows = source.to_arrow_reader().read_all()
    # Told that this is a pyarrow table, DuckDB would import pandas to scan it.
    scratch.register("_ipw_copied", SimpleNamespace(__arrow_c_stream__=rows.__arrow_c_stream__))
    scratch.execute(f"CREATE OR REPLACE TABLE {table} AS FROM _ipw_copied")
    scratch.unregister("_ipw_copied")
