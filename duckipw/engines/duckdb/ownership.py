"""Tell the columns that duckipw made from the user's, so that it never overwrites or drops the latter."""

from collections.abc import Iterable, Sequence

import duckdb

from duckipw.engines.duckdb.catalog import COLUMN_MARK, TableName
from duckipw.engines.duckdb.registry import StoredFit
from duckipw.errors import InputError
from duckipw.quoting import folded, identifier, literal

REMEMBERED_VALUES = 200


def column_comments(con: duckdb.DuckDBPyConnection, table: TableName) -> dict[str, str | None]:
    """In the table's order. Empty if there is no such table."""
    query = f"SELECT column_name, comment FROM duckdb_columns() WHERE {table.condition} ORDER BY column_index"
    return dict(con.execute(query).fetchall())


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
    if marked == present:
        return present
    for first in present:
        if folded(first) == written[0] and _holds_our_values(con, table, first, fit.record["scores"]):
            return present
    return marked


def _holds_our_values(con: duckdb.DuckDBPyConnection, table: TableName, column: str, values: list[float]) -> bool:
    value, remembered = identifier(column), ", ".join(map(literal, values)) or "NULL"
    ((ours,),) = con.execute(
        f"SELECT count({value}) = 0 OR bool_or(TRY_CAST({value} AS DOUBLE) IN ({remembered})) FROM {table.sql}"
    ).fetchall()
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
