"""What a fit leaves in Spark's catalog: the table of scores, and beside it a table that holds its model.

The model's table is only ever appended to. Its layout and its record are the stored format.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import duckdb
import pyarrow as pa
import sqlglot
from pyspark.sql import DataFrame, SparkSession
from sqlglot import exp

from duckipw.engines.duckdb.arrow import save_table
from duckipw.engines.duckdb.catalog import side_table
from duckipw.engines.spark.translation import quoted
from duckipw.errors import InputError, StorageError

FORMAT_VERSION = 3
TOKEN_PROPERTY = "duckipw.model"  # on the table of scores. Spark would redact a property called token.
MODEL_PREFIX = "ipw_model_"
LAYOUT = pa.schema({"part": pa.string(), "place": pa.int64(), "text": pa.string(), "arrow": pa.binary()})
CHUNK_ROWS = 500_000
SIDE_TABLES = (
    *("groups", "terms", "failures", "coefficients", "covariance", "comparisons", "verdicts"),
    *("prognoses", "causes", "ramps", "gaps"),
)

Part = tuple[str, int, str | None, bytes | None]


@dataclass(frozen=True)
class Place:
    schema: tuple[str, ...]  # with its catalog
    name: str

    @property
    def sql(self) -> str:
        return quoted(*self.schema, self.name)

    @property
    def plain(self) -> str:
        """As a user would write it."""
        parts = [*self.schema, self.name]
        parts = parts[1:] if parts[0] == "spark_catalog" else parts
        parts = parts[1:] if parts[0] == "default" else parts
        return ".".join(part if part.isidentifier() else quoted(part) for part in parts)

    def beside(self, name: str) -> Place:
        return replace(self, name=name)


@dataclass(frozen=True)
class StoredFit:
    table: Place
    record: dict[str, Any]

    @property
    def token(self) -> str:
        return str(self.record["token"])

    @property
    def is_outdated(self) -> bool:
        return bool(self.record["format"] < FORMAT_VERSION)

    @property
    def model(self) -> Place:
        return self.table.beside(MODEL_PREFIX + self.token)


def name_parts(name: str) -> list[str]:
    try:
        parts = exp.to_table(name, dialect="spark").parts
    except sqlglot.errors.SqlglotError:
        parts = []
    if not parts or not all(isinstance(part, exp.Identifier) for part in parts):
        raise InputError(f"{name!r} is not a table name. Write it as Spark SQL would, with `backticks` if need be.")
    return [part.name for part in parts]


def locate(spark: SparkSession, name: str) -> Place:
    *schema, table = (part.lower() for part in name_parts(name))
    current = [spark.catalog.currentCatalog(), spark.catalog.currentDatabase()]
    return Place((*current[: max(2 - len(schema), 0)], *schema), table)


def exists(spark: SparkSession, place: Place) -> bool:
    return spark.catalog.tableExists(place.sql)


def token_of(spark: SparkSession, table: Place) -> str | None:
    """None for a table that is not ours, or not there."""
    properties = spark.sql(f"SHOW TBLPROPERTIES {table.sql}").collect() if exists(spark, table) else []
    return next((value for key, value in properties if key == TOKEN_PROPERTY), None)


def fits_beside(spark: SparkSession, table: Place) -> list[StoredFit]:
    """Every model in the table's schema, oldest first, whether or not a table still belongs to it."""
    if not spark.catalog.databaseExists(quoted(*table.schema)):
        return []
    listed = spark.sql(f"SHOW TABLES IN {quoted(*table.schema)} LIKE '{MODEL_PREFIX}*'").collect()
    frames = [spark.table(table.beside(row.tableName).sql) for row in listed if not row.isTemporary]
    frames = [frame.where("part = 'record'") for frame in frames if frame.columns == LAYOUT.names]
    rows = reduce(DataFrame.union, frames).collect() if frames else []
    records = [json.loads(row.text) for row in sorted(rows, key=lambda row: row.place)]
    if (newest := max((record["format"] for record in records), default=0)) > FORMAT_VERSION:
        raise StorageError(
            f"This schema holds fits of stored format {newest}, from a newer duckipw; this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade duckipw."
        )
    latest = {record["token"]: record for record in records}.values()
    return [StoredFit(table.beside(r["table"]), r) for r in sorted(latest, key=lambda record: record["fitted_at"])]


def current(spark: SparkSession, fits: Iterable[StoredFit]) -> dict[Place, StoredFit]:
    """The fit of each table that is there. One that was rebuilt keeps its last, for the guard to judge."""
    return {
        fit.table: fit for fit in fits if exists(spark, fit.table) and token_of(spark, fit.table) in (fit.token, None)
    }


def create(rows: DataFrame, place: Place, token: str) -> DataFrame:
    spark = rows.sparkSession
    provider = spark.conf.get("spark.sql.sources.default") or "parquet"
    rows.writeTo(place.sql).using(provider).tableProperty(TOKEN_PROPERTY, token).create()
    return spark.table(place.sql)


def comment_on(spark: SparkSession, table: Place) -> str | None:
    return spark.catalog.getTable(table.sql).description


def release(spark: SparkSession, table: Place) -> None:
    """Make a table of scores the user's own."""
    spark.sql(f"ALTER TABLE {table.sql} UNSET TBLPROPERTIES ('{TOKEN_PROPERTY}')")


def remove(spark: SparkSession, place: Place) -> None:
    spark.sql(f"DROP TABLE IF EXISTS {place.sql}")


def rename(spark: SparkSession, old: Place, new: Place) -> None:
    spark.sql(f"ALTER TABLE {old.sql} RENAME TO {quoted(*new.schema[1:], new.name)}")


def append(spark: SparkSession, fit: StoredFit, parts: Iterable[Part]) -> None:
    """Add these parts and the fit's record, as one file."""
    rows = [*parts, ("record", fit.record["revision"], json.dumps(fit.record, default=str), None)]
    frame = spark.createDataFrame(pa.table(list(zip(*rows, strict=True)), schema=LAYOUT)).coalesce(1)
    if fit.record["revision"] == 1:
        create(frame, fit.model, fit.token)
    else:
        frame.write.insertInto(fit.model.sql)


def model_parts(con: duckdb.DuckDBPyConnection, token: str) -> Iterator[Part]:
    """The side tables that the fit's queries read."""
    present = con.execute("SELECT schema_name || '.' || table_name FROM duckdb_tables()").fetchall()
    for name in SIDE_TABLES:
        if (side_table(token, name),) in present:
            table = con.sql(f"FROM {side_table(token, name)}").to_arrow_table()
            for start in range(0, max(len(table), 1), CHUNK_ROWS):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, table.schema) as writer:
                    writer.write_table(table.slice(start, CHUNK_ROWS))
                yield name, start, None, sink.getvalue().to_pybytes()


def restore_model(spark: SparkSession, con: duckdb.DuckDBPyConnection, fit: StoredFit) -> None:
    """Put `model_parts` back into a database on the driver."""
    rows = spark.table(fit.model.sql).where("arrow IS NOT NULL").collect()
    rows.sort(key=lambda row: row.place)
    for name in {row.part for row in rows}:
        chunks = [pa.ipc.open_stream(row.arrow).read_all() for row in rows if row.part == name]
        save_table(con, side_table(fit.token, name), pa.concat_tables(chunks))
