"""The one test of whether a fit may be trusted, for `run`, `check`, `publish` and `refit`."""

import warnings
from dataclasses import dataclass
from typing import Any

from duckipw import api, credentials, inventory
from duckipw.engines.duckdb import copies, sources, views
from duckipw.engines.duckdb.catalog import find_table
from duckipw.engines.duckdb.connections import translated
from duckipw.engines.duckdb.results import DuckFit
from duckipw.errors import InputError, IpwError, StaleError
from duckipw.results import Fit


@dataclass(frozen=True)
class Problem:
    reason: str  # in a few words, for a log
    error: StaleError | InputError  # the latter if the macros cannot run


def problem(fit: Fit, source: str | None = None) -> Problem | None:
    """`source` is what a copy is meant to follow; by default the stored one, with a warning if it cannot be seen."""
    return (
        _with_table(fit) or _with_view(fit, source) or _with_format(fit) or with_rows(fit) or _with_source(fit, source)
    )


def _with_table(fit: Fit) -> Problem | None:
    if isinstance(fit, DuckFit) and not find_table(fit.connection(), fit.stored.table.sql):
        message = f"The table {fit.table} was dropped or renamed. Make it again, or remove its fit with duckipw.drop."
        return Problem("the table is gone", InputError(message))
    return None


def _with_view(fit: Fit, source: str | None) -> Problem | None:
    if not (isinstance(fit, DuckFit) and fit.stored.record.get("view")):
        return None
    con, shown = fit.connection(), fit.stored.record["view"]
    if source and fit.request["into"] and not views.follows(con, fit.stored, source):
        return Problem("the source changed", StaleError(f"The fit on {fit.table} is of {shown}. Refit."))
    try:
        with translated():
            con.execute(f"FROM {fit.stored.table.sql} LIMIT 0").fetchall()
    except IpwError as error:
        message = f"Could not see {shown}, the source of {fit.table}. Attach or restore it. {error}"
        return Problem("the source cannot be seen", InputError(message))
    return None


def _with_format(fit: Fit) -> Problem | None:
    if getattr(inventory.stored(fit), "is_outdated", False):
        message = (
            f"The fit on {fit.table} was made by an earlier duckipw, whose statuses are not reliable. "
            "Run duckipw refit."
        )
        return Problem("an earlier duckipw made it", StaleError(message))
    return None


def with_rows(fit: Fit) -> Problem | None:
    """What the fit's own macros say. They look at a modelled outcome only when they use its model."""
    suspect = "the data"
    try:
        fit.rows("diagnostics")
        suspect = "a modelled outcome"
        if fit.request["outcome_model"] is not None:
            fit.rows("means", estimator="aipw", se="fixed", missing_outcome=fit.request["missing_outcome"] or "drop")
    except (StaleError, InputError) as error:
        return Problem(f"{suspect} changed", error)
    return None


def _with_source(fit: Fit, source: str | None) -> Problem | None:
    """The macros see only the table that `into` made, and not where its rows came from."""
    stored = inventory.stored(fit)
    if not fit.request["into"] or stored.record.get("view"):
        return None
    if not (source or stored.record["copied"]):  # the user has made the table anew
        return None
    copy = _copy(fit)
    followed = source or copy.origin or ""
    shown = credentials.safe_source(followed)
    with credentials.concealed(followed), translated():
        if not (sources.can_see(copy.con, source, stored.table) if source else copy.can_see_origin()):
            unseen = f"Could not see {shown}, the source of {fit.table}"
            if source:
                return Problem("the source cannot be seen", InputError(f"{unseen}."))
            warnings.warn(f"{unseen}, so whether it has changed is not known.", stacklevel=2)
        elif (source and not copy.is_origin(source)) or copy.is_behind(followed):
            message = f"The fit on {fit.table} is stale: it is a copy of {shown}, which now differs. Refit."
            return Problem("the source changed", StaleError(message))
    return None


def _copy(fit: Any) -> Any:
    if isinstance(fit, DuckFit):
        return copies.DuckCopy(fit.connection(), fit.stored.table, fit.stored, ())
    return api.spark_engine(fit.spark).SparkCopy(fit.spark, fit.stored)
