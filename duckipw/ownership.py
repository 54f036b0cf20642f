"""Tell what duckipw made from what the user made, so that it never overwrites or drops the latter."""

from collections.abc import Iterable, Sequence

import duckdb

from duckipw import macros
from duckipw.catalog import COLUMN_MARK, TableName
from duckipw.errors import InputError
from duckipw.quoting import identifier, literal
from duckipw.registry import StoredFit

REMEMBERED_SCORES = 200


def column_comments(con: duckdb.DuckDBPyConnection, table: TableName) -> dict[str, str | None]:
    return dict(con.execute(f"SELECT column_name, comment FROM duckdb_columns() WHERE {table.condition}").fetchall())


def remember_scores(con: duckdb.DuckDBPyConnection, table: TableName, column: str, rows: int) -> list[float]:
    """A few of the scores, by which to know our columns in a rebuilt table, which has lost its comments."""
    score = identifier(column)
    rate = 1 + rows // (20 * REMEMBERED_SCORES)
    query = f"SELECT DISTINCT {score} FROM (SELECT {score} FROM {table.sql} WHERE {score} > 0 {{}}) LIMIT {REMEMBERED_SCORES}"
    found = con.execute(query.format(f"AND hash({score}) % {rate} = 0")).fetchall()
    return [value for (value,) in found + con.execute(query.format(f"LIMIT {REMEMBERED_SCORES // 4}")).fetchall()]


def owned_columns(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit | None) -> list[str]:
    """Those of a fit's columns that the table still has, and that the user has not replaced with their own."""
    if fit is None:
        return []
    comments, written = column_comments(con, table), [name.lower() for name in fit.record["columns"]]
    present = [name for name in comments if name.lower() in written]
    if all(comments[name] == COLUMN_MARK for name in present) or _holds_our_scores(con, table, fit, present):
        return present
    return [name for name in present if comments[name] == COLUMN_MARK]


def _holds_our_scores(con: duckdb.DuckDBPyConnection, table: TableName, fit: StoredFit, present: list[str]) -> bool:
    score = identifier(present[0])
    remembered = ", ".join(map(literal, fit.record["scores"] or [None]))
    ((ours,),) = con.execute(
        f"SELECT count({score}) = 0 OR bool_or(TRY_CAST({score} AS DOUBLE) IN ({remembered})) FROM {table.sql}"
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
    taken = {name.lower() for fit in others for name in fit.record["columns"]}
    for name, comment in column_comments(con, table).items():
        if name.lower() in map(str.lower, wanted) and (
            name.lower() in taken or (name not in owned and comment != COLUMN_MARK)
        ):
            raise InputError(
                f"The table already has a column {name!r} that this fit did not create. Rename or drop it, or "
                "pass name, so that the fit writes another column."
            )


def our_macros(con: duckdb.DuckDBPyConnection, catalog: str) -> dict[str, bool]:
    """The macros of a database that have one of our public names, and whether each is ours."""
    return dict(
        con.execute(
            f"""SELECT lower(function_name), coalesce(bool_and(contains(macro_definition, '{macros.SIGNATURE}')), false)
            FROM duckdb_functions()
            WHERE database_name = {literal(catalog)} AND schema_name = 'main' AND function_type = 'table_macro'
                AND lower(function_name) IN {macros.PUBLIC_NAMES}
            GROUP BY 1"""
        ).fetchall()
    )


def check_macros(con: duckdb.DuckDBPyConnection, catalog: str) -> None:
    for name, ours in our_macros(con, catalog).items():
        if not ours:
            raise InputError(f"The database has a macro {name} that duckipw did not create. Rename or drop it.")
