"""A model as JSON holds it, and back. All of a fit's SQL can be rendered again from its record."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from duckipw.methods import Method
from duckipw.spec.columns import Column
from duckipw.spec.design import Arms, Category, Design, Term
from duckipw.spec.flaws import Flaw
from duckipw.spec.model import Model, Roles
from duckipw.spec.nuisance import Nuisance
from duckipw.spec.request import Request, stored_request
from duckipw.spec.scoring import Scoring
from duckipw.version import RELEASE


def record_of(model: Model) -> dict[str, Any]:
    return {
        "release": RELEASE,
        "request": model.request.described(),
        "arms": list(model.arms.labels),
        "model": _plain(model),
    }


def model_of(record: Mapping[str, Any]) -> Model:
    bases: list[type] = [Model, Roles, Column, Arms, Design, Category, Term, Nuisance, Method, Scoring, Flaw]
    classes = {kind.__name__: kind for base in bases for kind in _family(base)}

    def restored(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(restored, value))
        if not isinstance(value, dict):
            return value
        parts = {name: restored(part) for name, part in value.items()}
        kind = parts.pop("class", None)
        return stored_request(record["request"]) if kind == "Request" else classes[kind](**parts) if kind else parts

    return restored(record["model"])


def _plain(value: Any) -> Any:
    """Fields at their defaults are left out."""
    if isinstance(value, Request):
        return {"class": "Request"}
    if is_dataclass(value):
        given = {f.name: getattr(value, f.name) for f in fields(value) if getattr(value, f.name) != f.default}
        return {"class": type(value).__name__, **{name: _plain(part) for name, part in given.items()}}
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _family(kind: Any) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _family(subclass)
