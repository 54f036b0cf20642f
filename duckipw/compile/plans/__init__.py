"""Which files of sql/ make up each macro's query. Each module of this package adds its own `plans`."""

from importlib import import_module
from pkgutil import iter_modules

from duckipw.compile import transport
from duckipw.compile.parts import Plan
from duckipw.compile.stages import Stages
from duckipw.designs import study_design
from duckipw.spec.model import Model

_MODULES = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__)]


def plans_of(model: Model) -> dict[str, Plan]:
    """By kind of macro. One that has no meaning for this fit has no plan."""
    return transport.plans(model, study_design(model.request.design).plans(model, _usual))


def _usual(stages: Stages) -> dict[str, Plan]:
    return {kind: plan for module in _MODULES for kind, plan in module.plans(stages).items()}
