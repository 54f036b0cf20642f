"""Put a cohort in its table, and only over a cohort that nobody has changed."""

import duckdb

from duckipw.engines.duckdb import digests, ownership
from duckipw.engines.duckdb.catalog import TableName
from duckipw.engines.duckdb.connections import column_types
from duckipw.errors import InputError
from duckipw.quoting import identifier, literal

MARK = "Made by duckipw.cohort, which replaces it unless it was changed. Digest: "


def earlier_rows(con: duckdb.DuckDBPyConnection, table: TableName) -> str | None:
    """The query for the cohort that is there, without any fit's columns. Refuses any other table."""
    if not (comments := ownership.column_comments(con, table)):
        return None
    rows, mark = ownership.unfitted_rows(con, table), ownership.table_comment(con, table)
    is_annotated = any(map(comments.get, column_types(con, rows))) or ownership.attachments(con, table)
    remedy = "Drop it, or choose another name for into."
    if not mark.startswith(MARK):
        raise InputError(f"The table {table.name!r} exists, and is not marked as a cohort that duckipw made. {remedy}")
    if is_annotated or mark != MARK + digests.digest(con, rows):
        raise InputError(f"The cohort {table.name!r} was changed since it was made, and that would be lost. {remedy}")
    return rows


def store(con: duckdb.DuckDBPyConnection, table: TableName, rows: str, earlier: str | None, keys: list[str]) -> bool:
    """Returns whether it wrote. Rows that are already there are left, so that their fits stay fresh."""
    if earlier and _is_same(con, rows, earlier, keys):
        return False
    mark = MARK + digests.digest(con, rows)
    con.execute(f"CREATE OR REPLACE TABLE {table.sql} AS {rows}; COMMENT ON TABLE {table.sql} IS {literal(mark)}")
    return True


def _is_same(con: duckdb.DuckDBPyConnection, rows: str, earlier: str, keys: list[str]) -> bool:
    """Sums made in parallel differ in their last digits from run to run."""
    types = column_types(con, rows)
    if list(types.items()) != list(column_types(con, earlier).items()):
        return False

    def agrees(name: str, kind: str) -> str:
        new, old = f"new.{identifier(name)}", f"old.{identifier(name)}"
        is_near = f" OR abs({new} - {old}) < 1e-12 * (1 + abs({new}))" * (kind == "DOUBLE")
        return f"({new} IS NOT DISTINCT FROM {old}{is_near})"

    return not con.execute(
        f"""SELECT 1 FROM ({rows}) AS new FULL JOIN ({earlier}) AS old USING ({", ".join(map(identifier, keys))})
        WHERE ({" AND ".join(agrees(*column) for column in types.items())}) IS NOT TRUE LIMIT 1"""
    ).fetchall()
