"""Put a fit into Spark's catalog, or take it out.

Spark has no transactions, so a fit is built under other names, and renamed into place once it is whole.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from duckipw.engines.base import Progress
from duckipw.engines.spark import answers, functions, warehouse
from duckipw.engines.spark.engine import ROW_COLUMN, DriverProgress, SparkEngine, create_dispatcher
from duckipw.engines.spark.failures import translated
from duckipw.engines.spark.results import SparkFit, find
from duckipw.engines.spark.translation import quoted
from duckipw.engines.spark.warehouse import Place, StoredFit
from duckipw.errors import InputError
from duckipw.fitting import stages
from duckipw.methods import BALANCING
from duckipw.spec.model import Model
from duckipw.spec.records import record_of
from duckipw.spec.request import Request, stored_request

METHODS = ("logit", *BALANCING)
UNSUPPORTED = ("frequency", "in_trial", "score", "trim", "clip", "cap", "outcome_model", "where")
ONE_FIT = "name is not available on Spark, where a table has one fit. Pass another into for a second."


def fit(spark: SparkSession, table: str, request: Request, progress: Progress) -> SparkFit:
    _check_supported(spark, request)
    progress = DriverProgress(progress)
    with translated(), ExitStack() as undo:
        place = warehouse.locate(spark, request.into or table)
        stored = warehouse.fits_beside(spark, place)
        fits = warehouse.current(spark, stored)
        _check_destination(spark, place, request)
        rows = _source(spark, table)

        engine = SparkEngine(spark, rows, lambda scored: warehouse.create(scored, staged, engine.token))
        staged = place.beside(f"ipw_staged_{engine.token}")
        undo.callback(_quietly, warehouse.remove, spark, staged)
        model = stages.prepare(engine, request, place.plain, progress)
        if model.roles.read:
            raise InputError("On Spark only a covariate can be an expression. Compute the others in a view.")
        record = _record(model, place, rows.columns)
        for name in {name.lower() for name in rows.columns} & set(record["columns"]):
            raise InputError(f"{table!r} has a column {name!r}, and the fit needs that name. Rename it, in a view.")
        progress("Fitting", 0, 0)
        model, _ = stages.complete(engine, model, None, progress)
        record |= record_of(model)
        create_dispatcher(engine.con, model)

        progress("Estimating effects", 0, 0)
        record["registered"] = fits[place].record["registered"] if place in fits else []
        calls = [*answers.usual_calls(model), *((macro, arguments) for macro, arguments in record["registered"])]
        new, parts = answers.answered(engine.steps, StoredFit(place, record), calls, is_new=True)
        if not new.record["fingerprint"].startswith(f"{model.arms.rows}:"):
            raise InputError(f"{table!r} changed during the fit. Fit a snapshot of it, or wait until it is at rest.")
        undo.callback(_quietly, warehouse.remove, spark, new.model)
        warehouse.append(spark, new, [*warehouse.model_parts(engine.con, engine.token), *parts])

        retired = place.beside(f"ipw_retired_{engine.token}")
        undo.callback(_quietly, functions.install, spark, place, list(fits.values()))
        for old, moved in [(place, retired)] * warehouse.exists(spark, place) + [(staged, place)]:
            warehouse.rename(spark, old, moved)
            undo.callback(_quietly, warehouse.rename, spark, moved, old)
        functions.install(spark, place, list((fits | {place: new}).values()))
        undo.pop_all()
        for leftover in (retired, *(fit.model for fit in stored if fit.table == place)):
            warehouse.remove(spark, leftover)
        return SparkFit(spark, new, engine.con)


def refit(spark: SparkSession, table: str | None) -> list[SparkFit]:
    """Repeat the table's fit, or all of the current schema's, on the rows that their tables have now."""
    with translated():
        place = warehouse.locate(spark, table or "any")
        fits = (
            [find(spark, place)[0]] if table else warehouse.current(spark, warehouse.fits_beside(spark, place)).values()
        )
    if not fits:
        raise InputError("This schema has no fits. Make one with duckipw.fit.")
    requests = {old.table.sql: replace(stored_request(old.record["request"]), into=old.table.sql) for old in fits}
    return [fit(spark, name, request, lambda *_: None) for name, request in requests.items()]


def load(spark: SparkSession, table: str, name: str | None) -> SparkFit:
    if name:
        raise InputError(ONE_FIT)
    with translated():
        stored, fits = find(spark, warehouse.locate(spark, table))
    # A reader may lack the right to create functions, and the object does not need them.
    _quietly(functions.install, spark, stored.table, fits)
    return SparkFit(spark, stored)


def drop(spark: SparkSession, table: str, name: str | None) -> None:
    if name:
        raise InputError(ONE_FIT)
    with translated():
        place = warehouse.locate(spark, table)
        stored = warehouse.fits_beside(spark, place)
        dropped = [fit for fit in stored if fit.table == place]
        if not dropped:
            raise InputError(f"There is no fit on {table!r}. ipw_fits() lists the fits.")
        others = warehouse.current(spark, [fit for fit in stored if fit.table != place])
        functions.install(spark, place, list(others.values()))
        for fit in dropped:
            # A table that someone rebuilt, or added a column to, holds what is not ours to remove.
            if warehouse.token_of(spark, place) == fit.token and not _added_columns(spark, fit):
                warehouse.remove(spark, place)
            warehouse.remove(spark, fit.model)


def _check_supported(spark: SparkSession, request: Request) -> None:
    if type(spark).__module__.startswith("pyspark.sql.connect") or not isinstance(spark, SparkSession):
        raise InputError(f"database must be a classic SparkSession, not Spark Connect's; got {type(spark).__name__}.")
    if request.name:
        raise InputError(ONE_FIT)
    if not (isinstance(request.method, str) and request.method in METHODS):
        method = request.described()["method"]
        raise InputError(f"method={method!r} is not available on Spark. Use one of {', '.join(METHODS)}.")
    if request.design != "point":
        raise InputError(f"design={request.design!r} is not available on Spark. Fit in DuckDB.")
    refused = [name for name in UNSUPPORTED if getattr(request, name) is not None]
    refused += ["write_scores=False"] * (request.write_scores is False)
    for name in refused + ["baseline"] * bool(request.baseline) + ["missing_outcome='weight'"] * request.censored:
        raise InputError(f"{name} is not available on Spark. Leave it out, or fit in DuckDB.")


def _check_destination(spark: SparkSession, place: Place, request: Request) -> None:
    ours = warehouse.token_of(spark, place) is not None
    if not (request.into or ours):
        raise InputError("Spark cannot add scores to a table in place. Pass into, the name of a new table for them.")
    if not ours and warehouse.exists(spark, place):
        raise InputError(f"into={request.into!r} is a table that duckipw did not create. Drop it, or name another.")
    if not spark.catalog.databaseExists(quoted(*place.schema)):
        raise InputError(f"into={request.into!r} is in a schema that does not exist. Create it first.")
    functions.check_names(spark, place)


def _source(spark: SparkSession, table: str) -> DataFrame:
    """The rows to fit, without the columns of any fit that wrote them."""
    rows = spark.sql(f"SELECT * FROM {quoted(*warehouse.name_parts(table))}")
    place = warehouse.locate(spark, table)
    if any(name.startswith("ipw_") for name in rows.columns) and (token := warehouse.token_of(spark, place)):
        for fit in warehouse.fits_beside(spark, place):
            rows = rows.drop(*fit.record["columns"]) if fit.token == token else rows
    return rows


def _added_columns(spark: SparkSession, fit: StoredFit) -> set[str]:
    return set(spark.table(fit.table.sql).columns) - set(fit.record["copied"] + fit.record["columns"])


def _record(model: Model, place: Place, copied: Sequence[str]) -> dict[str, Any]:
    request, roles = model.request, model.roles
    return {
        "format": warehouse.FORMAT_VERSION,
        "revision": 0,
        "token": model.token,
        "table": place.name,
        "fitted_at": datetime.now(UTC).isoformat(),
        "method": request.method,
        "estimand": model.default_estimand,
        "treatment": roles.treatment.name,
        "n_rows": model.arms.rows,
        "by": [column.name for column in roles.by],
        "inputs": [column.name for column in roles.inputs],
        "copied": list(copied),
        "columns": [model.written(stem) for stem in model.owned_stems] + [ROW_COLUMN] * (not roles.unit),
        "defaults": {
            "outcome": [column.name for column in roles.outcomes],
            "estimand": model.default_estimand,
            "missing_outcome": request.missing_outcome,
            "se": "sandwich",
            "estimator": "ipw",
        },
        "answers": {},
        "watched": [],
        "fingerprint": "",
    }


def _quietly(step: Callable[..., None], *arguments: Any) -> None:
    """For tidying up, whose failure must not hide the one that matters."""
    with suppress(Exception):
        step(*arguments)
