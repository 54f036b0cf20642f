"""The rows that a model is fitted on: the query that streams them, and their shape as arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from duckipw.columns import nan_as_null
from duckipw.design import Design
from duckipw.engines.base import Engine
from duckipw.model import Model, level_term_sql
from duckipw.profile import in_block_sample
from duckipw.quoting import literal

SAMPLE_ROWS = 250_000
SAMPLE_CELLS = 12_000_000


@dataclass(frozen=True)
class Rows:
    """One group's rows. The last axis of every array is the row."""

    group: int
    dense: np.ndarray
    codes: np.ndarray
    columns: Mapping[str, np.ndarray]  # arm, weight, and whatever else was streamed


class Stream:
    """Queries over the rows that have a treatment value, are not trimmed and are in the given groups."""

    def __init__(self, engine: Engine, model: Model, within_trim: str | None = None) -> None:
        self.engine, self.model, self.is_trimmed = engine, model, bool(within_trim)
        has_arm = f"{model.arms.sql} >= 0" if model.arms.rows_without else None
        self.conditions = [test for test in (has_arm, within_trim) if test]
        self.group = "_ipw_group" if model.roles.by else "0"
        self.sample_rows = min(max(SAMPLE_ROWS, model.arms.rows // 16), SAMPLE_CELLS // model.design.dense)

    def source(self, groups: Sequence[int], extra: str | None = None) -> str:
        source = self.engine.table
        if self.model.roles.by:
            source += " JOIN {} ON {}".format(*self.model.groups_sql(self.engine.side("groups"), self.among(groups)))
        conditions = [condition for condition in (*self.conditions, extra) if condition]
        return source + (f" WHERE {' AND '.join(conditions)}" if conditions else "")

    def among(self, groups: Sequence[int]) -> str:
        if len(groups) == self.model.groups:
            return ""
        return f" WHERE group_id IN ({', '.join(map(str, groups)) or 'NULL'})"

    def counts(self) -> np.ndarray:
        """(groups, arms): the rows that carry weight."""
        model = self.model
        counts = np.zeros((model.groups, model.method.arms), np.int64)
        source = self.source(range(model.groups), f"{model.weight_sql} > 0")
        for group, arm, count in self.engine.rows(
            f"SELECT {self.group} + 0, {model.arms.sql}, count(*) FROM {source} GROUP BY 1, 2"
        ):
            counts[group, arm] = count
        return counts

    def select(self, groups: Sequence[int], keep_rates: np.ndarray | None = None, **extra: str) -> str:
        """With `keep_rates` (groups, arms), a sample whose weights stand for the rows left out."""
        model, design = self.model, self.model.design
        values = {"group_id": self.group, "arm": model.arms.sql, "weight": model.weight_sql}
        sampled = None
        if keep_rates is not None and (keep_rates[list(groups)] < 1).any():
            cell = f"{self.group} * {model.method.arms} + {model.arms.sql} + 1"
            rate = f"list_extract({literal(keep_rates.ravel().tolist())}, greatest({cell}, 1))"
            if model.row_id:
                # The first test reads no column, so the scan can use it to skip blocks.
                highest = literal(float(keep_rates[list(groups)].max()))
                sampled = " AND ".join(in_block_sample(model.row_id, share) for share in (highest, rate))
            else:
                contents = ", ".join(column.sql for column in model.roles.inputs)
                sampled = f"hash(hash({contents})) % 65536 < 65536 * {rate}"
            values["weight"] += f" / {rate}"
        values |= {f"x_{j}": design.terms[j].sql for j in design.numeric}
        values |= {f"level_{c.first}": level_term_sql(c, self.engine.dialect) for c in design.categories}
        if model.request.censored:
            values["observed"] = f"CAST({model.observed_sql} AS DOUBLE)"
        absent = "0" if model.request.missing_outcome == "zero" else "CAST('nan' AS DOUBLE)"
        for k, outcome in enumerate(model.modelled_outcomes):
            values[f"y_{k}"] = f"coalesce({nan_as_null(outcome.as_number)}, {absent})"
        listed = ", ".join(f"{value} AS {name}" for name, value in (values | extra).items())
        return f"SELECT * FROM (SELECT {listed} FROM {self.source(groups, sampled)})"

    def keep_rates(self, counts: np.ndarray) -> np.ndarray:
        """All of a small group. Of a large one an equal number from each arm, so a rare arm comes whole."""
        rates = np.minimum(1, self.sample_rows / counts.shape[1] / np.maximum(counts, 1))
        return np.where(counts.sum(axis=1, keepdims=True) <= self.sample_rows, 1.0, rates)


def pieces(design: Design, batch: pa.RecordBatch) -> Iterator[Rows]:
    """A batch, split by group."""
    return (_rows(design, [columns]) for columns in _split(batch))


def whole_groups(design: Design, batches: Iterator[pa.RecordBatch]) -> Iterator[Rows]:
    """Each group in one piece, from batches that are ordered by group."""
    held: list[dict[str, np.ndarray]] = []

    def joined() -> Rows:
        rows = _rows(design, held)
        held.clear()
        return rows

    for batch in filter(len, batches):
        for columns in _split(batch):
            if held and held[0]["group_id"][0] != columns["group_id"][0]:
                yield joined()
            held.append(columns)
    if held:
        yield joined()


def _split(batch: pa.RecordBatch) -> Iterator[dict[str, np.ndarray]]:
    # DLPack shares the memory, and unlike to_numpy never imports pandas.
    columns = {name: np.from_dlpack(column) for name, column in zip(batch.schema.names, batch.columns, strict=True)}
    if columns["group_id"].min() == columns["group_id"].max():
        yield columns
        return
    if (np.diff(columns["group_id"]) < 0).any():
        order = np.argsort(columns["group_id"], kind="stable")
        columns = {name: values[order] for name, values in columns.items()}
    starts = np.flatnonzero(np.diff(columns["group_id"], prepend=-1))
    for start, stop in pairwise([*starts, batch.num_rows]):
        yield {name: values[start:stop] for name, values in columns.items()}


def _rows(design: Design, parts: list[dict[str, np.ndarray]]) -> Rows:
    """Takes the terms out of `parts`, so that their memory goes as the matrix fills."""

    def taken(name: str, out: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate([part.pop(name) for part in parts], out=out)

    count = sum(len(part["arm"]) for part in parts)
    dense = np.empty((design.dense, count))
    dense[0] = 1
    for j in design.numeric:
        taken(f"x_{j}", dense[j])
    codes = []
    for category in design.categories:
        code = taken(f"level_{category.first}")
        if category.first < design.dense:
            dense[category.first : category.terms.stop] = code == np.array(category.terms, code.dtype)[:, None]
        else:
            codes.append(code)
    rest = {name: taken(name) for name in list(parts[0])}
    return Rows(int(rest["group_id"][0]), dense, np.array(codes, np.intp).reshape(-1, count), rest)
