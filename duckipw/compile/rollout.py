"""The plans of a roll-out: sql/rollout/, around the shared stages."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from duckipw.compile import amendments, arguments, baselines
from duckipw.compile.arguments import DROPS, ESTIMATES, SEGMENTED
from duckipw.compile.facts import bucketed, has_long_terms, outcome_blocks, weight_blocks
from duckipw.compile.parts import ASKED, Choice, Part, Plan, Written, file, when
from duckipw.compile.stages import BOOTSTRAP, RESAMPLES, ZEROES, Stages
from duckipw.quoting import literal
from duckipw.spec.model import Model
from duckipw.status import STATUSES

ONLY_THE_ATT = "A roll-out gives the effect on the treated, and no other estimand. Ask for the ATT."
RANKED = literal(list(STATUSES))
AGGREGATED = ("effect", "means", "bootstrap", "heterogeneity")  # over all treated periods
BY_MODEL = ("balance", "diagnostics", "model", "calibration", "overlap")
REFUSALS = [
    ("estimand NOT IN ('att', 'main')", ONLY_THE_ATT),
    ("per <> ''", "A roll-out takes no per. Store each period's rate as a column, and make that the outcome."),
    (amendments.CAPPED, "A roll-out takes no cap_outcome. Make the outcome an expression such as least(revenue, 500)."),
    (f"len({baselines.GIVEN}) > 0", "A roll-out takes no baseline: each cohort's is its own earlier period."),
]
GRAIN = """CASE kind WHEN 'event_study' THEN "aggregate" ELSE 'all' END"""
AGGREGATION = Written("aggregation", f"format('SELECT ''{{}}'' AS grain, {{}} AS drops', {GRAIN}, {DROPS})")


def plans(model: Model, usual: Callable[[Stages], dict[str, Plan]]) -> dict[str, Plan]:
    found = usual(RolloutStages(model))
    chosen = {kind: found[kind] for kind in (*AGGREGATED, *BY_MODEL)}
    effects = found["effect"]
    chosen["event_study"] = Plan(
        [*effects.parts, file("rollout/event_study", statuses=RANKED)],
        "event_study",
        "outcome_id, cohort, event_time, time",
    )
    return {
        kind: replace(
            plan, refusals=[*REFUSALS, *plan.refusals], by=None if kind in BY_MODEL else len(model.request.by)
        )
        for kind, plan in chosen.items()
    }


class RolloutStages(Stages):
    """The fitted rows come from a side table, and only the outcomes from the user's."""

    @cached_property
    def rows(self) -> list[Part]:
        def compared(zeroes: bool) -> list[Part]:
            apart, together = (
                [file("rollout/compared", changes=True, zeroes=zeroes, segmented=s)] for s in (True, False)
            )
            return [Choice({SEGMENTED: apart}, together)]

        model = self.model
        return [
            arguments.values(model),
            arguments.outcome_names(model),
            file("rollout/panel"),
            ASKED,
            *amendments.of_asked(model),
            self._guard(**model.details["guarded"]),
            Choice(
                {
                    f"NOT {ESTIMATES}": [file("rollout/compared", changes=False, zeroes=False)],
                    ZEROES: compared(zeroes=True),
                },
                compared(zeroes=False),
            ),
            self._units(asked="compared"),
        ]

    @cached_property
    def is_judged(self) -> str:
        """An effect is judged model by model, even across groups."""
        return f"({super().is_judged} OR {ESTIMATES} AND NOT ({SEGMENTED} OR {DROPS}))"

    @cached_property
    def audit(self) -> Part:
        long = has_long_terms(self.model)
        by_model = [
            self.contrast_names,
            file("diagnostics/arm_sums", name="arm_sums", plain="base_weight * "),
            file("diagnostics/terms", pooled=False),
            *[file("diagnostics/long_sums", name="long_sums")] * long,
            file("diagnostics/comparisons", long=long),
        ]
        return Choice({ESTIMATES: [when(f"NOT {self.is_judged}", *by_model)]}, [super().audit])

    @cached_property
    def estimator(self) -> Part:
        return Choice({}, [AGGREGATION, file("rollout/cells"), self._by_models(_estimates)])

    @cached_property
    def inference(self) -> Part:
        model = self.model
        unit = "cluster" if model.roles.cluster else "unit_key"
        bucket = bucketed(unit, model.clusters or (model.table_rows or 0) // model.details["periods"])

        def influence(unit: str) -> Part:
            return self._by_models(lambda blocks, _: [file("rollout/influence", blocks=blocks, unit=unit)])

        bootstrap = [influence(bucket), file("rollout/variances", resampled=True), *BOOTSTRAP]
        variances = Choice({RESAMPLES: bootstrap}, [influence(unit), file("rollout/variances", resampled=False)])
        return Choice({}, [variances, file("rollout/draws"), file("rollout/verdicts", statuses=RANKED)])

    @cached_property
    def biases(self) -> Part:
        return file("rollout/biases")

    def _by_models(self, parts: Callable[[list[dict[str, Any]], bool], list[Part]]) -> Part:
        """`parts` takes the blocks of coefficients that the errors allow for, and whether the outcome is modelled."""
        model, fixed, weights = self.model, arguments.is_fixed(self.model), weight_blocks(self.model)
        plain = Choice({fixed: parts([], False)}, parts(weights, False))
        if not model.modelled_outcomes:
            return plain
        of_controls = outcome_blocks(model)[:1]
        return Choice(
            {self.doubly_robust: [Choice({fixed: parts([], True)}, parts(weights + of_controls, True))]}, [plain]
        )


def _estimates(blocks: list[dict[str, Any]], modelled: bool) -> list[Part]:
    directions = [file("inference/directions", blocks=blocks, summed=True)] if blocks else []
    return [file("rollout/estimator", blocks=blocks, modelled=modelled), *directions]
