"""Streamed batches as arrays, cut and joined by group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckipw.solver.kernel import spans_of
from duckipw.spec.design import Design


@dataclass(frozen=True)
class Rows:
    """The last axis of every array is the row, and each group's rows stand together."""

    dense: np.ndarray
    codes: np.ndarray
    columns: Mapping[str, np.ndarray]  # group_id, arm, weight, and whatever else was streamed

    @property
    def group(self) -> int:
        """That of the first row."""
        return int(self.columns["group_id"][0])

    def __len__(self) -> int:
        return self.dense.shape[1]

    def __getitem__(self, rows: slice) -> Rows:
        return Rows(self.dense[:, rows], self.codes[:, rows], {k: values[rows] for k, values in self.columns.items()})

    def taken(self, rows: np.ndarray) -> Rows:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Rows(self.dense.take(rows, axis=1), self.codes.take(rows, axis=1), columns)


def joined(parts: Sequence[Rows]) -> Rows:
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    return Rows(np.hstack([part.dense for part in parts]), np.hstack([part.codes for part in parts]), columns)


@dataclass(frozen=True)
class Reader:
    """Reads batches that start with the intercept and the numeric terms, each of which is `centres` too high."""

    design: Design
    centres: np.ndarray

    def rows(self, batch: pa.RecordBatch) -> Rows:
        design, width = self.design, len(self.centres)
        # DLPack shares the memory, and unlike to_numpy never imports pandas.
        columns = {name: np.from_dlpack(batch[name]) for name in batch.schema.names[width:]}
        dense = np.asarray(batch.select(range(width)).to_tensor(row_major=False)).T
        if (columns["group_id"][1:] < columns["group_id"][:-1]).any():
            order = np.argsort(columns["group_id"], kind="stable")
            dense, columns = dense.take(order, axis=1), {name: values[order] for name, values in columns.items()}
        dense -= self.centres[:, None]
        flags, codes = [], []
        for category in design.categories:
            code = columns.pop(f"level_{category.first}")
            if category.first < design.dense:
                flags.append(code == np.array(category.terms, code.dtype)[:, None])
            else:
                codes.append(code)
        dense = np.vstack([dense, *flags]) if flags else dense
        return Rows(dense, np.array(codes, np.intp).reshape(-1, len(batch)), columns)

    def whole_groups(self, batches: Iterator[pa.RecordBatch], sizes: np.ndarray | None = None) -> Iterator[list[Rows]]:
        """All the parts of each group. The batches are ordered by group, unless `sizes` says when one is whole."""
        held: dict[int, list[Rows]] = {}
        for rows in map(self.rows, filter(len, batches)):
            for group, span in spans_of(rows.columns["group_id"]):
                if sizes is None and held and group not in held:
                    yield held.popitem()[1]
                held.setdefault(group, []).append(rows[span])
                if sizes is not None and sum(map(len, held[group])) == sizes[group]:
                    yield held.pop(group)
        while held:
            yield held.popitem()[1]
