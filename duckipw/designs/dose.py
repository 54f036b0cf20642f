"""A dose: the treatment is an amount, such as a discount, and the answer is a curve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from duckipw import limits
from duckipw.compile import dose
from duckipw.compile.parts import Plan
from duckipw.compile.stages import Stages
from duckipw.designs.point import StudyDesign
from duckipw.engines.base import Engine, Progress
from duckipw.errors import InputError, check_whole
from duckipw.fitting.dose import fit_dose
from duckipw.fitting.dose_prognoses import save_prognoses
from duckipw.frame.bind import bind, read_roles
from duckipw.frame.dose import read_dose
from duckipw.spec.model import Model
from duckipw.spec.request import Request

NO_ARMS = "A dose has no arms. To compare a few of its values, leave out design."
NO_PROBABILITY = "A dose has no probability of treatment. Leave out extreme doses with where."


class Dose(StudyDesign):
    takes = ("moments",)
    refuses: ClassVar[Mapping[str, str]] = {
        "treated": NO_ARMS,
        "control": NO_ARMS,
        "score": "Its weights are fitted. Pass the column as a covariate.",
        "trim": NO_PROBABILITY,
        "clip": NO_PROBABILITY,
        "cap": "Capped weights leave the dose confounded. Leave out extreme doses with where.",
        "baseline": "Pass the earlier value as a covariate, or make the outcome an expression such as after - before.",
        "outcome_model": "Its default weights already balance what a linear model would adjust for.",
        "in_trial": "Its curve is for the rows that were given a dose.",
        "frequency": "Repeat the rows.",
    }
    default_method = "entropy"
    audits = dose.DoseAudits
    reuses_groups = False

    def with_defaults(self, request: Request) -> Request:
        return replace(request, estimand=request.estimand or "ATE")

    def check(self, request: Request) -> None:
        if request.method not in ("entropy", "normal"):
            raise InputError(
                f"design='dose' takes method='entropy' or 'normal'; got {request.described()['method']!r}."
            )
        super().check(request)
        if request.estimand != "ATE":
            raise InputError(dose.ONLY_THE_ATE)
        if request.censored:
            raise InputError("design='dose' takes no missing_outcome='weight'. Pass 'zero' or 'drop'.")
        if request.moments is not None and request.method != "entropy":
            raise InputError("moments belongs to method='entropy'. Leave it out.")
        check_whole("moments", request.moments, 1, limits.MAX_DEGREE)

    def bind(self, engine: Engine, request: Request) -> Model:
        own = read_dose(engine, read_roles(engine, request)[0].treatment)
        model = replace(bind(engine, request, own), only_estimand="ATE")
        size = len(dose.parameters(model)["slopes"])
        if size > limits.MAX_DOSE_PARAMETERS or model.groups * size**2 > limits.MAX_STORED_CELLS:
            raise InputError(
                f"These weights have {size:,} parameters in each of {model.groups:,} groups. The limits are "
                f"{limits.MAX_DOSE_PARAMETERS:,} parameters, and {limits.MAX_STORED_CELLS:,} on groups x parameters "
                "squared. Pool levels, or use fewer covariates or groups."
            )
        return model

    def estimate(self, engine: Engine, model: Model, groups: Sequence[int], progress: Progress) -> None:
        fit_dose(engine, model, progress)

    def test_models(self, engine: Engine, model: Model) -> Model:
        return save_prognoses(engine, model)

    def facts(self, model: Model, usual: dict[str, Any]) -> dict[str, Any]:
        return usual | dose.facts(model)

    def plans(self, model: Model, usual: Callable[[Stages], dict[str, Plan]]) -> dict[str, Plan]:
        return dose.plans(Stages(model))


DESIGN = Dose()
