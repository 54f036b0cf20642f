"""Arrow tables into DuckDB, without the import of pandas, which takes longer than most fits."""

from contextlib import suppress
from types import SimpleNamespace

import duckdb
import numpy as np
import pyarrow as pa

from duckipw.engines.base import Texts

VIEW = "_ipw_arrow"


def save_table(con: duckdb.DuckDBPyConnection, name: str, table: pa.Table) -> None:
    # Told that this is a pyarrow table, DuckDB would import pandas to scan it.
    con.register(VIEW, SimpleNamespace(__arrow_c_stream__=table.__arrow_c_stream__))
    try:
        con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM {VIEW}")
    finally:
        with suppress(duckdb.TransactionException):  # the rollback will remove it
            con.unregister(VIEW)


def copy_rows(source: duckdb.DuckDBPyRelation, scratch: duckdb.DuckDBPyConnection, name: str) -> None:
    """Into a database in memory, for trial fits, so that the user's own is only ever read."""
    save_table(scratch, name, source.to_arrow_reader().read_all())


def as_array(column: np.ndarray | Texts) -> pa.Array:
    """Built from buffers, because pa.array imports pandas."""
    if isinstance(column, Texts):
        encoded = [(value or "").encode() for value in column.values]
        valid = np.packbits(np.array([value is not None for value in column.values], bool), bitorder="little")
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
        texts = pa.Array.from_buffers(
            pa.string(), len(encoded), list(map(pa.py_buffer, (valid, offsets, b"".join(encoded))))
        )
        if column.picks is None:
            return texts
        return pa.DictionaryArray.from_arrays(as_array(column.picks.astype(np.int32)), texts)
    if column.ndim == 2:
        offsets = np.arange(len(column) + 1, dtype=np.int32) * column.shape[1]
        return pa.ListArray.from_arrays(as_array(offsets), as_array(column.ravel()))
    data = pa.py_buffer(np.ascontiguousarray(column))
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, data])
