"""Load a file for a fit, which says what columns matter."""

from collections.abc import Iterable
from typing import Any

import duckdb

from duckipw.files.load import load_file
from duckipw.spec.request import Request


def load_for(
    con: duckdb.DuckDBPyConnection,
    path: str,
    table: str,
    request: Request,
    labels: Iterable[str | None] = (),
    numbers: Iterable[str | None] = (),
    **options: Any,
) -> tuple[list[str], tuple[str, ...]]:
    """The reader's notes, and the fit's `categorical`. `labels` and `numbers` are more columns that will be read."""
    roles = [request.treatment, *request.key, *request.cluster, *request.by, request.unit, request.time, *labels]
    measures = [*request.outcome, *request.baseline, request.sample_weight, request.frequency, request.score, *numbers]
    columns = [name for name in (*roles, *measures, *request.covariates, request.in_trial, request.where) if name]
    notes = load_file(con, path, table, columns=columns, categorical=request.categorical, **options)
    # For a column that is no covariate, categorical concerns the reader alone.
    others = {name.lower() for name in roles if name} - {name.lower() for name in request.covariates}
    return notes, tuple(name for name in request.categorical if name.lower() not in others)
