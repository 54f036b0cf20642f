"""How a public macro and its arguments are declared. See spec/calls/."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Argument:
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    whole_range: tuple[int, int] | None = None
    is_list: bool = False
    names_columns: bool = False  # then a twin, whose name ends in _sql, takes expressions


@dataclass(frozen=True)
class Macro:
    kind: str  # its plan in compile/plans/
    help: str
    arguments: tuple[str, ...]
    estimand: str | None = None  # where the name says it; 'main' is ATT, ATE and ATU
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where they are not the arguments' own

    @property
    def options(self) -> tuple[str, ...]:
        """Its arguments, less the one that picks the fit."""
        return tuple(name for name in self.arguments if name != "fit")
