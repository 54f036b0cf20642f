"""Tell the columns that duckipw made from the user's, so that it never overwrites or drops the latter."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import duckdb

from duckipw.engines.duckdb.catalog import COLUMN_MARK, TableName
from duckipw.engines.duckdb.registry import StoredFit
from duckipw.errors import InputError
from duckipw.quoting import folded, identifier, literal

REMEMBERED_VALUES = 200


def column_comments(con: duckdb.DuckDBPyConnection, table: TableName) -> dict[str, str | None]:
    """In the table's order. Empty if there is no such table."""
    query = f"SELECT column_name, comment FROM duckdb_columns() WHERE {table.condition} ORDER BY column_index ASC"
    return dict(con.execute(query).fetchall())


def table_comment(con: duckdb.DuckDBPyConnection, table: TableName) -> str:
    found = con.execute(f"SELECT comment FROM duckdb_tables() WHERE {table.condition}").fetchall()
    return (found and found[0][0]) or ""


def unfitted_rows(con: duckdb.DuckDBPyConnection, table: TableName) -> str:
    """The query for the table without any fit's columns."""
    fitted = marked_columns(con, table)
    columns = [name for name in column_comments(con, table) if name not in fitted]
    return f"SELECT {', '.join(map(identifier, columns))} FROM {table.sql}"


def attachments(con: duckdb.DuckDBPyConnection, table: TableName) -> list[str]:
    """The table's indexes, constraints, defaults and triggers, each as a phrase. duckipw makes none."""
    found = []
    for kind, listing in {
        "index": "index_name FROM duckdb_indexes() WHERE",
        "constraint": "constraint_text FROM duckdb_constraints() WHERE",
        "default of": "column_name FROM duckdb_columns() WHERE column_default IS NOT NULL AND",
        "trigger": "trigger_name FROM duckdb_triggers() WHERE",
    }.items():
        with suppress(duckdb.CatalogException):  # DuckDB 1.5 has no triggers
            names = con.execute(f"SELECT {listing} {table.condition}").fetchall()
            found += [f"the {kind} {name!r}" for (name,) in names]
    return found


def remember_values(con: duckdb.DuckDBPyConnection, table: TableName, columns: Sequence[str], rows: int) -> list[float]:
    """A few values of our first column, by which to know it in a rebuilt table, which has lost its comments."""
    if not columns:
        return []
    value = identifier(columns[0])
    # The first rows serve a model with few distinct scores; the hash picks from many more.
    picked = f"SELECT {value} FROM {table.sql} WHERE {value} IS NOT NULL"
    found = con.execute(
        f"""({picked} LIMIT {REMEMBERED_VALUES // 4}) UNION
        ({picked} AND hash({value}) % {1 + rows // (20 * REMEMBERED_VALUES)} = 0 LIMIT {REMEMBERED_VALUES})"""
    ).fetchall()
    return [number for (number,) in found]


def owned_columns(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit | None) -> list[str]:
    """Those of a fit's columns that the table still has, and that the user has not replaced with their own."""
    if fit is None:
        return []
    comments, written = column_comments(con, table), list(map(folded, fit.record["columns"]))
    present = [name for name in comments if folded(name) in written]
    marked = [name for name in present if comments[name] == COLUMN_MARK]
    return present if marked == present or holds_scores_of(con, table, fit) else marked


def marked_columns(con: duckdb.DuckDBPyConnection, table: TableName) -> list[str]:
    """Ours, whichever fit wrote them. One that the user renamed has kept its comment, and is theirs."""
    comments = column_comments(con, table)
    return [name for name in comments if comments[name] == COLUMN_MARK and folded(name).startswith("ipw_")]


def holds_scores_of(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit) -> bool:
    first = [folded(name) for name in fit.record["columns"][:1]]
    found = [name for name in column_comments(con, table) if folded(name) in first]
    return any(_holds_our_values(con, table, name, fit.record["scores"]) for name in found)


def _holds_our_values(con: duckdb.DuckDBPyConnection, table: TableName, column: str, values: list[float]) -> bool:
    """One telling value is proof. Round ones, such as a bound of `clip`, may be the user's too."""
    telling = [number for number in values if round(number, 6) != number]
    value, remembered = identifier(column), ", ".join(map(literal, telling or values)) or "NULL"
    matches = f"{'bool_or' if telling else 'bool_and'}(TRY_CAST({value} AS DOUBLE) IN ({remembered}))"
    ((ours,),) = con.execute(f"SELECT count({value}) = 0 OR {matches} FROM {table.sql}").fetchall()
    return bool(ours)


def check_columns(
    con: duckdb.DuckDBPyConnection,
    table: TableName,
    wanted: Sequence[str],
    owned: Sequence[str],
    others: Iterable[StoredFit],
) -> None:
    """`others` are the table's other fits."""
    taken = {folded(name) for fit in others for name in fit.record["columns"]}
    for name, comment in column_comments(con, table).items():
        is_free = folded(name) not in taken and (name in owned or comment == COLUMN_MARK)
        if folded(name) in map(folded, wanted) and not is_free:
            raise InputError(
                f"The table already has a column {name!r} that this fit did not create. Rename or drop it, or "
                "pass name, so that the fit writes another column."
            )
