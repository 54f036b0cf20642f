"""Write predictions that were made in Python. A table cannot be written while it is read, so a range at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from duckipw.errors import InputError
from duckipw.fitting.stream import Stream
from duckipw.formula import Value, text
from duckipw.spec.model import Model

HELD_VALUES = 4_000_000  # in memory before they are written


def row_identity(model: Model) -> str:
    """SQL that counts the rows, or else is a 64-bit hash of their key."""
    if not model.row_id and (not model.roles.key or model.roles.cluster):
        raise InputError(
            "The table has its own column named rowid, which hides the row identity that learned models are "
            "written back by. Rename that column, or pass key without cluster."
        )
    return model.row_id or f"hash(hash({', '.join(column.sql for column in model.roles.by + model.roles.key)}))"


def write_predictions(
    stream: Stream,
    groups: Sequence[int],
    predict: Callable[[Iterator[pa.RecordBatch]], Iterator[list[np.ndarray]]],
    outputs: Sequence[str],
    values: Mapping[str, Value],
    **extra: str,
) -> None:
    """`predict` gives the streamed column `row` and the outputs. `values`, by stem, read them as _ipw_<output>."""
    engine, model, row = stream.engine, stream.model, row_identity(stream.model)
    for within in _ranges(stream, groups, row, HELD_VALUES // (len(outputs) + 1)):
        scoring = stream.select(groups, None, within, **extra, row=f"CAST({row} AS UBIGINT)")
        held = map(np.concatenate, zip(*engine.map_batches(scoring, predict, by_group=len(groups) > 1), strict=True))
        engine.save_columns("learned", {f"_ipw_{name}": v for name, v in zip(["row", *outputs], held, strict=True)})
        engine.write(
            {model.written(stem): text(value) for stem, value in values.items()},
            f"(FROM {engine.side('learned')})",  # a subquery has no rowid of its own
            f"{within} AND CAST({row} AS UBIGINT) = _ipw_row",
        )
        engine.rows(f"DROP TABLE {engine.side('learned')}")


def _ranges(stream: Stream, groups: Sequence[int], row: str, size: int) -> list[str]:
    """Conditions that part the groups' rows into sets of about `size`."""
    width = size if stream.model.row_id else 2**64 * size // stream.model.arms.rows
    found = stream.engine.rows(
        f"SELECT min({row}), max({row}) FROM {stream.source(groups)} GROUP BY {row} // {width} ORDER BY 1 ASC"
    )
    return [f"{row} BETWEEN {first} AND {last}" for first, last in found if groups]
