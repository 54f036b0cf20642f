"""The operations that every engine provides."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from duckipw.compile.templates import Step
    from duckipw.spec.dialect import Dialect
    from duckipw.spec.model import Model

Result = TypeVar("Result")
OWN_ROWS = "own_rows"  # the side table of a design that fits rows of its own making
Progress = Callable[[str, int, int], None]  # the stage, rows done, rows in all (0 if unknown)


class Texts(NamedTuple):
    """A column of text: the values, or with `picks`, those at these indexes."""

    values: Sequence[str | None]
    picks: np.ndarray | None = None


Columns = Mapping[str, "np.ndarray | Texts"]  # a matrix makes a column of lists


def in_block_sample(row_id: str, share: float | str) -> str:
    """Keeps this share (a number, or SQL) of the blocks of rows, so that the scan can skip the rest.

    Steps of the golden ratio spread the blocks evenly over the table, which may well be sorted.
    """
    blocks = f"65536 * {share}" if isinstance(share, str) else math.ceil(65_536 * share)
    return f"((({row_id} >> 11) * 40503) & 65535) < {blocks}"


def numbered(table: str) -> str:
    """Rows without a row id, with _ipw_place in its stead. It costs a whole scan, in one thread."""
    return f"(SELECT *, row_number() OVER () AS _ipw_place FROM {table})"


class Engine(Protocol):
    """One fit's access to its table, and to the side tables that hold its model."""

    table: str  # as SQL
    token: str  # unique to this fit
    dialect: Dialect
    distributed: bool  # whether even a single group must be gathered to come whole

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """The whole result of a small query."""

    def columns(self, sql: str) -> dict[str, str]:
        """The names and DuckDB types of a query's columns."""

    def map_batches(
        self, sql: str, work: Callable[[Iterator[pa.RecordBatch]], Iterator[Result]], by_group: bool = False
    ) -> list[Result]:
        """Run `work` where the rows are. With `by_group`, each group_id comes whole, in one run."""

    def side(self, name: str, token: str | None = None) -> str:
        """A side table of this fit, or of an earlier one, as SQL."""

    def save_query(self, name: str, sql: str) -> None:
        """Create a side table from a query."""

    def save_steps(self, name: str, steps: list[Step]) -> None:
        """The same, from a query's named steps."""

    def save_columns(self, name: str, columns: Columns) -> None:
        """Create or replace a side table from arrays."""

    def write(self, values: Mapping[str, str], joined: str | None = None, on: str | None = None) -> None:
        """Set DOUBLE columns of the table, adding them if need be; with `joined`, on matching rows only."""

    def settle(self, model: Model) -> Model:
        """Called once all scores are written. Returns the model as it describes the table from then on."""
