"""What a fit with in_trial changes in the usual plans. sql/transport/ has its steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from duckipw.compile.messages import judgement
from duckipw.compile.parts import Choice, Part, Plan, among
from duckipw.quoting import literal
from duckipw.spec.estimands import TRIAL_LABELS, TRIAL_POPULATION
from duckipw.spec.model import Model

ANSWERED = (
    "effect placebo means bootstrap heterogeneity influence balance diagnostics weights model calibration overlap "
    "survival hazard_ratio quantiles roi"
)


def facts(model: Model) -> dict[str, Any]:
    if not model.request.in_trial:
        return {"transported": False, "judged_rows": "weighted"}
    return {
        "transported": True,
        "judged_rows": "arms_and_populations",
        "lists_populations": True,
        "TRIAL_POPULATION": TRIAL_POPULATION,
        "trial_labels": list(map(literal, TRIAL_LABELS)),
        "sampling_weight": f"CASE WHEN {model.read('trial')} IS NOT NULL THEN {model.weight_sql} ELSE 0 END",
        "offers_auto": False,
        "judgement": partial(judgement, wording="_in_trial"),
    }


def listing(model: Model, part: Callable[..., Part]) -> Part:
    """Only the checks have a row for the two populations."""
    if not model.request.in_trial:
        return part()
    checks = among(["balance", "diagnostics"])
    return Choice({checks: [part(lists_populations=True)]}, [part(lists_populations=False)])


def plans(model: Model, usual: dict[str, Plan]) -> dict[str, Plan]:
    if not model.request.in_trial:
        return usual
    refusals = [
        (
            "estimand NOT IN ('main', 'ate')",
            "A fit with in_trial has one population, the rows outside the trial. ipw_ate is the effect on them.",
        ),
        ("baseline <> ''", "A fit with in_trial takes no baseline. Refit with the earlier value among the covariates."),
    ]
    return {kind: replace(usual[kind], refusals=[*refusals, *usual[kind].refusals]) for kind in ANSWERED.split()}
