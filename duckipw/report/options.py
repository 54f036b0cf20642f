"""The report's own arguments, beside those that it passes to the macros."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from duckipw.errors import InputError


@dataclass(frozen=True)
class Options:
    title: str | None = None
    labels: Mapping[str, str] | None = None  # by column
    unit: str | Mapping[str, str] | None = None  # of the first outcome, or by outcome and for 'cost'
    placebo: str | Sequence[str] | None = None
    placebo_fit: str | None = None
    other_fits: bool = True
    one_page: bool = False

    def __post_init__(self) -> None:
        kinds = {
            "title": (isinstance(self.title, str | None), "text"),
            "labels": (self.labels is None or _is_texts(self.labels), "text for each column, as {'y': 'Spend'}"),
            "unit": (isinstance(self.unit, str | None) or _is_texts(self.unit), "text, or text for each outcome"),
            "placebo_fit": (isinstance(self.placebo_fit, str | None), "the name of a fit on the same table"),
            "other_fits": (isinstance(self.other_fits, bool), "true or false"),
            "one_page": (isinstance(self.one_page, bool), "true or false"),
        }
        for name, (is_right, kind) in kinds.items():
            if not is_right:
                raise InputError(f"{name} must be {kind}; got {getattr(self, name)!r}.")
        if self.placebo_fit and not self.placebo:
            raise InputError("placebo_fit has no meaning without placebo. Pass that too.")


NAMES = tuple(field.name for field in fields(Options))


def look_up(texts: Any, column: str) -> str | None:
    """Columns' names have no letter case."""
    listed = texts.items() if isinstance(texts, Mapping) else []
    return next((text for name, text in listed if name.lower() == column.lower()), None)


def is_symbol(unit: str) -> bool:
    """Such as $ or R$, which stands before its number."""
    return bool(unit) and unicodedata.category(unit[-1]) == "Sc"


def is_currency(unit: str) -> bool:
    return is_symbol(unit) or (len(unit) == 3 and unit.isupper())


def _is_texts(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(text, str) for pair in value.items() for text in pair)
