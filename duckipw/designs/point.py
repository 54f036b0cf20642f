"""The usual design: a row for each unit, which is treated once or not at all. The others say how they differ."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar

from duckipw.compile.audits import Audits
from duckipw.compile.parts import Plan
from duckipw.compile.stages import Stages
from duckipw.designs import NAMES, study_design
from duckipw.engines.base import Engine, Progress
from duckipw.errors import InputError
from duckipw.fitting.estimate import estimate
from duckipw.fitting.prognoses import save_prognoses
from duckipw.fitting.tables import save_model
from duckipw.frame.bind import bind, read_roles
from duckipw.spec.model import Model
from duckipw.spec.request import Request

# What the designs take, all together. Asking each would import them all.
PARTICULAR = ("unit", "time", "comparison", "base_period", "anticipation", "horizon", "moments")


class StudyDesign:
    takes: ClassVar[tuple[str, ...]] = ()  # those of its arguments that only some designs have
    needs: ClassVar[tuple[str, ...]] = ()
    refuses: ClassVar[Mapping[str, str]] = {}  # common arguments that have no meaning here, each with why
    default_method: ClassVar[str] = "logit"
    has_own_rows: ClassVar[bool] = False  # whether `bind` saves the side table OWN_ROWS, which is then what is fitted
    reuses_groups: ClassVar[bool] = True  # whether a refit can keep the groups that have not changed
    audits: ClassVar[type[Audits]] = Audits  # the queries that the fit runs itself

    def with_defaults(self, request: Request) -> Request:
        """Where they are not the usual ones."""
        return request

    def check(self, request: Request) -> None:
        """Refuse what the request alone rules out."""
        given = [field.name for field in fields(request) if getattr(request, field.name) != field.default]
        for argument in given:
            if argument in self.refuses:
                raise InputError(f"design={request.design!r} takes no {argument}. {self.refuses[argument]}")
            if argument in PARTICULAR and argument not in self.takes:
                homes = [f"design={name!r}" for name in NAMES if argument in study_design(name).takes]
                raise InputError(f"{argument} belongs to {' or '.join(homes)}. Pass that too, or leave it out.")
        if missing := [argument for argument in self.needs if argument not in given]:
            raise InputError(f"design={request.design!r} needs {' and '.join(missing)}.")

    def check_columns(self, engine: Engine, request: Request) -> None:
        """Refuse what the columns' names and types rule out."""
        read_roles(engine, request)

    def bind(self, engine: Engine, request: Request) -> Model:
        """Read the table, and give the model to fit: its rows' roles, terms and nuisance models."""
        return bind(engine, request)

    def estimate(self, engine: Engine, model: Model, groups: Sequence[int], progress: Progress) -> None:
        """Fit these groups, write their scores, and store their models."""
        save_model(engine, model, estimate(engine, model, groups, progress))

    def test_models(self, engine: Engine, model: Model) -> Model:
        """Once the scores are written, store what tells whether the models miss something."""
        return save_prognoses(engine, model)

    def facts(self, model: Model, usual: dict[str, Any]) -> dict[str, Any]:
        """What the templates know of the fit."""
        return usual

    def plans(self, model: Model, usual: Callable[[Stages], dict[str, Plan]]) -> dict[str, Plan]:
        """By kind of macro. `usual` gives those of compile/plans/. A macro without a plan is refused."""
        return usual(Stages(model))


DESIGN = StudyDesign()
