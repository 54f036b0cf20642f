"""The stages of a fit, on any engine: bind, estimate, store the model, judge the balance."""

import math
from dataclasses import replace

from duckipw.compile.audits import Audits
from duckipw.compile.facts import facts_of
from duckipw.compile.fingerprints import CANARY
from duckipw.designs import study_design
from duckipw.engines.base import Engine, Progress
from duckipw.errors import InputError
from duckipw.fitting import reuse
from duckipw.fitting.trial import save_trial_misfits
from duckipw.spec.model import Model
from duckipw.spec.request import Request


def prepare(engine: Engine, request: Request, table_name: str, progress: Progress) -> Model:
    """Read the table and check the request against it. The table is not yet changed."""
    progress("Reading the columns", 0, 0)
    canary = engine.rows(f"SELECT {CANARY}")[0][0] if engine.dialect.hash_may_change else None
    return replace(study_design(request.design).bind(engine, request), table_name=table_name, canary=canary)


def complete(engine: Engine, model: Model, earlier: Model | None, progress: Progress) -> tuple[Model, int]:
    """Write the scores and the side tables. Also returns how many groups had to be fitted."""
    kept: set[int] = set()
    study = study_design(model.request.design)
    if earlier and study.reuses_groups and (comparable := reuse.aligned(model, earlier)):
        model = comparable
        engine.save_steps("fingerprints", _audits(engine, model).fingerprints())
        kept = reuse.unchanged_groups(engine, model, earlier)
    if model.scores:  # first, so that a file which changes during the fit leaves it stale
        engine.save_steps("fingerprints", _audits(engine, model).fingerprints())
    groups = [group for group in range(model.groups) if group not in kept]
    study.estimate(engine, model, groups, progress)
    if earlier and kept:
        reuse.carry_over(engine, model, earlier)

    progress("Checking balance", 0, 0)
    ((failures,),) = engine.rows(f"SELECT count(*) FROM {engine.side('failures')}")
    model = replace(model, all_scored=not (failures or model.arms.rows_without or model.request.trim))
    if model.request.in_trial:
        save_trial_misfits(engine, model)
    model = engine.settle(study.test_models(engine, model))
    audits = _audits(engine, model)
    for name, steps in audits.queries().items():
        if not (model.scores and name == "fingerprints"):
            engine.save_steps(name, steps)
    return replace(model, fingerprint=_totals(engine)), len(groups)


def check_repeatable(engine: Engine, model: Model) -> None:
    """Refuse a view that gives other rows at each reading: its fit would be stale from the start."""
    engine.save_steps("fingerprints", _audits(engine, model).fingerprints())
    for name, total in _totals(engine).items():
        if not name.startswith("hashed") and not math.isclose(total, model.fingerprint[name], rel_tol=1e-11):
            raise InputError(
                "The rows differ from one reading to the next, as with random(), a sample, or a LIMIT without an "
                "ORDER BY. Make them repeatable, or pass into without write_scores, to fit a copy."
            )


def _totals(engine: Engine) -> dict[str, float]:
    digests = [name for name in engine.columns(f"FROM {engine.side('fingerprints')}") if name != "group_id"]
    sums = (f"{'fsum' if name.startswith('checksum') else 'sum'}({name})" for name in digests)
    (totals,) = engine.rows(f"SELECT {', '.join(sums)} FROM {engine.side('fingerprints')}")
    return {
        name: total if isinstance(total, float) else int(total) for name, total in zip(digests, totals, strict=True)
    }


def _audits(engine: Engine, model: Model) -> Audits:
    return study_design(model.request.design).audits(model, facts_of(model, engine.table, engine.side, engine.dialect))
