"""What the user asked for, and what each format's reader hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from duckipw.errors import InputError


@dataclass(frozen=True)
class Options:
    columns: tuple[str, ...]
    categorical: tuple[str, ...]
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    date_format: str | None
    sheet: str | None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter must be one character or 'tab', not {self.delimiter!r}.")


@dataclass(frozen=True)
class Source:
    """A file's data rows, as a query whose columns are c0, c1 and so on."""

    query: str
    headers: list[str]
    notes: list[str] = field(default_factory=list)
    typed: frozenset[int] = frozenset()  # Columns whose stored type is kept.
    is_sheet: bool = False  # Laid out for people, and so perhaps with totals.
    usual_decimal: str | None = "."  # The mark that the format implies, if any.
    locate: Callable[[int, str], str] = lambda column, value: ""  # Gives " on line 7".
    explain: Callable[[str], None] = lambda error: None  # Raises a clearer error than DuckDB's.
