"""The parts of a report or a publication that only some fits or questions have.

Each module of this package adds its own `SECTIONS`.
"""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from duckipw.sections.section import Section
from duckipw.spec.calls import MACROS

_MODULES = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__) if found.name != "section"]

SECTIONS: dict[str, Section] = {section.macro: section for module in _MODULES for section in module.SECTIONS}


def options() -> tuple[str, ...]:
    """The arguments of the sections' macros."""
    return tuple(dict.fromkeys(name for macro in SECTIONS for name in MACROS[macro].options))


def applying(request: Mapping[str, Any], arguments: Mapping[str, Any]) -> list[Section]:
    return [section for section in SECTIONS.values() if section.applies(request, arguments)]


def leading(request: Mapping[str, Any]) -> Section | None:
    """The one that answers for a design which has no ipw_att."""
    return next((section for section in applying(request, {}) if section.answer), None)
