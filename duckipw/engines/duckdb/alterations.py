"""Add and drop our columns, leaving the table's indexes and constraints as they were."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from duckipw.engines.duckdb.catalog import COLUMN_MARK, TableName
from duckipw.engines.duckdb.ownership import column_comments
from duckipw.quoting import folded, identifier, literal


@dataclass(frozen=True)
class Alterations:
    added: Sequence[str] = ()  # or, if present, marked as ours again
    dropped: Sequence[str] = ()


def apply(con: duckdb.DuckDBPyConnection, table: TableName, changes: Alterations) -> None:
    """Call this before any UPDATE: DuckDB 1.5 cannot commit an ALTER that follows one."""
    blocked = obstacle(con, table, changes.dropped)
    if changes.dropped and not blocked:
        _drop_columns(con, table, changes.dropped)
    listed = con.execute(f"SELECT column_name, data_type, comment FROM duckdb_columns() WHERE {table.condition}")
    present = {folded(name): (kind, comment) for name, kind, comment in listed.fetchall()}
    for name in changes.added:
        kind, comment = present.get(folded(name), (None, None))
        if kind is None:
            # Every row is about to be written, and overwriting a NULL takes a third longer.
            con.execute(f"ALTER TABLE {table.sql} ADD COLUMN {identifier(name)} DOUBLE DEFAULT 0")
            con.execute(f"ALTER TABLE {table.sql} ALTER COLUMN {identifier(name)} DROP DEFAULT")
        elif kind != "DOUBLE":  # a rebuild changed its type, which would round the scores
            con.execute(f"ALTER TABLE {table.sql} ALTER COLUMN {identifier(name)} TYPE DOUBLE")
        if not comment:
            con.execute(f"COMMENT ON COLUMN {table.sql}.{identifier(name)} IS {literal(COLUMN_MARK)}")
    if blocked:
        con.execute(f"UPDATE {table.sql} SET {', '.join(f'{identifier(name)} = NULL' for name in changes.dropped)}")
        warnings.warn(
            f"DuckDB cannot drop {', '.join(changes.dropped)} from {table.name!r} because of {blocked}. "
            "Its values were set to NULL instead.",
            stacklevel=4,
        )


def obstacle(con: duckdb.DuckDBPyConnection, table: TableName, columns: Sequence[str]) -> str | None:
    """What keeps DuckDB from dropping these columns: a foreign key, or an index on them or on a later column."""
    if not columns:
        return None
    for (child,) in con.execute(
        f"""SELECT table_name FROM duckdb_constraints() WHERE database_name = {literal(table.catalog)}
        AND schema_name = {literal(table.schema)} AND lower(referenced_table) = lower({literal(table.name)})"""
    ).fetchall():
        return f"the foreign key in {child!r}"
    names = list(column_comments(con, table))
    shifted = {folded(name) for name in names[min(map(names.index, columns)) :]}
    for constraint, keys in con.execute(
        f"""SELECT constraint_text, constraint_column_names FROM duckdb_constraints()
        WHERE {table.condition} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')"""
    ).fetchall():
        if shifted & set(map(folded, keys)):
            return str(constraint)
    for name, sql, _ in _indexes(con, table):
        if shifted & _split_index(sql)[2]:
            return f"the index {name!r}"
    return None


def _drop_columns(con: duckdb.DuckDBPyConnection, table: TableName, columns: Sequence[str]) -> None:
    """DuckDB drops no column from a table with an index, so indexes are made again around it."""
    indexes = _indexes(con, table)
    for name, *_ in indexes:
        con.execute(f"DROP INDEX {identifier(table.catalog, table.schema, name)}")
    for name in columns:
        con.execute(f"ALTER TABLE {table.sql} DROP COLUMN {identifier(name)}")
    for name, sql, comment in indexes:
        # The catalog prints the table without its database, or under the name that it had then.
        before, after, _ = _split_index(sql)
        con.execute(f"{before} {table.sql} {after}")
        if comment:
            con.execute(f"COMMENT ON INDEX {identifier(table.catalog, table.schema, name)} IS {literal(comment)}")


def _indexes(con: duckdb.DuckDBPyConnection, table: TableName) -> list[tuple[str, str, str | None]]:
    return con.execute(f"SELECT index_name, sql, comment FROM duckdb_indexes() WHERE {table.condition}").fetchall()


def _split_index(create_index: str) -> tuple[str, str, set[str]]:
    """The statement before its table's name and after it, and the words of that second part."""
    import sqlglot

    tokens = sqlglot.tokenize(create_index, read="duckdb")
    kinds = [token.token_type.name for token in tokens]
    on = kinds.index("ON")
    rest = next(k for k in range(on, len(kinds)) if kinds[k] in ("L_PAREN", "USING"))
    words = {folded(token.text) for token in tokens[rest:]}
    return create_index[: tokens[on].end + 1], create_index[tokens[rest].start :], words
