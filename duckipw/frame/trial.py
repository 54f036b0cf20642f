"""in_trial: which rows were in the test. The others are the population, and need only covariates."""

from dataclasses import replace

from duckipw.engines.base import Engine
from duckipw.errors import InputError, row_count
from duckipw.methods import BALANCING, Cbps, Logit
from duckipw.spec.columns import Column
from duckipw.spec.design import Arms
from duckipw.spec.model import Roles
from duckipw.spec.nuisance import Nuisance, OutcomeModel, Trial
from duckipw.spec.request import Request


def treatment_in_trial(engine: Engine, roles: Roles) -> Column:
    """The treatment, as NULL outside the trial and nowhere else: so arm -1 is the rows outside."""
    trial, treatment = roles.in_trial, roles.treatment
    if not trial:
        return treatment
    flag, subject = trial.as_number, f"in_trial {trial.name!r}"
    ((unclear, inside, outside, armless),) = engine.rows(
        f"""SELECT count_if({flag} IS NULL OR {flag} NOT IN (0, 1)), count_if({flag} = 1), count_if({flag} = 0),
        count_if({flag} = 1 AND {treatment.without_nan} IS NULL) FROM {engine.table}"""
    )
    if unclear:
        raise InputError(
            f"{subject} is NULL, or neither true nor false, in {row_count(unclear)}. If those rows are outside the "
            f"trial, pass coalesce({trial.name}, false)."
        )
    if not (inside and outside):
        raise InputError(
            f"{subject} is {'true' if inside else 'false'} in every row. The table needs the rows of the trial and "
            "those to carry its effect to."
        )
    if armless:
        raise InputError(
            f"The treatment {treatment.name!r} is NULL in {row_count(armless)} of the trial. Give them their arm, "
            "count them as outside the trial, or leave them out with where."
        )
    return replace(treatment, sql=f"(CASE WHEN {flag} = 1 THEN {treatment.sql} END)")


def with_trial(models: list[Nuisance], request: Request, arms: Arms) -> list[Nuisance]:
    """The usual models, on the trial's rows, and the model of being in it. A balancing method fits that one too."""
    if not request.in_trial:
        return models
    method = Cbps(2, "ATU") if request.method in BALANCING else Logit()
    weighting = [replace(model, within_trial=True) for model in models if not isinstance(model, OutcomeModel)]
    return [*weighting, Trial(method, True, f"CAST({arms.sql} >= 0 AS DOUBLE)"), *models[len(weighting) :]]
