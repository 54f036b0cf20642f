"""A bootstrap that refits every model in full, for samples too small to trust one Newton step.

Each replicate is a group of one grouped fit in a scratch database, and its effect comes from the macros.
"""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import duckdb

from duckipw import limits
from duckipw.engines.duckdb import store
from duckipw.engines.duckdb.arrow import copy_rows
from duckipw.engines.duckdb.connections import translated
from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.errors import InputError
from duckipw.frame import settings
from duckipw.frame.bind import read_roles
from duckipw.frame.covariates import read_column
from duckipw.methods import METHODS, OUTCOME_MODELS
from duckipw.quoting import identifier, literal, where_clause
from duckipw.spec.calls import entries
from duckipw.spec.request import make_request

CHUNK_ROWS = 500_000
REPLICATE = "refit_replicate"
USE_THE_MACRO = "Use bootstrap, which is as good on a large sample."


def refit_bootstrap(
    fit: Any, outcome: Any = None, estimand: str | None = None, replicates: int = 1000, seed: int = 0, **arguments: Any
) -> duckdb.DuckDBPyRelation:
    """The rows of `ipw_bootstrap`, from resampling the clusters, or else the rows, and refitting.

    A replicate that cannot be estimated has a NULL estimate, and a warning counts them.
    """
    request = fit.request
    if request["score"] or request["method"] not in METHODS or request["outcome_model"] not in (None, *OUTCOME_MODELS):
        raise InputError("refit_bootstrap needs parametric models, not supplied or learned ones. Use bootstrap.")
    if request.get("frequency"):
        raise InputError(f"refit_bootstrap does not take a fit with frequency. {USE_THE_MACRO}")
    if request.get("design", "point") != "point":
        raise InputError(f"refit_bootstrap does not serve design={request['design']!r}. {USE_THE_MACRO}")
    if arguments.get("across_groups") and entries(arguments, "segment"):
        raise InputError("refit_bootstrap takes segment or across_groups, not both. Use bootstrap for the two.")
    if arguments.get("segment_bins"):
        raise InputError("refit_bootstrap needs the same bins in every replicate. Pass segment_cuts.")
    if not isinstance(replicates, Integral):
        raise InputError(f"replicates must be a whole number; got {replicates!r}.")
    calling = {"outcome": outcome, **arguments}
    scratch = duckdb.connect()
    with translated():
        # The macro checks the arguments and that the fit is fresh, and says which rows the answer has.
        asked = {"estimand": estimand, "replicates": replicates, "seed": seed, **calling}
        answer, engine = fit.query("bootstrap", **asked), DuckEngine(fit.connection(), fit.stored.table)
        engine.table = f"(FROM {engine.table}{where_clause(request.get('where'))})"
        rows = _check_size(engine, replicates)
        for name, value in settings.current(engine).items():  # which the fit's expressions may depend on
            scratch.execute(f"SET {name} = {literal(value)}")
        copy_rows(answer, scratch, "answer")
        _copy_units(fit, engine, scratch, calling)
        ((estimand,),) = scratch.execute("SELECT any_value(estimand) FROM answer").fetchall()
        scratch.execute("UPDATE answer SET estimate = NULL")
        size = _chunk_size(fit, rows)
        for first in range(1, replicates + 1, size):
            _resample(scratch, range(first, min(first + size, replicates + 1)), seed)
            _record(scratch, _refit(scratch, fit, str(estimand).lower(), calling))
        ((failed, total),) = scratch.execute("SELECT count(*) - count(estimate), count(*) FROM answer").fetchall()
        scratch.execute("DROP TABLE units; DROP TABLE resampled")
    if failed:
        warnings.warn(
            f"{failed:,} of {total:,} replicates could not be estimated, for too few rows or no overlap, and are "
            "NULL. The spread of the others is too narrow if they are many.",
            stacklevel=3,
        )
    return scratch.table("answer")


def _check_size(engine: DuckEngine, replicates: int) -> int:
    ((rows,),) = engine.rows(f"SELECT count(*) FROM {engine.table}")
    if rows > limits.MAX_REFITTED_ROWS or rows * replicates > limits.MAX_RESAMPLED_ROWS:
        raise InputError(
            f"{rows:,} rows x {replicates:,} replicates pass refit_bootstrap's limits of "
            f"{limits.MAX_REFITTED_ROWS:,} rows and {limits.MAX_RESAMPLED_ROWS:,} rows x replicates. {USE_THE_MACRO}"
        )
    return int(rows)


