"""A fit's access to a Spark table. The model's side tables stay on the driver until the fit is complete."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DataType

from duckipw.compile import dispatcher
from duckipw.compile.facts import facts_of
from duckipw.compile.templates import Step
from duckipw.engines.base import Columns, Progress, Result
from duckipw.engines.duckdb.arrow import save_table
from duckipw.engines.duckdb.catalog import side_table
from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.engines.spark.steps import ROWS, Steps, driver_database
from duckipw.engines.spark.translation import PLACE, SparkDialect
from duckipw.quoting import identifier
from duckipw.spec.calls import dispatched
from duckipw.spec.dialect import Dialect
from duckipw.spec.model import Model

ROW_COLUMN = "ipw_row"  # the bootstrap's unit, where there is no key or cluster
TASKS_PER_CORE = 4


class SparkEngine:
    distributed = True

    def __init__(self, spark: SparkSession, rows: DataFrame, store: Callable[[DataFrame], DataFrame]) -> None:
        """`store` writes the rows with their scores to a table, and returns it."""
        self.spark, self.store, self.con = spark, store, driver_database()
        self.driver = DuckEngine(self.con, ROWS)
        self.table, self.token = self.driver.table, self.driver.token
        self.dialect: Dialect = SparkDialect()
        # Spark cannot skip blocks, so samples may as well take single rows.
        scattered = F.shiftrightunsigned(F.xxhash64(F.monotonically_increasing_id()), 24)
        self.steps = Steps(spark, self.con, rows.withColumn(PLACE, scattered))
        mirror(self.con, rows)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        if ROWS.name not in sql:
            return self.driver.rows(sql)
        return list(zip(*(column.to_pylist() for column in self.steps.table([Step("", sql)]).columns), strict=True))

    def columns(self, sql: str) -> dict[str, str]:
        return self.driver.columns(sql)

    def map_batches(
        self, sql: str, work: Callable[[Iterator[pa.RecordBatch]], Iterator[Result]], by_group: bool = False
    ) -> list[Result]:
        rows = self.steps.frame([Step("", sql)])
        # Spark turns one array into Arrow in little over half the time of as many columns.
        terms = [name for name in rows.columns if name.startswith("x_")]
        rows = rows.select(F.array(*(F.col(name).cast("double") for name in terms)), *rows.columns[len(terms) :])
        if by_group:
            rows = rows.repartition(self._tasks(), "group_id").sortWithinPartitions("group_id")
        else:
            rows = rows.coalesce(self._tasks())  # each task sends back one set of sums
        packed = rows.mapInArrow(partial(_packed, work), "result binary").collect()
        return [result for (part,) in packed for result in pickle.loads(part)]

    def _tasks(self) -> int:
        return TASKS_PER_CORE * self.spark.sparkContext.defaultParallelism

    def side(self, name: str, token: str | None = None) -> str:
        return self.driver.side(name, token)

    def save_query(self, name: str, sql: str) -> None:
        self.save_steps(name, [Step("", sql)])

    def save_steps(self, name: str, steps: list[Step]) -> None:
        save_table(self.con, self.side(name), self.steps.table(steps))

    def save_columns(self, name: str, columns: Columns) -> None:
        self.driver.save_columns(name, columns)

    def write(self, values: Mapping[str, str], joined: str | None = None, on: str | None = None) -> None:
        """Only a projection, until `settle`."""
        listed = {name: identifier(name) for name in self.steps.rows.columns}
        for name, value in values.items():
            chosen = f"CASE WHEN _ipw_group IS NULL THEN {listed.get(name, 'NULL')} ELSE {value} END"
            listed[name] = f"CAST({chosen if joined else value} AS DOUBLE) AS {identifier(name)}"
        source = self.table + (f" LEFT JOIN {joined} ON {on}" if joined else "")
        self.steps.rows = self.steps.frame([Step("", f"SELECT {', '.join(listed.values())} FROM {source}")])

    def settle(self, model: Model) -> Model:
        rows = self.steps.rows.drop(PLACE)
        if not model.roles.unit:
            rows = rows.withColumn(ROW_COLUMN, F.monotonically_increasing_id())
        self.steps = Steps(self.spark, self.con, self.store(rows))
        return replace(model, row_id=identifier(ROW_COLUMN))


def create_dispatcher(con: duckdb.DuckDBPyConnection, model: Model) -> None:
    facts = facts_of(model, ROWS.sql, partial(side_table, model.token), SparkDialect())
    con.execute(f"CREATE MACRO steps({dispatcher.parameters(model)}) AS {dispatcher.steps_expression(model, facts)}")


def steps_of(con: duckdb.DuckDBPyConnection, macro: str, arguments: Mapping[str, Any]) -> list[Step]:
    """The query behind a call, from the dispatcher in `con`."""
    return [Step(*step) for step in con.execute(f"SELECT steps({dispatched(macro, arguments)})").fetchall()[0][0]]


def mirror(con: duckdb.DuckDBPyConnection, rows: DataFrame) -> None:
    """An empty copy of the table, in which DuckDB finds names and types as it would in its own."""
    save_table(
        con, ROWS.sql, pa.schema([(field.name, _arrow_type(field.dataType)) for field in rows.schema]).empty_table()
    )


def _arrow_type(kind: DataType) -> pa.DataType:
    try:
        return to_arrow_type(kind, timezone="UTC")
    except PySparkException:  # it is copied as it is, and cannot be fitted
        return pa.binary()


def _packed(
    work: Callable[[Iterator[pa.RecordBatch]], Iterator[Result]], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch(
        {"result": pa.array([pickle.dumps(list(work(map(_unpacked, filter(len, batches)))))], pa.binary())}
    )


def _unpacked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The first column's lists, as columns again."""
    terms = batch[0].flatten().to_numpy().reshape(len(batch), -1).T
    names = [*(f"x_{j}" for j in range(len(terms))), *batch.schema.names[1:]]
    return pa.record_batch([*terms, *batch.columns[1:]], names)


class DriverProgress:
    """A progress callback that stays behind when the work that holds it goes to an executor."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(stage, done, total)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return DriverProgress, ()
