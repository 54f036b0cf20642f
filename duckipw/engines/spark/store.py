"""Put a fit into Spark's catalog, or take it out.

Spark has no transactions, so a fit is built under other names, and renamed into place once it is whole.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import SparkSession

from duckipw.engines.base import Progress
from duckipw.engines.spark import answers, copies, expressions, functions, warehouse
from duckipw.engines.spark.copies import SparkCopy
from duckipw.engines.spark.engine import ROW_COLUMN, DriverProgress, SparkEngine, create_dispatcher
from duckipw.engines.spark.failures import translated
from duckipw.engines.spark.results import SparkFit, find
from duckipw.engines.spark.translation import constant, quoted
from duckipw.engines.spark.warehouse import Place, StoredFit
from duckipw.errors import InputError
from duckipw.fitting import stages
from duckipw.frame.covariates import SHORTHAND, plain_entries, read_column
from duckipw.frame.formulas import refuse_formulas
from duckipw.methods import BALANCING
from duckipw.spec import columns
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
        rows = copies.source_rows(spark, table)
        is_own_source = copies.located(spark, table) == place.sql
        earlier = _earlier_copy(spark, place, fits)
        if earlier and not is_own_source:
            earlier.check_replaceable(table)
        before = earlier and earlier.digest

        engine = SparkEngine(spark, rows, lambda scored: warehouse.create(scored, staged, engine.token))
        staged = place.beside(f"ipw_staged_{engine.token}")
        undo.callback(_quietly, warehouse.remove, spark, staged)
        _check_covariates(engine, request)
        model = stages.prepare(engine, request, place.plain, progress)
        if model.roles.read:
            raise InputError("On Spark only a covariate can be an expression. Compute the others in a view.")
        record = _record(model, place, rows.columns)
        for name in {name.lower() for name in rows.columns} & set(record["columns"]):
            raise InputError(f"{table!r} has a column {name!r}, and the fit needs that name. Rename it, in a view.")
        progress("Fitting", 0, 0)
        model, _ = stages.complete(engine, model, None, progress)
        record |= record_of(model)
        if earlier and is_own_source:
            record["copy"] = earlier.record
            if comment := warehouse.comment_on(spark, place):
                spark.sql(f"ALTER TABLE {staged.sql} SET TBLPROPERTIES ('comment' = {constant(comment)})")
        else:
            record["copy"] = copies.record(spark, table, engine.steps.rows, rows.columns)
        create_dispatcher(engine.con, model)

        progress("Estimating effects", 0, 0)
        record["registered"] = fits[place].record["registered"] if place in fits else []
        calls = [*answers.usual_calls(model), *((macro, arguments) for macro, arguments in record["registered"])]
        new, parts = answers.answered(engine.steps, StoredFit(place, record), calls, is_new=True)
        if not new.record["fingerprint"].startswith(f"{model.arms.rows}:"):
            raise InputError(f"{table!r} changed during the fit. Fit a snapshot of it, or wait until it is at rest.")
        undo.callback(_quietly, warehouse.remove, spark, new.model)
        warehouse.append(spark, new, [*warehouse.model_parts(engine.con, engine.token), *parts])

        if earlier and SparkCopy(spark, earlier.fit).digest != before:
            raise InputError(f"{place.plain!r} changed during the fit, and was left as it is. Fit again.")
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
    """Repeat the table's fit, or all of the current schema's."""
    with translated():
        place = warehouse.locate(spark, table or "any")
        fits = (
            [find(spark, place)[0]] if table else warehouse.current(spark, warehouse.fits_beside(spark, place)).values()
        )
    if not fits:
        raise InputError("This schema has no fits. Make one with duckipw.fit.")
    return [_refit(spark, old) for old in fits]


def _refit(spark: SparkSession, old: StoredFit) -> SparkFit:
    """A copy follows its source if nothing is lost by that, and is otherwise fitted as it stands."""
    copy, table = SparkCopy(spark, old), old.table.sql
    request = stored_request(old.record["request"])
    request = replace(request, into=table if request.into and copy.origin else None)
    with translated():
        if request.into and copy.origin:
            reason = copy.reason_not_to_replace(copy.origin) if copy.can_see_origin() else "its source cannot be seen"
            if reason:
                warnings.warn(f"{copy.name!r} is refitted as it stands, because {reason}.", stacklevel=4)
            else:
                table = copy.origin
    return fit(spark, table, request, lambda *_: None)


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
            if warehouse.token_of(spark, place) == fit.token:  # or someone has rebuilt the table
                _remove_copy(spark, fit)
            warehouse.remove(spark, fit.model)


def _remove_copy(spark: SparkSession, fit: StoredFit) -> None:
    if reason := SparkCopy(spark, fit).reason_not_to_delete():
        warehouse.release(spark, fit.table)
        message = f"The table {fit.table.plain!r} was kept with its scores, because {reason}. DROP TABLE removes it."
        warnings.warn(message, stacklevel=4)
    else:
        warehouse.remove(spark, fit.table)


def _earlier_copy(spark: SparkSession, place: Place, fits: Mapping[Place, StoredFit]) -> SparkCopy | None:
    if place in fits:
        return SparkCopy(spark, fits[place])
    if warehouse.exists(spark, place):
        raise InputError(f"{place.plain!r} has no fit under this name, so its rows are yours. Name another into.")
    return None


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


def _check_covariates(engine: SparkEngine, request: Request) -> None:
    types = engine.columns(f"FROM {engine.table}")
    refuse_formulas(types, request.covariates, request.treatment)
    for entry in plain_entries(tuple(entry for entry in request.covariates if not columns.lookup(types, entry))):
        if not (columns.lookup(types, entry) or SHORTHAND.fullmatch(entry)):
            expressions.check(engine.con, engine.table, read_column(engine, types, entry).name)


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
