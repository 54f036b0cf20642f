"""Run the templates of sql/cohort/."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import duckdb

from duckipw.cohorts import binding, storing
from duckipw.cohorts.faults import FAULTS
from duckipw.cohorts.recipe import Recipe
from duckipw.cohorts.result import Cohort
from duckipw.compile.templates import Step, as_query, needed, render
from duckipw.credentials import redacted
from duckipw.engines.duckdb import copies
from duckipw.engines.duckdb.catalog import TableName
from duckipw.engines.duckdb.connections import check_writable, records, transaction
from duckipw.errors import InputError


def build(con: duckdb.DuckDBPyConnection, database: Any, recipe: Recipe) -> Cohort:
    with transaction(con), ExitStack() as scratch:
        table, earlier = TableName("", "", ""), None
        if recipe.into:
            table = copies.destination(con, recipe.into)
            check_writable(con, table.catalog)
            earlier = storing.earlier_rows(con, table)
        facts = binding.facts(con, recipe, table)
        files = {name: render(f"cohort/{name}", facts) for name in ("sources", "faults", "members", "counts", "cohort")}
        done: list[Step] = []

        def query(steps: list[Step]) -> str:
            return as_query(needed([*done, *steps]))

        def keep(steps: list[Step]) -> None:
            """What the checks, the counts and the cohort all read is computed once."""
            for step in steps:
                if step.kind == "sums":
                    stored = scratch.enter_context(_temporary(con, query([step, Step("", f"FROM {step.name}")])))
                    step = replace(step, sql=stored, kind="rows")
                done.append(step)

        keep(files["sources"])
        for fault, value in records(con, query(files["faults"]))[0].items():
            if value:
                raise InputError(FAULTS[fault].format(value))
        keep(files["members"])
        sql = redacted(as_query([*files["sources"], *files["members"], *files["cohort"]]))
        cohort = Cohort(database, recipe, sql, records(con, query(files["counts"])))
        if not recipe.into:
            return cohort
        if not cohort.rows:
            raise InputError(" ".join(["The cohort would have no rows.", *cohort.notes]))
        rows = scratch.enter_context(_temporary(con, query(files["cohort"])))
        keys = list(filter(None, [recipe.unit, recipe.campaign]))
        return replace(cohort, written=storing.store(con, table, rows, earlier, keys))


@contextmanager
def _temporary(con: duckdb.DuckDBPyConnection, query: str) -> Iterator[str]:
    name = f"ipw_cohort_{secrets.token_hex(8)}"
    con.execute(f"CREATE TEMPORARY TABLE {name} AS {query}")
    try:
        yield f"FROM temp.main.{name}"
    finally:
        with suppress(duckdb.Error):  # the transaction is aborted
            con.execute(f"DROP TABLE temp.main.{name}")
