"""Causal effects by inverse probability weighting, inside DuckDB."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from duckipw.errors import FitError, InputError, IpwError, StaleError, StorageError
from duckipw.version import RELEASE

if TYPE_CHECKING:
    from duckipw.api import drop, fit, load
    from duckipw.cohorts import cohort
    from duckipw.jobs.refitting import refit
    from duckipw.publishing import publish
    from duckipw.results import Fit
    from duckipw.selection import select_covariates

__version__ = RELEASE
__all__ = [
    "Fit",
    "FitError",
    "InputError",
    "IpwError",
    "StaleError",
    "StorageError",
    "cohort",
    "drop",
    "fit",
    "load",
    "publish",
    "refit",
    "select_covariates",
]

# Imported on first use, so that `import duckipw` and `duckipw --help` stay quick.
_HOMES = {
    "fit": "api",
    "load": "api",
    "drop": "api",
    "refit": "jobs.refitting",
    "Fit": "results",
    "select_covariates": "selection",
    "publish": "publishing",
    "cohort": "cohorts",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'duckipw' has no attribute {name!r}")
    return getattr(import_module(f"duckipw.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
