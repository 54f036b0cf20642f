"""The few things in which engines need different SQL, beyond its translation."""

from collections.abc import Sequence
from typing import Protocol


class Dialect(Protocol):
    hash_may_change: bool  # from one version of the engine to the next
    writes_rows: bool  # whether predictions made in Python can be written to the rows

    def row_id(self, columns: Sequence[str]) -> str | None:
        """A number that tells the rows of a table with these columns apart, if the engine has one."""

    def level_index(self, value: str, levels: Sequence[str]) -> str:
        """The position from 0 of text `value` in `levels`, or NULL."""
