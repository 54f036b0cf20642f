"""The public macros and their arguments, declared once for SQL, Python and the command line.

Each module of this package adds its own `ARGUMENTS`, `MACROS` and `COLUMNS`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from duckipw.quoting import identifier, literal
from duckipw.spec.declarations import Argument, Macro

_NO_ENTRY = r"^\[('')?\]$"
_NAMES = sorted((found.name for found in iter_modules(__path__)), key=lambda name: name != "effects")
_MODULES = [import_module(f"{__name__}.{name}") for name in _NAMES]

ARGUMENTS: dict[str, Argument] = {name: entry for module in _MODULES for name, entry in module.ARGUMENTS.items()}
TWINS = {name: f"{name}_sql" for name, argument in ARGUMENTS.items() if argument.names_columns}
ARGUMENTS |= {
    twin: Argument(None, f"code: SQL expressions that serve as {name}", is_list=ARGUMENTS[name].is_list)
    for name, twin in TWINS.items()
}
MACROS: dict[str, Macro] = {
    name: replace(entry, arguments=(*entry.arguments, *(TWINS[own] for own in entry.arguments if own in TWINS)))
    for module in _MODULES
    for name, entry in module.MACROS.items()
}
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


def as_texts(values: Mapping[str, str]) -> dict[str, str]:
    """An argument also holds its twin's expressions. The twin then only tells which entries are code."""
    texts = {name: as_text(name, value) for name, value in values.items()}
    for name, twin in TWINS.items():
        if twin in texts and ARGUMENTS[name].is_list:
            own, code = (f"CAST({texts.get(key, 'NULL')} AS VARCHAR[])" for key in (name, twin))
            both = f"list_concat({own}, list_filter({code}, lambda entry: list_contains({own}, entry) IS NOT TRUE))"
            texts[name] = f"CASE WHEN {values[twin]} IS NULL THEN {texts.get(name, 'NULL')} ELSE {both}::VARCHAR END"
        elif twin in texts:
            texts[name] = f"coalesce({texts.get(name, 'NULL')}, {texts[twin]})"
    if "segment" in texts:  # an empty choice in a dashboard is no segment
        texts["segment"] = f"regexp_replace({texts['segment']}, {literal(_NO_ENTRY)}, '')"
    return texts


def entries(arguments: Mapping[str, Any], name: str) -> list[str]:
    """The columns and expressions that a call gives for this argument, in the order of its result."""
    given = (arguments.get(key) or () for key in (name, TWINS[name]))
    return list(dict.fromkeys(entry for value in given for entry in ([value] if isinstance(value, str) else value)))


def cell_names(by: Sequence[str], arguments: Mapping[str, Any]) -> list[str]:
    """The groups and segments that each row of a call's result starts with."""
    is_pooled = str(arguments.get("across_groups")).lower() == "true"
    return [*([] if is_pooled else by), *filter(None, entries(arguments, "segment"))]


def dispatched(macro: str, given: Mapping[str, Any]) -> str:
    """What a dispatcher is called with, for a call of this macro."""
    named = {"estimand": MACROS[macro].estimand, **MACROS[macro].defaults, **given}
    texts = as_texts({name: literal(value) for name, value in named.items() if value is not None})
    values = [f"{identifier(name)} := {text}" for name, text in texts.items()]
    return ", ".join([literal(MACROS[macro].kind), *values])
