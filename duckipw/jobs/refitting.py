"""`refit`: make stored fits again from their stored requests, which also brings them to the current format."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import duckdb

from duckipw import api, inventory
from duckipw.engines.base import Progress
from duckipw.engines.duckdb import copies, finding, store
from duckipw.engines.duckdb.catalog import TableName, find_table
from duckipw.engines.duckdb.connections import connected, transaction, translated
from duckipw.engines.duckdb.registry import StoredFit
from duckipw.engines.duckdb.results import DuckFit
from duckipw.errors import InputError, IpwError
from duckipw.jobs import freshness
from duckipw.results import Fit
from duckipw.spec.request import Request, stored_request

Connection = duckdb.DuckDBPyConnection


def refit(database: Any, table: str | None = None, *, progress: Progress | None = None) -> list[Fit]:
    """Repeat stored fits with the arguments that made them. A fit that fails is named, after the others are made.

    Args:
        database: a DuckDB connection, the path of a database file, or a SparkSession.
        table: refit this table's fits; default: all.
        progress: as in `fit`.
    """
    table = None if table is None else api.table_name(table)
    if spark := api.spark_engine(database):
        return spark.refit(database, table)
    with connected(database) as con:
        work = _Refitting(con, progress or (lambda *_: None))
        for fits in _by_table(finding.chosen_fits(con, table)):
            work.refit_table(fits)
        if work.failures:
            others = f" Refitted: {', '.join(_label(con, fit) for fit in work.done)}." if work.done else ""
            raise type(work.failures[0])(" ".join(map(str, work.failures)) + others)
        return [DuckFit(database, fit) for fit in work.done]


def _by_table(fits: Sequence[StoredFit]) -> list[list[StoredFit]]:
    """In an order where a copy follows its source, and a fit follows those whose columns it reads."""
    tables: dict[str, list[StoredFit]] = {}
    for fit in sorted(fits, key=lambda fit: "ipw_" in str(fit.record["request"]).lower()):
        tables.setdefault(fit.table.sql, []).append(fit)
    origins = {fit.table.sql: copies.origin_of(fit) for fit in fits if fit.record["request"]["into"]}

    def depth(table: str | None) -> int:
        seen = set()
        while table in origins and table not in seen:
            seen.add(table)
            table = origins[table]
        return len(seen)

    return [tables[table] for table in sorted(tables, key=depth)]


class _Refitting:
    def __init__(self, con: Connection, progress: Progress) -> None:
        self.con, self.progress = con, progress
        self.done: list[StoredFit] = []
        self.failures: list[IpwError] = []

    def refit_table(self, fits: list[StoredFit]) -> None:
        found = find_table(self.con, fits[0].table.sql)
        fits = [replace(fit, table=found or fit.table) for fit in fits]
        maker = next((fit for fit in fits if fit.record["request"]["into"] and not fit.record.get("view")), None)
        if maker:
            others = [fit for fit in fits if fit is not maker]
            with self._attempt(maker):
                fits = others  # if the copy cannot be made again, these are still fitted on it
                if source := self._source_to_copy(maker, others, found):
                    self.done += self._rebuilt(maker, others, source)
                    return
                fits = [maker, *others]
        for fit in fits:
            with self._attempt(fit):
                self.done.append(self._in_place(fit, found))

    def _source_to_copy(self, maker: StoredFit, others: list[StoredFit], found: TableName | None) -> str | None:
        """None if the copy is to be fitted as it stands."""
        con, source = self.con, copies.origin_of(maker)
        if not (source and copies.can_see_origin(con, maker)):
            if found:
                warnings.warn(f"Could not see {source}, so {found.name!r} is refitted as it stands.", stacklevel=4)
            return None
        if not found:
            return source
        if not (copy := copies.find_copy(con, found, maker, others)):
            reason = "the table was made anew by someone else"
        elif not copy.is_behind(source):
            return None
        elif source.startswith('"temp".') and not copy.is_within(source):
            reason = f"{source} is temporary, and may be other data under the same name"
        elif any(map(_has_estimator_object, others)):
            reason = "another fit on it was made with an estimator object, and would lose its scores"
        elif loss := copy.reason_not_to_replace(source):
            reason = loss
        else:
            return source
        warnings.warn(
            f"{found.name!r} is refitted as it stands and not copied again, because {reason}. To follow the source, "
            "remove the table with DROP TABLE and refit.",
            stacklevel=4,
        )
        return None

    def _rebuilt(self, maker: StoredFit, others: list[StoredFit], source: str) -> list[StoredFit]:
        """One transaction, since the other fits' columns go with the old copy."""
        for fit in filter(_has_estimator_object, [maker, *others]):
            raise _needs_object(f"{source} has changed, and {_label(self.con, fit)}")
        with transaction(self.con):
            store.remove_fits(self.con, maker.table, others)
            made = [self._fit(maker, source)]
            for fit in others:
                try:
                    with translated():
                        made.append(self._fit(fit))
                except IpwError as error:
                    raise type(error)(f"The new rows do not suit {_label(self.con, fit)}: {error}") from error
            return made

    def _in_place(self, fit: StoredFit, found: TableName | None) -> StoredFit:
        if not found:
            raise InputError("Its table was dropped or renamed. Make it again, or remove the fit with duckipw.drop.")
        if _has_estimator_object(fit) and freshness.with_rows(DuckFit(self.con, fit)):
            raise _needs_object("The table has changed, and the fit")
        return self._fit(fit)

    def _fit(self, fit: StoredFit, source: str | None = None) -> StoredFit:
        return store.write_fit(self.con, fit.table, _request(fit), self.progress, source)

    @contextmanager
    def _attempt(self, fit: StoredFit) -> Iterator[None]:
        label = _label(self.con, fit)
        try:
            with translated():
                yield
        except IpwError as error:
            self.failures.append(type(error)(f"{label} was not refitted: {error}"))


def _request(fit: StoredFit) -> Request:
    return stored_request(fit.record["request"])


def _has_estimator_object(fit: StoredFit) -> bool:
    return _request(fit).keeps_predictions


def _needs_object(subject: str) -> InputError:
    return InputError(
        f"{subject} was made with an estimator object, which is not stored. Call duckipw.fit with that object."
    )


def _label(con: Connection, fit: StoredFit) -> str:
    return inventory.label(DuckFit(con, fit).table, fit.name)
