"""Run a query step by step: on Spark what reads the rows, and in a DuckDB on the driver what reads only their sums.

Spark plans a step anew wherever it is named, and takes longer to plan a small one than DuckDB does to run it.
"""

import secrets
from collections.abc import Iterable

import duckdb
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from sqlglot import exp

from duckipw.compile.templates import Step
from duckipw.engines.duckdb.arrow import save_table
from duckipw.engines.duckdb.catalog import SCHEMA, TableName
from duckipw.engines.spark.outline import joined, read_by, tables_of
from duckipw.engines.spark.translation import to_spark
from duckipw.quoting import identifier

Fetched = dict[str, pa.Table]  # by step

ROWS = TableName("memory", "main", "_ipw_table")  # what queries call the Spark table


def driver_database() -> duckdb.DuckDBPyConnection:
    """It runs expressions that were stored in the warehouse, so it may touch no file."""
    con = duckdb.connect(config={"enable_external_access": False, "lock_configuration": True})
    con.execute(f"CREATE SCHEMA {SCHEMA}")
    return con


class Steps:
    def __init__(self, spark: SparkSession, con: duckdb.DuckDBPyConnection, rows: DataFrame) -> None:
        self.spark, self.con, self.rows = spark, con, rows

    @property
    def _columns(self) -> set[str]:
        return {name.lower() for name in self.rows.columns}

    def table(self, query: list[Step], known: Fetched | None = None) -> pa.Table:
        """The whole result of a small query. Steps in `known` are not run, and those fetched are added to it."""
        result = self._reduced(query, {} if known is None else known)
        return result if isinstance(result, pa.Table) else result.toArrow()

    def frame(self, query: list[Step]) -> DataFrame:
        """A result of any size. If its last step reads the rows, that waits until it is used."""
        result = self._reduced(query, {})
        return self.spark.createDataFrame(result) if isinstance(result, pa.Table) else result

    def statement(self, query: list[Step], table: str) -> str:
        """The query as one statement of Spark's, over `table` and temporary views of the side tables."""
        steps, final = read_by(query[:-1], query[-1]), query[-1]
        sides = {name: side for name, side in _inputs(steps, final).items() if name != ROWS.name}
        for name, side in sides.items():
            self._shipped(side).createOrReplaceTempView(f"ipw_{name}")
        return to_spark(
            joined(steps, final), {ROWS.name: table} | {name: f"ipw_{name}" for name in sides}, self._columns
        )

    def _reduced(self, query: list[Step], known: Fetched) -> pa.Table | DataFrame:
        """Turn the small steps into tables on the driver. The others wait, to run inside those that read them."""
        final = query[-1]
        steps = read_by((step for step in query[:-1] if step.name not in known), final)
        waiting: dict[str, Step] = {}

        def reads_rows(step: Step) -> bool:
            return not tables_of(step).keys().isdisjoint({ROWS.name, *waiting})

        self.con.begin()
        try:
            for name, table in known.items():
                save_table(self.con, identifier(name), table)
            for step in steps:
                if not reads_rows(step):
                    self.con.execute(f"CREATE TABLE {identifier(step.name)} AS {step.sql}")
                elif step.kind == "sums":
                    known[step.name] = self._on_spark(waiting.values(), step).toArrow()
                    save_table(self.con, identifier(step.name), known[step.name])
                else:
                    waiting[step.name] = step
            if reads_rows(final):
                return self._on_spark(waiting.values(), final)
            return self.con.sql(final.sql).to_arrow_table()
        finally:
            self.con.rollback()

    def _on_spark(self, waiting: Iterable[Step], final: Step) -> DataFrame:
        steps = read_by(waiting, final)
        inputs = _inputs(steps, final)
        views = {name: f"_ipw_{secrets.token_hex(6)}" for name in inputs}
        try:
            for name, table in inputs.items():
                (self.rows if name == ROWS.name else self._shipped(table)).createTempView(views[name])
            return self.spark.sql(to_spark(joined(steps, final), views, self._columns))
        finally:
            for view in views.values():
                self.spark.catalog.dropTempView(view)

    def _shipped(self, table: exp.Table) -> DataFrame:
        name = identifier(*(part.name for part in table.parts))
        return self.spark.createDataFrame(self.con.sql(f"FROM {name}").to_arrow_table())


def _inputs(steps: list[Step], final: Step) -> dict[str, exp.Table]:
    """What the steps read, besides one another."""
    own = {step.name for step in steps}
    return {name: table for step in (*steps, final) for name, table in tables_of(step).items() if name not in own}
