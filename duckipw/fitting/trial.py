"""The score test of the trial model: does a curve or a product foretell who is in the trial, beyond that model?"""

from dataclasses import replace

from duckipw.engines.base import Engine
from duckipw.fitting.prognoses import save_prognoses
from duckipw.methods import Method
from duckipw.spec.design import Arms
from duckipw.spec.estimands import TRIAL_LABELS
from duckipw.spec.model import Model
from duckipw.spec.nuisance import Propensity, Reader


class Membership(Propensity):
    """The trial model, as the propensity model of being in the trial."""

    def columns(self, read: Reader) -> dict[str, str]:
        return super().columns(lambda _: read("trial"))


def save_trial_misfits(engine: Engine, model: Model) -> None:
    """Call this before `save_prognoses`, whose test and side tables it borrows."""
    side = f"CASE WHEN {model.read('trial')} IS NULL THEN -1 WHEN {model.arms.sql} < 0 THEN 0 ELSE 1 END"
    # A group that failed has rows on neither side.
    sides = Arms(TRIAL_LABELS, side, 1, (model.arms.rows_without, sum(model.arms.counts)), rows_without=1)
    membership = replace(
        model,
        request=replace(model.request, in_trial=None, missing_outcome=None),
        roles=replace(model.roles, outcomes=()),
        arms=sides,
        nuisances=(Membership(Method(), False, side),),
        all_scored=True,
    )
    save_prognoses(engine, membership)
    engine.save_query("trial_misfits", f"SELECT group_id, cause FROM {engine.side('causes')} WHERE role = 'misfit'")
