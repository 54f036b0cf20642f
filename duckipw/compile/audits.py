"""The queries that a fit runs itself, for what does not depend on the outcome. They use the macros' own files."""

from collections.abc import Mapping
from typing import Any

from duckipw.compile import fingerprints
from duckipw.compile.facts import has_long_terms
from duckipw.compile.templates import Step, needed, render
from duckipw.spec.estimands import NO_FOCAL_ARM, Population
from duckipw.spec.model import Model

ODDS = Population(-1, "odds", NO_FOCAL_ARM)


class Audits:
    def __init__(self, model: Model, facts: Mapping[str, Any]) -> None:
        self.model, self.facts = model, facts
        self.main = model.populations(model.main_estimands)

    def fingerprints(self) -> list[Step]:
        """One row for each group."""
        digests = ["hashed"] if self.model.canary is None else ["hashed", "checksum"]
        by_group, outcomes = bool(self.model.roles.by), fingerprints.outcomes(self.model)
        summed = self._file("rows/fingerprints", digests=digests, outcomes=outcomes, by_group=by_group)
        return [*self._file("rows/source", numbered=False), *summed, Step("", "SELECT * FROM fingerprints")]

    def queries(self) -> dict[str, list[Step]]:
        """For each side table, in the order in which they must be made."""
        model, request, long = self.model, self.model.request, has_long_terms(self.model)
        mixes = model.method.arms == 2 and not (
            request.balancing or request.cap or request.censored or request.in_trial
        )
        plain = "" if model.all_scored and model.weight_sql == "1e0" else "base_weight * "
        summed = [
            *self._weights([ODDS._asdict()] if mixes else self.main, capped=bool(request.cap)),
            *self._file("diagnostics/arm_sums", name="odds_sums" if mixes else "arm_sums", plain=plain),
            *self._file("diagnostics/terms", pooled=False),
            *self._file("diagnostics/long_sums", name="long_odds_sums" if mixes else "long_sums") * long,
            *self._file("diagnostics/odds", populations=self.main) * mixes,
        ]
        names = self._file("rows/contrast_names", populations=self.main)
        judged = [Step("arguments", "SELECT false AS segmented, false AS pooled, false AS partial"), *names]
        queries = {"arm_sums": summed} | ({"cluster_counts": summed} if model.roles.cluster else {})
        queries |= {"long_sums": summed} if long else {}
        queries["gaps"] = [*names, *self._file("diagnostics/gaps", is_stored=True)]
        queries["comparisons"] = [*summed, *names, *self._file("diagnostics/comparisons", long=long)]
        judged += self._weights(self.main, capped=bool(request.cap)) if model.flaws else []
        queries["verdicts"] = [*judged, *self._file("diagnostics/figures"), *self._file("diagnostics/verdicts")]
        if request.cap:
            uncapped = self._weights(model.populations(model.estimands), capped=False)
            queries = {"caps": [*uncapped, *self._file("weights/caps")]} | queries
        saving = {name: self._saving(name, steps, list(queries)[:k]) for k, (name, steps) in enumerate(queries.items())}
        return {"fingerprints": self.fingerprints(), **saving}

    def _saving(self, name: str, steps: list[Step], saved: list[str]) -> list[Step]:
        """The query for one step, which reads the `saved` ones from their tables."""
        read = [Step(other, f"SELECT * FROM {self.facts['stored'](other)}") for other in saved]
        return needed([*read, *(step for step in steps if step.name not in saved), Step("", f"SELECT * FROM {name}")])

    def _weights(self, populations: list[dict[str, Any]], capped: bool) -> list[Step]:
        """As for a call that names nothing, and needs no guard."""
        group, source = ("_ipw_group", "grouped") if self.model.roles.by else ("0", "source")
        unnamed = {"cell_group": group, "segment": 0, "outcome_id": 1, "raw_y": "0e0", "raw_per": "1e0"}
        asked = ", ".join(f"{value} AS _ipw_asked_{name}" for name, value in unnamed.items())
        return [
            Step("guard", "SELECT true AS _ipw_is_fresh"),
            *self._file("rows/source", numbered=False),
            Step("asked", f"SELECT *, {asked} FROM {source}", "rows"),
            *self._file("rows/units", missing=None),
            *self._file("rows/counted", rows="counted") * bool(self.model.roles.frequency),
            *self._file("weights/weighted", populations=populations, capped=capped),
        ]

    def _file(self, path: str, **facts: Any) -> list[Step]:
        return render(path, {**self.facts, **facts})
