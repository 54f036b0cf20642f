"""A sequence of treatments: in each period a unit is treated or not, for reasons that earlier treatments changed."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from duckipw import limits
from duckipw.compile import fingerprints, sequence
from duckipw.compile.parts import Plan
from duckipw.compile.stages import Stages
from duckipw.designs.point import StudyDesign
from duckipw.engines.base import Engine
from duckipw.errors import InputError
from duckipw.fitting.misfits import save_misfits
from duckipw.frame import sequence as frames
from duckipw.frame.bind import bind
from duckipw.frame.panel import read_two_arms, save_periods
from duckipw.methods import Logit
from duckipw.quoting import identifier
from duckipw.spec.columns import Column
from duckipw.spec.model import Model
from duckipw.spec.nuisance import Dropout, Nuisance, Numerator
from duckipw.spec.request import Request

_TRUNCATES = "That would bring back part of the confounding. For extreme weights, pass horizon."


class Sequence(StudyDesign):
    takes = ("unit", "time", "horizon")
    needs = ("unit", "time")
    refuses: ClassVar[Mapping[str, str]] = {
        "method": "Its models are logistic. spline(x) and interact(a, b) add curves and products.",
        "outcome_model": "ipw_regimes has the argument model, for how the outcome depends on the history.",
        "baseline": "List the earlier value among the covariates, or make the outcome a difference.",
        "key": "unit and time identify a row.",
        "score": "Pass the score's log odds as a covariate.",
        "frequency": "Repeat the units, under names of their own.",
        **dict.fromkeys(("trim", "clip", "cap"), _TRUNCATES),
    }
    has_own_rows = True
    audits = sequence.SequenceAudits

    def check(self, request: Request) -> None:
        super().check(request)
        if request.estimand not in (None, "ATE"):
            raise InputError(sequence.ONLY_THE_ATE)
        if request.horizon is not None and not (type(request.horizon) is int and request.horizon >= 1):
            raise InputError(f"horizon must be a whole number of periods, 1 or more; got {request.horizon!r}.")

    def check_columns(self, engine: Engine, request: Request) -> None:
        frames.read_frame(engine, request)

    def bind(self, engine: Engine, request: Request) -> Model:
        frame = frames.read_frame(engine, request)
        panel, arms = frame.panel, read_two_arms(engine, frame.panel, request)
        periods = save_periods(engine, panel)
        horizon = request.horizon or periods
        exits = frames.check_histories(engine, frame, periods, horizon)
        details = {
            "table": engine.table,
            "unit": panel.unit.sql,
            "time": panel.time.sql,
            "horizon": horizon,
            "timed": sorted(_reading_only(frame, {panel.time.name})),
            "adjusts_nothing": set(frame.covariates.reads) <= {panel.time.name, *frame.past_treatments},
            "skipped": periods - horizon,
            "guarded": fingerprints.of_columns(_guarded(engine, frame)),
        }
        frames.save_rows(engine, frame, arms, periods, horizon, exits)

        of_dropout = [frames.TREATED] * bool(exits) + [frames.LAST] * (horizon in exits)
        covariates = (*frame.request.covariates, *map(identifier, of_dropout))
        model = bind(engine, replace(frame.request, covariates=covariates, outcome=(), missing_outcome=None))
        terms = tuple(
            replace(t, kind="arm", shown=False) if t.covariate in of_dropout else t for t in model.design.terms
        )
        if len(terms) > limits.MAX_SEQUENCE_TERMS:
            raise InputError(
                f"The covariates make {len(terms):,} terms, past a sequence's limit of {limits.MAX_SEQUENCE_TERMS}. "
                "Pool levels, or use fewer covariates."
            )
        # A treatment from before the horizon is a confounder like any other, so the numerator must not read it.
        stabilising = _reading_only(frame, {panel.time.name, *(frame.past_treatments if horizon == periods else ())})
        others = tuple(j for j, term in enumerate(terms) if j and term.covariate not in stabilising)
        nuisances: list[Nuisance] = [model.propensity, Numerator(Logit(), True, model.arms.sql, others)]
        nuisances += [Dropout(Logit(), True, frames.STAYS)] * bool(exits)
        return replace(
            model,
            request=request,
            roles=replace(model.roles, outcomes=panel.roles.outcomes, read=panel.roles.read),
            design=replace(model.design, terms=terms),
            nuisances=tuple(nuisances),
            only_estimand="ATE",
            table_rows=arms.rows,
            details=details,
        )

    def test_models(self, engine: Engine, model: Model) -> Model:
        save_misfits(engine, model)
        return model

    def facts(self, model: Model, usual: dict[str, Any]) -> dict[str, Any]:
        return sequence.facts(model, usual)

    def plans(self, model: Model, usual: Callable[[Stages], dict[str, Plan]]) -> dict[str, Plan]:
        return sequence.plans(model)


def _reading_only(frame: frames.Frame, names: set[str]) -> set[str]:
    """The covariates and interactions that read no other columns."""
    main = {c.column.name for c in frame.covariates.main if names.issuperset(c.column.reads)}
    return main | {f"interact({a}, {b})" for a, b in frame.covariates.interactions if {a, b} <= main}


def _guarded(engine: Engine, frame: frames.Frame) -> list[Column]:
    """What the fit read of the user's table. An expression counts too, as it may look a value up elsewhere."""
    stored, roles = frame.stored(engine), frame.panel.roles
    names = {column.name for column in stored}
    computed = [*(c.column for c in frame.covariates.main), *(lag.of for lag in frame.lags)]
    missing = [Column("", f"({y.without_nan} IS NULL)", "BOOLEAN", y.reads) for y in roles.outcomes]
    return [
        *stored,
        *(column for column in computed if not column.is_stored and names.issuperset(column.reads)),
        *missing[: frame.request.censored],
    ]


DESIGN = Sequence()
