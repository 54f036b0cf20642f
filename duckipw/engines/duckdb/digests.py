"""Compare two sets of rows, in any order, by their hashes."""

import re
from collections.abc import Sequence
from hashlib import sha256

import duckdb

from duckipw.engines.duckdb.connections import column_types
from duckipw.quoting import identifier


def digest(con: duckdb.DuckDBPyConnection, rows: str, columns: Sequence[str] | None = None) -> str:
    """Of a query's names, types and values. It takes one scan and no memory."""
    types = {name: kind for name, kind in column_types(con, rows).items() if columns is None or name in columns}
    sums = con.execute(f"SELECT count(*), sum({_row_hash(types)}) FROM ({rows})").fetchall()
    return sha256(repr((types, sums)).encode()).hexdigest()


def by_column(con: duckdb.DuckDBPyConnection, rows: str) -> dict[str, int]:
    types = column_types(con, rows)
    sums = ", ".join(f"sum({_row_hash({name: kind})})" for name, kind in types.items())
    return dict(zip(types, con.execute(f"SELECT {sums} FROM ({rows})").fetchall()[0], strict=True))


def is_within(con: duckdb.DuckDBPyConnection, rows: str, others: str, columns: Sequence[str]) -> bool:
    """Whether, in these columns, each of the rows is among the others at least as often."""
    mine, theirs = column_types(con, rows), column_types(con, others)
    if any(mine[name] != theirs.get(name) for name in columns):
        return False
    hashed = f"SELECT {_row_hash({name: mine[name] for name in columns})} FROM"
    return not con.execute(f"{hashed} ({rows}) EXCEPT ALL {hashed} ({others}) LIMIT 1").fetchall()


def _row_hash(types: dict[str, str]) -> str:
    """hash() alone follows collations, takes a month for 30 days, and mixes its arguments weakly."""

    def exact(name: str, kind: str) -> str:
        as_text = re.search(r"VARCHAR|INTERVAL", kind) and "TIME ZONE" not in kind
        return f"encode(CAST({identifier(name)} AS VARCHAR))" if as_text else identifier(name)

    return f"hash(hash({', '.join(exact(*column) for column in types.items()) or 'NULL'}))"
