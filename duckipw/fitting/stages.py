"""The steps of a fit, on any engine: bind, estimate, store the model, judge the balance."""

from dataclasses import replace

from duckipw.compile import slots
from duckipw.engines.base import Engine, Progress
from duckipw.fitting import reuse
from duckipw.fitting.estimate import estimate
from duckipw.fitting.tables import save_model
from duckipw.frame.bind import bind, read_roles
from duckipw.spec.model import Model
from duckipw.spec.request import Request


def check(engine: Engine, request: Request) -> None:
    """Refuse what the columns' names and types already rule out."""
    read_roles(engine, request)


def prepare(engine: Engine, request: Request, table_name: str, progress: Progress) -> Model:
    """Read the table and check the request against it. The table is not yet changed."""
    progress("Reading the columns", 0, 0)
    canary = engine.rows(f"SELECT {slots.CANARY}")[0][0] if engine.dialect.hash_may_change else None
    return replace(bind(engine, request), table_name=table_name, canary=canary)


def complete(engine: Engine, model: Model, earlier: reuse.Earlier | None, progress: Progress) -> tuple[Model, int]:
    """Write the scores and the side tables. Also returns how many groups had to be fitted."""
    kept: set[int] = set()
    if earlier and (comparable := reuse.aligned(model, earlier)):
        model = comparable
        kept = reuse.unchanged_groups(engine, model, earlier)
    groups = [group for group in range(model.groups) if group not in kept]
    save_model(engine, model, estimate(engine, model, groups, progress))
    if earlier and kept:
        reuse.carry_over(engine, model, earlier)

    progress("Checking balance", 0, 0)
    ((failures,),) = engine.rows(f"SELECT count(*) FROM {engine.side('failures')}")
    model = replace(model, all_scored=not (failures or model.arms.rows_without or model.request.trim))
    queries = engine.install(model)
    for name in [*["caps"] * bool(model.request.cap), "arm_sums", "fingerprints", "verdicts"]:
        engine.save_query(name, queries[name])
    return model, len(groups)
