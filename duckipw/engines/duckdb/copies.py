"""`into`: a table of our own that holds the source's rows, for a source that cannot take a column."""

from collections.abc import Sequence
from typing import Any

import duckdb

from duckipw import credentials
from duckipw.engines.copying import Copy
from duckipw.engines.duckdb import digests, ownership, sources, views
from duckipw.engines.duckdb.catalog import COLUMN_MARK, COPY_MARK, TableName, candidate_places, find_table
from duckipw.engines.duckdb.connections import column_types, translated
from duckipw.engines.duckdb.registry import StoredFit
from duckipw.errors import InputError, StaleError, listing
from duckipw.quoting import identifier, literal

NO_COPY: dict[str, Any] = {"copied": [], "copy": None}


def destination(con: duckdb.DuckDBPyConnection, into: str) -> TableName:
    places = [place for place in candidate_places(con, into) if place.catalog != "temp"]
    found = find_table(con, into)
    if found and ((found.is_view and not views.is_ours(con, found)) or found.catalog == "temp"):
        raise InputError(f"into={into!r} names a view or a temporary table. Choose a new name.")
    if not found and not places:
        raise InputError(f"into={into!r} names a schema or database that does not exist. Create it first.")
    return found or places[0]


def check_replaceable(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit | None, source: str) -> None:
    if not (copy := find_copy(con, table, fit)):
        raise InputError(
            f"The table {table.name!r} exists, and this fit did not create it. Drop it, or choose another name "
            "for into."
        )
    copy.check_replaceable(source)


def create(con: duckdb.DuckDBPyConnection, table: TableName, source: str, rows: str) -> dict[str, Any]:
    """Copy the rows, and return what the fit's record must hold about the copy."""
    con.execute(f"CREATE OR REPLACE TABLE {table.sql} AS {rows}")
    con.execute(f"COMMENT ON TABLE {table.sql} IS {literal(COPY_MARK)}")
    columns = list(ownership.column_comments(con, table))
    return _record(table, columns, sources.located(con, source), digests.digest(con, f"FROM {table.sql}"))


def _record(table: TableName, columns: list[str], origin: str | None, digest: str | None) -> dict[str, Any]:
    """A source in the copy's own database is stored without that database's name, which may change."""
    source = origin and origin.removeprefix(f"{identifier(table.catalog)}.")
    return {"copied": columns, "copy": {"source": source, "beside": source != origin, "digest": digest}}


def origin_of(fit: StoredFit) -> str | None:
    if copy := fit.record.get("copy"):
        return f"{identifier(fit.table.catalog)}.{copy['source']}" if copy["beside"] else copy["source"]
    return credentials.safe_source(fit.record["source"]) if fit.record["request"]["into"] else None


def can_see_origin(con: duckdb.DuckDBPyConnection, fit: StoredFit) -> bool:
    origin = origin_of(fit)
    return origin is not None and not credentials.is_withheld(origin) and sources.can_see(con, origin, fit.table)


def find_copy(
    con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit | None, others: Sequence[StoredFit] = ()
) -> "DuckCopy | None":
    """The table, if it is this fit's copy. One that the user has made since has neither of our comments."""
    if fit is None or table.is_view or not fit.record["copied"]:
        return None
    is_marked = ownership.table_comment(con, table) == COPY_MARK or any(
        comment == COLUMN_MARK and name in fit.record["columns"]
        for name, comment in ownership.column_comments(con, table).items()
    )
    return DuckCopy(con, table, fit, others) if is_marked else None


def release(con: duckdb.DuckDBPyConnection, table: TableName) -> None:
    """Make a copy the user's own table."""
    if ownership.table_comment(con, table) == COPY_MARK:
        con.execute(f"COMMENT ON TABLE {table.sql} IS NULL")


class DuckCopy(Copy):
    """`others` are fits on the table whose columns go with it."""

    def __init__(
        self, con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit, others: Sequence[StoredFit]
    ) -> None:
        self.con, self.table, self.fit, self.others = con, table, fit, others
        self.name, self.origin = table.name, origin_of(fit)
        self.comments = ownership.column_comments(con, table)
        self.columns = [name for name in fit.record["copied"] if name in self.comments]
        self.rows = f"SELECT {', '.join(map(identifier, self.columns)) or 'NULL'} FROM {table.sql}"
        self.copied_digest = (fit.record.get("copy") or {}).get("digest")

    def digest_of(self, source: str | None, columns: Sequence[str] | None = None) -> str:
        return digests.digest(self.con, self.rows if source is None else self._rows_of(source), columns)

    def column_digests(self, source: str) -> dict[str, Any]:
        return digests.by_column(self.con, self._rows_of(source))

    def record(self) -> dict[str, Any]:
        """For a fit that leaves the rows alone. A copy without a digest gains one once it equals its source."""
        digest = self.copied_digest
        if not digest and self.origin and self.can_see_origin() and self.equals(self.origin):
            digest = self.digest
        return _record(self.table, self.fit.record["copied"], self.origin, digest)

    def additions(self) -> list[str]:
        con = self.con
        ours = [name for fit in (self.fit, *self.others) for name in ownership.owned_columns(con, self.table, fit)]
        added = [name for name in self.comments if name not in [*self.columns, *ours]]
        found = [f"the columns {listing(added)}"] if added else []
        found += [f"the comment on {name!r}" for name, text in self.comments.items() if text and text != COLUMN_MARK]
        found += ["its comment"] * (ownership.table_comment(con, self.table) not in ("", COPY_MARK))
        return found + ownership.attachments(con, self.table)

    def can_see_origin(self) -> bool:
        return can_see_origin(self.con, self.fit)

    def is_origin(self, source: str) -> bool:
        return sources.located(self.con, source) == self.origin

    def is_within(self, source: str) -> bool:
        return digests.is_within(self.con, self.rows, self._rows_of(source), self.columns)

    def is_vouched_for(self, source: str) -> bool:
        """The first fit on a copy vouches for the columns that its fingerprint covers, and the source for the rest."""
        record, types = self.fit.record, column_types(self.con, self.rows)
        if "copy" in record or not record["request"]["into"] or self.columns != record["copied"]:
            return False
        covered = [name for name, kind in record["inputs"] if types.get(name) == kind]
        rest = [name for name in self.columns if name not in covered or name in record["request"]["key"]]
        if not (self.is_within(source) or self._differs_only_in(covered, rest, self._rows_of(source))):
            return False
        try:
            with translated():
                macro = identifier(self.table.catalog, "main", "ipw_diagnostics")
                self.con.execute(f"FROM {macro}({literal(self.table.sql)}, fit := {literal(self.fit.name)})").fetchall()
        except (StaleError, InputError):
            return False
        return True

    def _differs_only_in(self, covered: list[str], rest: list[str], theirs: str) -> bool:
        """The rest must tell the rows apart, or a corrected row could pass for another of the source's."""
        con, listed = self.con, ", ".join(map(identifier, rest))
        repeats = f"SELECT 1 FROM {self.table.sql} GROUP BY {listed} HAVING count(*) > 1 LIMIT 1"
        return not rest or (
            digests.is_within(con, self.rows, theirs, rest)
            and not digests.is_within(con, self.rows, theirs, covered)
            and not con.execute(repeats).fetchall()
        )

    def _rows_of(self, source: str) -> str:
        return sources.query(self.con, source, self.table, self.fit.record["request"].get("where"))
