"""A staggered roll-out: units are followed over periods, and each one that is treated stays treated."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from duckipw import limits
from duckipw.compile import fingerprints, rollout
from duckipw.compile.parts import Plan
from duckipw.compile.stages import Stages
from duckipw.compile.templates import Step, as_query, render
from duckipw.designs.point import StudyDesign
from duckipw.engines.base import OWN_ROWS, Engine
from duckipw.errors import InputError, check_whole
from duckipw.frame import cells
from duckipw.frame.bind import bind
from duckipw.frame.panel import Panel, read_panel, read_two_arms, save_periods
from duckipw.frame.settings import behind_outcomes
from duckipw.quoting import identifier, literal
from duckipw.spec.design import Arms
from duckipw.spec.model import Model
from duckipw.spec.request import Request
from duckipw.spec.scoring import Scoring


class Rollout(StudyDesign):
    takes = ("unit", "time", "comparison", "base_period", "anticipation")
    needs = ("unit", "time")
    refuses: ClassVar[Mapping[str, str]] = {
        "baseline": "Each cohort's baseline is its own earlier period.",
        "key": "unit and time identify a row.",
        "score": "Each cohort needs a score of its own. Pass the column as a covariate.",
        "frequency": "Repeat the units, under names of their own.",
    }
    has_own_rows = True

    def with_defaults(self, request: Request) -> Request:
        return replace(request, estimand=request.estimand or "ATT") if request.balancing else request

    def check(self, request: Request) -> None:
        super().check(request)
        check_whole("anticipation", request.anticipation, 0, limits.MAX_PERIODS - 1)
        if request.estimand not in (None, "ATT"):
            raise InputError(rollout.ONLY_THE_ATT)
        if request.censored:
            raise InputError("design='rollout' takes no missing_outcome='weight'. Pass 'zero' or 'drop'.")
        if request.auto:
            raise InputError("design='rollout' takes no method='auto'. Pass method='entropy' and an outcome_model.")
        if request.outcome_model == "logit":
            raise InputError("In a roll-out the outcome model is of a change. Use outcome_model='linear'.")

    def check_columns(self, engine: Engine, request: Request) -> None:
        read_panel(engine, request)

    def bind(self, engine: Engine, request: Request) -> Model:
        panel, table = read_panel(engine, request), engine.table
        arms, periods = read_two_arms(engine, panel, request), save_periods(engine, panel)
        changing = cells.save_starts(engine, panel, arms, periods)
        cells.save_cells(engine, panel, request, periods, changing)
        cells.save_rows(engine, panel, request, changing)

        by = (*request.by, cells.COHORT, cells.TIME)
        key = (panel.unit.name,) if request.learner else ()  # it decides a row's fold
        model = bind(engine, replace(request, by=by, key=key, treated=None, control=None))
        cells.number_cells(engine, panel, request, periods)
        *own, cohort, time = model.roles.by
        # Calls read an outcome from the user's table, where it may be an expression.
        outcomes = zip(model.roles.outcomes, panel.roles.outcomes, strict=True)
        roles = replace(
            model.roles,
            by=(*own, replace(cohort, name="cohort"), replace(time, name="time")),
            outcomes=tuple(replace(kept, reads=given.reads) for kept, given in outcomes),
        )
        details = {
            "periods": periods,
            "is_uneven": cells.is_uneven(engine, panel),
            "identity": [column.identity() for column in panel.identity],
            "own_identity": [column.identity(identifier(column.name)) for column in panel.identity],
            "time": panel.time.sql,
            "guarded": _guarded(engine, table, model, panel, arms),
        }
        model = replace(model, request=request, roles=roles, arms=replace(model.arms, labels=arms.labels))
        return replace(model, only_estimand="ATT", table_rows=arms.rows, details=details)

    def facts(self, model: Model, usual: dict[str, Any]) -> dict[str, Any]:
        request = model.request
        base = None if request.base_period == "varying" else -1 - (request.anticipation or 0)
        return usual | {
            "table": usual["stored"](OWN_ROWS),
            "where": "",
            "offers_auto": False,
            "unadjusted": not request.covariates,
            "has_baseline": True,
            "allows_few_clusters": True,  # a cohort is often one cluster; sql/rollout/verdicts.sql judges that
            "panel": {**model.details, "rows": usual["table"] + usual["where"], "base_event_time": base},
            "judged_outcomes": "aggregate_verdicts AS verdicts JOIN outcome_names USING (outcome_id)",
        }

    def plans(self, model: Model, usual: Callable[[Stages], dict[str, Plan]]) -> dict[str, Plan]:
        return rollout.plans(model, usual)


def _guarded(engine: Engine, table: str, model: Model, panel: Panel, arms: Arms) -> dict[str, Any]:
    """The facts by which the guard tells that the user's table is still as it was fitted."""
    roles = replace(panel.roles, by=(), key=(*panel.identity, panel.time))
    seen = replace(model, roles=roles, arms=arms, scores=(Scoring("*"),))  # it holds no scores
    seen = replace(seen, settings=behind_outcomes(engine, roles))
    facts = fingerprints.facts_of(seen, engine.dialect) | {"outcomes": fingerprints.outcomes(seen), "by": []}
    summed = render("rows/fingerprints", facts | {"digests": ["hashed", "checksum"], "by_group": False})
    query = as_query([Step("source", f"SELECT * FROM {table}"), *summed, Step("", "SELECT * FROM fingerprints")])
    found = dict(zip(engine.columns(query), map(literal, engine.rows(query)[0]), strict=True))
    kept = {name: facts[name] for name in ("fingerprinted", "row_sum", "stand_ins", "outcomes", "by", "looks_up")}
    return kept | {"fingerprint": found, "n_rows": arms.rows, "misread": fingerprints.may_be_misread(seen)}


DESIGN = Rollout()
