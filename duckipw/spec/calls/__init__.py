"""The public macros and their arguments, declared once for SQL, Python and the command line.

Each module of this package adds its own `ARGUMENTS`, `MACROS` and `COLUMNS`.
"""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from duckipw.quoting import identifier, literal
from duckipw.spec.declarations import Argument, Macro

_NAMES = sorted((found.name for found in iter_modules(__path__)), key=lambda name: name != "effects")
_MODULES = [import_module(f"{__name__}.{name}") for name in _NAMES]

ARGUMENTS: dict[str, Argument] = {name: entry for module in _MODULES for name, entry in module.ARGUMENTS.items()}
MACROS: dict[str, Macro] = {name: entry for module in _MODULES for name, entry in module.MACROS.items()}
COLUMNS = {kind: tuple(names.split()) for module in _MODULES for kind, names in module.COLUMNS.items()}


def kinds(taking: str = "fit") -> tuple[str, ...]:
    """The plans of the macros that take this argument."""
    return tuple(dict.fromkeys(macro.kind for macro in MACROS.values() if taking in macro.arguments))


def as_text(name: str, value: str) -> str:
    """A dispatcher takes every argument as text. `value` is SQL."""
    if ARGUMENTS[name].is_list:
        alone = f"WHEN {value} IS NOT NULL THEN [{value}]::VARCHAR"
        return f"CASE WHEN typeof({value}) LIKE '%]' THEN {value}::VARCHAR {alone} END"
    return f"lower({value}::VARCHAR)" if ARGUMENTS[name].choices else f"{value}::VARCHAR"


def dispatched(macro: str, given: Mapping[str, Any]) -> str:
    """What a dispatcher is called with, for a call of this macro."""
    named = {"estimand": MACROS[macro].estimand, **given}
    values = [f"{identifier(k)} := {as_text(k, literal(v))}" for k, v in named.items() if v is not None]
    return ", ".join([literal(MACROS[macro].kind), *values])
