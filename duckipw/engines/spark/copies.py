"""The table of scores is a copy of its source's rows. These are Spark's answers to the questions of `Copy`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, MapType, StringType, StructType, VariantType

from duckipw.engines.copying import Copy
from duckipw.engines.spark import warehouse
from duckipw.engines.spark.translation import quoted
from duckipw.engines.spark.warehouse import StoredFit
from duckipw.errors import listing


def source_rows(spark: SparkSession, table: str) -> DataFrame:
    """The rows to fit, without the columns of any fit that wrote them."""
    rows = spark.sql(f"SELECT * FROM {quoted(*warehouse.name_parts(table))}")
    place = warehouse.locate(spark, table)
    if any(name.startswith("ipw_") for name in rows.columns) and (token := warehouse.token_of(spark, place)):
        for fit in warehouse.fits_beside(spark, place):
            rows = rows.drop(*fit.record["columns"]) if fit.token == token else rows
    return rows


def located(spark: SparkSession, table: str) -> str:
    """A name that means the same from any schema."""
    return quoted(*warehouse.name_parts(table)) if _is_temporary(spark, table) else warehouse.locate(spark, table).sql


def _is_temporary(spark: SparkSession, table: str) -> bool:
    return spark.catalog.getTable(quoted(*warehouse.name_parts(table))).isTemporary


def record(spark: SparkSession, source: str, scored: DataFrame, columns: list[str]) -> dict[str, Any]:
    """What a fit's record must hold about a new copy."""
    return {"source": located(spark, source), "columns": columns, "digest": digest(scored, columns)}


def digest(rows: DataFrame, columns: Sequence[str] | None = None) -> str:
    names = rows.columns if columns is None else [name for name in columns if name in rows.columns]
    count, total = rows.agg(F.count("*"), _summed(rows, names)).collect()[0]
    return f"{count}:{total}"


def _summed(rows: DataFrame, names: Sequence[str]) -> Column:
    return F.sum(_row_hash(rows, names).cast("decimal(20, 0)"))


def _row_hash(rows: DataFrame, names: Sequence[str]) -> Column:
    """xxhash64 alone skips NULLs, follows collations and takes no map."""
    parts = [F.lit(str([(name, rows.schema[name].dataType.simpleString()) for name in names]))]
    for name in names:
        value = rows[quoted(name)]
        as_text = isinstance(rows.schema[name].dataType, StringType | ArrayType | MapType | StructType | VariantType)
        parts += [value.isNull(), value.cast("string").cast("binary") if as_text else value]
    return F.xxhash64(*parts)


class SparkCopy(Copy):
    def __init__(self, spark: SparkSession, fit: StoredFit) -> None:
        self.spark, self.fit, self.name = spark, fit, fit.table.plain
        # Formats 1 and 2 know neither the source nor a digest.
        self.record = fit.record.get("copy") or {"source": None, "columns": fit.record["copied"], "digest": None}
        self.origin, self.copied_digest = self.record["source"], self.record["digest"]

    @cached_property
    def rows(self) -> DataFrame:
        rows = self.spark.table(self.fit.table.sql)
        return rows.select(*(quoted(name) for name in self.record["columns"] if name in rows.columns))

    def additions(self) -> list[str]:
        ours = self.record["columns"] + self.fit.record["columns"]
        added = [name for name in self.spark.table(self.fit.table.sql).columns if name not in ours]
        commented = bool(warehouse.comment_on(self.spark, self.fit.table))
        return ([f"the columns {listing(added)}"] if added else []) + ["its comment"] * commented

    def can_see_origin(self) -> bool:
        """A temporary view ends with its session, and a view of the copy itself with the copy."""
        if self.origin is None:
            return False
        try:
            files = self._rows_of(self.origin).inputFiles()
            return not _is_temporary(self.spark, self.origin) and set(files).isdisjoint(self.rows.inputFiles())
        except AnalysisException:
            return False

    def is_origin(self, source: str) -> bool:
        return bool(located(self.spark, source) == self.origin)

    def digest_of(self, source: str | None, columns: Sequence[str] | None = None) -> str:
        return digest(self._rows_of(source), columns)

    def column_digests(self, source: str) -> dict[str, Any]:
        rows = self._rows_of(source)
        sums = rows.agg(*(_summed(rows, [name]) for name in rows.columns)).collect()[0]
        return dict(zip(rows.columns, sums, strict=True))

    def is_within(self, source: str) -> bool:
        names, theirs = self.rows.columns, self._rows_of(source)
        if not set(names) <= set(theirs.columns):
            return False
        return (
            self.rows.select(_row_hash(self.rows, names)).exceptAll(theirs.select(_row_hash(theirs, names))).isEmpty()
        )

    def is_vouched_for(self, source: str) -> bool:
        return self.copied_digest is None and self.is_within(source)

    def _rows_of(self, source: str | None) -> DataFrame:
        return self.rows if source is None else source_rows(self.spark, source)