def _copy_units(fit: Any, engine: DuckEngine, scratch: duckdb.DuckDBPyConnection, calling: Mapping[str, Any]) -> None:
    """Copy the columns that the fit and the call read, with the units numbered from 0."""
    roles = read_roles(engine, make_request(**fit.request))[0]
    types = engine.columns(f"SELECT * FROM {engine.table}")
    outcomes = [name for (name,) in scratch.execute("SELECT DISTINCT outcome FROM answer").fetchall()]
    named = [*outcomes, *(entry for name in ("baseline", "per", "segment") for entry in entries(calling, name))]
    called = (name for entry in named for name in read_column(engine, types, entry, "column").reads)
    fitted = (column.name for column in roles.columns)
    listed = ", ".join(map(identifier, dict.fromkeys([*fitted, *called])))
    identity = ", ".join(f"{column.identity()} ASC NULLS LAST" for column in roles.unit)
    unit = f"dense_rank() OVER (ORDER BY {identity})" if identity else "row_number() OVER ()"
    copy_rows(engine.con.sql(f"SELECT {unit} - 1 AS _ipw_unit, {listed} FROM {engine.table}"), scratch, "units")


def _chunk_size(fit: Any, rows: int) -> int:
    """As many replicates as one grouped fit holds with ease."""
    terms = fit.rows("model")
    groups = len({tuple(row.values())[: len(fit.request["by"])] for row in terms}) or 1
    cells = 4 * len(terms) ** 2 // groups + 1
    return max(1, min(CHUNK_ROWS // rows, limits.MAX_SEGMENTS // groups, limits.MAX_STORED_CELLS // cells))


def _resample(scratch: duckdb.DuckDBPyConnection, replicates: range, seed: int) -> None:
    ((units,),) = scratch.execute("SELECT max(_ipw_unit) + 1 FROM units").fetchall()
    scratch.execute(
        f"""CREATE OR REPLACE TABLE resampled AS
        SELECT * EXCLUDE (_ipw_unit) FROM (
            SELECT replicate AS {REPLICATE},
                CAST(hash(hash(replicate, draw, {literal(seed)})) % {units} AS BIGINT) AS _ipw_unit
            FROM range({replicates.start}, {replicates.stop}) AS replicates (replicate), range({units}) AS draws (draw)
        ) JOIN units USING (_ipw_unit)
        ORDER BY {REPLICATE} ASC, _ipw_unit ASC"""
    )


def _refit(scratch: duckdb.DuckDBPyConnection, fit: Any, macro: str, calling: Mapping[str, Any]) -> str:
    """Fit the resampled rows, and give the query for their effects."""
    # Only the estimates are read, so the units no longer matter.
    fitting: dict[str, Any] = {**fit.request, "key": None, "cluster": None, "name": None, "into": None}
    fitting |= {"where": None, "write_scores": True}
    fitting["by"] = [REPLICATE, *fitting["by"]]
    refitted = type(fit)(scratch, store.fit_table(scratch, "resampled", make_request(**fitting), lambda *_: None))
    if not calling.get("across_groups"):
        return refitted.call(macro, se="fixed", **calling)
    # Pooling every group within a segment for each replicate pools that replicate's groups.
    pooled = refitted.call(macro, se="fixed", **{**calling, "segment": REPLICATE})
    return f"SELECT *, segment_{REPLICATE} AS {REPLICATE} FROM ({pooled})"


def _record(scratch: duckdb.DuckDBPyConnection, effects: str) -> None:
    cell = [identifier(name) for name in scratch.table("answer").columns if name not in ("replicate", "estimate")]
    same = " AND ".join(f"answer.{name} IS NOT DISTINCT FROM refitted.{name}" for name in cell)
    scratch.execute(
        f"""UPDATE answer SET estimate = refitted.estimate FROM ({effects}) AS refitted
        WHERE answer.replicate = refitted.{REPLICATE} AND {same}"""
    )
