"""A fit without a database: a data frame, a relation or a file gets one in memory."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import duckdb
import pyarrow as pa

from duckipw.engines.base import Progress
from duckipw.engines.duckdb import sources, store, views
from duckipw.engines.duckdb.arrow import VIEW
from duckipw.engines.duckdb.connections import translated
from duckipw.engines.duckdb.results import DuckFit
from duckipw.errors import InputError
from duckipw.frame.covariates import plain_entries
from duckipw.quoting import identifier, unquoted
from duckipw.spec.request import Request

TABLE = "data"


def fit(source: Any, request: Request, progress: Progress) -> DuckFit:
    con = duckdb.connect()
    with translated():
        if isinstance(source, str | os.PathLike):
            table, request = _read_file(con, os.fspath(source), request)
        else:
            table, request = TABLE, _with_categories(request, _copy_frame(con, source))
        if request.write_scores is None and not sources.is_file(con, table):
            request = replace(request, write_scores=True)  # the table is our own, so no load can break
        return DuckFit(con, store.fit_table(con, table, request, progress))


def _read_file(con: duckdb.DuckDBPyConnection, path: str, request: Request) -> tuple[str, Request]:
    """Parquet is read where it is, unless scores must be written. Other files are loaded as `analyze` loads them."""
    from duckipw.files.analysis import load_for

    if path.lower().endswith((".duckdb", ".db", ".ddb")):
        raise InputError(f"{path!r} is a database. Name the table to fit as the second argument.")
    if path.lower().endswith(".parquet") and not (request.write_scores or request.learner):
        return os.path.expanduser(path), request
    table = views.file_stem(path) or TABLE
    notes, categorical = load_for(con, os.path.expanduser(path), table, request)
    for note in notes:
        warnings.warn(note, stacklevel=4)
    return identifier(table), replace(request, categorical=categorical)


def _copy_frame(con: duckdb.DuckDBPyConnection, frame: Any) -> list[str]:
    """Returns its categorical columns. A copy, so that the fit stays true when the frame is changed."""
    library = type(frame).__module__.partition(".")[0]
    categories = []
    if isinstance(frame, duckdb.DuckDBPyRelation):
        frame = frame.to_arrow_reader()  # it belongs to another connection
    elif library == "pandas" and hasattr(frame, "columns"):
        frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
        categories = [name for name, kind in frame.dtypes.items() if kind == "category"]
        for name in categories:
            levels = frame[name].cat.categories
            if levels.dtype.kind not in "iufbM":  # such as the intervals of pandas.cut, which DuckDB does not read
                frame[name] = frame[name].cat.rename_categories(list(map(str, levels)))
    elif library != "polars" and not (library == "pyarrow" or hasattr(frame, "__arrow_c_stream__")):
        raise InputError(
            f"Name the table to fit as the second argument. Without one, the first must be a pandas, Polars or Arrow "
            f"frame, a DuckDB relation or a data file's path; got {type(frame).__name__}."
        )
    elif library == "pyarrow":
        categories = [field.name for field in frame.schema if pa.types.is_dictionary(field.type)]
    con.register(VIEW, frame)
    con.execute(f"CREATE TABLE {TABLE} AS FROM {VIEW}")
    con.unregister(VIEW)
    return list(map(str, categories))


def _with_categories(request: Request, categories: Iterable[str]) -> Request:
    """A category of numbers keeps its values, for expressions and the treatment, and is a category as a covariate."""
    covariates = {unquoted(entry.strip()).lower() for entry in plain_entries(request.covariates)}
    added = [name for name in categories if name.lower() in covariates]
    return replace(request, categorical=tuple(dict.fromkeys([*request.categorical, *added])))
