"""How a public macro and its arguments are declared. See spec/calls/."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Argument:
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    whole_range: tuple[int, int] | None = None
    is_list: bool = False


@dataclass(frozen=True)
class Macro:
    kind: str  # its plan in compile/plans/
    help: str
    arguments: tuple[str, ...]
    estimand: str | None = None  # where the name says it; 'main' is ATT, ATE and ATU

    @property
    def options(self) -> tuple[str, ...]:
        """Its arguments, less the one that picks the fit."""
        return tuple(name for name in self.arguments if name != "fit")
