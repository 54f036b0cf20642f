"""Which steps give a call its `biases`: those that the fit stored, or the same found again for its own cells."""

from duckipw.compile.amendments import OTHER_CONTROL
from duckipw.compile.arguments import DROPS, POOLED, SEGMENTED
from duckipw.compile.parts import Choice, Part, file
from duckipw.spec.model import Model


def biases(model: Model, is_judged: str, doubly_robust: str) -> Part:
    """Reads the steps of the audit and of the estimator."""
    main = f"estimand IN {('main', *map(str.lower, model.main_estimands))}"

    def matched(cells: str, stored: bool, applies: bool = True) -> Part:
        facts = {"cells": cells, "is_stored": stored, "applies": applies}
        shifted = {doubly_robust: [file("diagnostics/biases", name="weighted_biases", **facts)]}
        return Choice(shifted if model.modelled_outcomes else {}, [file("diagnostics/biases", name="biases", **facts)])

    options: dict[str, list[Part]] = {is_judged: [matched("groups", True)]}
    if model.roles.by:  # each group has its own prognostic score, and a pooled cell's sums do not tell them apart
        options[f"{POOLED} AND {main} AND NOT ({SEGMENTED} OR {DROPS})"] = [matched("pooled", True)]
        options[POOLED] = [matched("pooled", True, applies=False)]
    swapped = {OTHER_CONTROL: [file("diagnostics/gaps", is_stored=False, other_control=True)]}
    gaps = Choice(swapped if model.method.arms > 2 else {}, [file("diagnostics/gaps", is_stored=False)])
    return Choice(options, [gaps, matched("segments", False)])
