"""The designs of a study. Each module of this package is one, under its own name, and holds it as `DESIGN`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from duckipw.errors import one_of

NAMES = tuple(found.name for found in iter_modules(__path__))


def study_design(design: str) -> Any:
    """A `point.StudyDesign`, loaded on first use."""
    return import_module(f"{__name__}.{one_of('design', design, NAMES)}").DESIGN
