"""The object that `fit` and `load` return for a SparkSession."""

from collections.abc import Mapping
from typing import Any

import duckdb
from pyspark.sql import DataFrame, SparkSession

from duckipw.engines.spark import answers, functions, warehouse
from duckipw.engines.spark.engine import create_dispatcher, steps_of
from duckipw.engines.spark.failures import translated
from duckipw.engines.spark.steps import Steps, driver_database
from duckipw.engines.spark.translation import constant, quoted
from duckipw.engines.spark.warehouse import StoredFit
from duckipw.errors import InputError, StaleError
from duckipw.results import Fit
from duckipw.spec.calls import MACROS, TWINS, entries
from duckipw.spec.records import model_of


class SparkFit(Fit):
    """Each method reads the table when it is called, and returns a DataFrame."""

    def __init__(self, spark: SparkSession, stored: StoredFit, con: duckdb.DuckDBPyConnection | None = None) -> None:
        super().__init__(stored.table.plain, None, stored.record["request"], stored.record["arms"])
        self.spark, self.stored, self._con = spark, stored, con

    def register(self, macro: str | None = None, **arguments: Any) -> None:
        """Run this call, and store its rows for the function of Spark SQL. A refit runs it again.

        With or without a call, it brings the calls registered earlier up to date with the table's outcomes.
        """
        if macro in functions.WHOLE_ROWS:
            raise InputError(f"ipw_{macro} has the table's own columns, so Spark SQL cannot offer it. Use Python.")
        calls = [(str(macro), self._checked(str(macro), arguments))] if macro or arguments else []
        with translated():
            steps = self._steps()
            fits = warehouse.current(self.spark, warehouse.fits_beside(self.spark, self.stored.table))
            self.stored, parts = answers.answered(steps, fits[self.stored.table], calls, is_new=False)
            self.stored.record["registered"] = [*self.stored.record["registered"], *calls]
            warehouse.append(self.spark, self.stored, parts)
            fits[self.stored.table] = self.stored
            functions.install(self.spark, self.stored.table, list(fits.values()))

    def is_binary(self, outcome: str) -> bool:
        with translated():
            rows = self.spark.table(self.stored.table.sql)
            return rows.where(~rows[quoted(outcome)].try_cast("double").isin(0, 1)).isEmpty()

    def _checked(self, macro: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if macro in MACROS and macro not in (*functions.SERVED, "weights"):
            raise InputError(f"ipw_{macro} is not available on Spark. Fit a sample of the rows in DuckDB.")
        if arguments.get("covariates") is not None:
            raise InputError("covariates is not available on Spark. Refit with those columns, or leave it out.")
        if arguments.get("baseline") is not None:
            raise InputError("baseline is not available on Spark. Fit in DuckDB.")
        given = super()._checked(macro, arguments)
        for name in given.keys() & {*TWINS.values(), "segment_bins", "segment_cuts", "cap_outcome", "control"}:
            raise InputError(f"{name} is not available on Spark. Store what it would compute as a column, or refit.")
        if len(entries(given, "segment")) > 1:
            raise InputError("Several segment columns are not available on Spark. Store them as one column.")
        return given

    def _steps(self) -> Steps:
        """Over the table as it is now, and its latest fit."""
        table = self.stored.table
        if warehouse.token_of(self.spark, table) != self.stored.token:
            self.stored, self._con = find(self.spark, table)[0], None
            self.request, self.arms = self.stored.record["request"], self.stored.record["arms"]
        if self.stored.is_outdated:
            raise StaleError(
                f"The fit on {self.table} was made by an earlier duckipw, and only its functions in Spark SQL still "
                "answer. Run duckipw.refit(spark) to refit."
            )
        rows = self.spark.table(table.sql)
        present = {name.lower() for name in rows.columns}
        for name in self.stored.record["inputs"] + self.stored.record["columns"]:
            if name.lower() not in present:
                raise StaleError(
                    f"The fit on {self.table} is stale: the column {name!r} is gone. Run duckipw.fit again to refit."
                )
        if self._con is None:
            con = driver_database()
            warehouse.restore_model(self.spark, con, self.stored)
            create_dispatcher(con, model_of(self.stored.record))
            self._con = con
        return Steps(self.spark, self._con, rows)

    def _relation(self, macro: str, arguments: Mapping[str, Any]) -> DataFrame:
        with translated():
            steps = self._steps()
            return steps.frame(steps_of(steps.con, macro, arguments))

    def _rows(self, macro: str, arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
        with translated():
            steps = self._steps()
            return list(steps.table(steps_of(steps.con, macro, arguments)).to_pylist())

    def _sql(self, macro: str, arguments: Mapping[str, Any]) -> str:
        with translated():
            steps = self._steps()
            return steps.statement(steps_of(steps.con, macro, arguments), self.stored.table.sql)

    def _call(self, macro: str, table: str, arguments: Mapping[str, Any]) -> str:
        def written(value: Any) -> str:
            listed = isinstance(value, list | tuple)
            return (
                constant(",".join(map(str, value)) if listed else value)
                if listed or isinstance(value, str)
                else str(value)
            )

        named = "".join(f", {name} => {written(value)}" for name, value in arguments.items())
        return f"{self.stored.table.beside(f'ipw_{macro}').plain}({constant(table)}{named})"


def find(spark: SparkSession, table: warehouse.Place) -> tuple[StoredFit, list[StoredFit]]:
    """The table's fit, and all that its schema serves."""
    fits = warehouse.current(spark, warehouse.fits_beside(spark, table))
    if table not in fits:
        raise InputError(f"There is no fit on {table.plain!r}. Make one with duckipw.fit, passing that name as into.")
    return fits[table], list(fits.values())
