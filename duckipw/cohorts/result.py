"""What `cohort` returns."""

from dataclasses import dataclass, field
from typing import Any

from duckipw import api
from duckipw.cohorts.recipe import Recipe
from duckipw.errors import InputError
from duckipw.results import Fit

NOTES = {
    "not_yet_customer": "Left out, as not yet customers: {:,}.",
    "horizon_open": "Left out, as the events end before the horizon does: {:,}. Wait, shorten horizon, or pass "
    "observed_until if the events are complete to a later time.",
    "short_history": "Left out, as the events begin after the earliest window does: {:,}. Shorten lookback or "
    "horizon, or pass observed_from if the events are complete from an earlier time.",
    "in_other_campaign": "Left out, as another campaign was running for them: {:,}.",
    "never_sent": "Left out, as their campaign was sent to nobody: {:,}.",
    "treated_left_out": "Treated among those left out: {:,}. Totals do not include them.",
    "unknown_units": "Sent a campaign but not listed in units, and so left out: {:,}.",
    "repeated_sends": "Repeated sends, counted once: {:,}.",
}


@dataclass(frozen=True, repr=False)
class Cohort:
    database: Any
    recipe: Recipe
    sql: str  # one query that gives the table's rows
    counts: list[dict[str, Any]] = field(default_factory=list)  # one for each campaign
    written: bool = False  # not if the table had these rows already

    @property
    def covariates(self) -> list[str]:
        return self.recipe.covariates

    @property
    def outcomes(self) -> list[str]:
        return self.recipe.outcomes("after")

    @property
    def before(self) -> list[str]:
        """The outcomes over as many days before the start, for a placebo or a baseline."""
        return self.recipe.outcomes("before")

    @property
    def rows(self) -> int:
        return self._total("n_treated") + self._total("n_control")

    @property
    def notes(self) -> list[str]:
        return [note.format(total) for name, note in NOTES.items() if (total := self._total(name))]

    @property
    def arguments(self) -> dict[str, Any]:
        """For duckipw.fit. A unit is in many campaigns, so its rows are not independent."""
        unit, campaign = self.recipe.unit, self.recipe.campaign
        several = sum(bool(row["n_treated"] + row["n_control"]) for row in self.counts) > 1
        named = {"treatment": "treated", "covariates": self.covariates, "outcome": self.outcomes, "key": [unit]}
        return named | ({"by": [campaign], "cluster": [unit]} if several else {})

    def fit(self, **arguments: Any) -> Fit:
        """Fit the table, with one model for each campaign. Takes the arguments of duckipw.fit."""
        if not self.recipe.into:
            raise InputError("This cohort was only counted. Pass into, the name of a table for it.")
        return api.fit(self.database, self.recipe.into, **self.arguments | arguments)

    def __repr__(self) -> str:
        size = f"{self.recipe.into or 'The cohort'}: {self.rows:,} rows, {self._total('n_treated'):,} of them treated."
        return "\n".join([size, *self.notes])

    def _total(self, name: str) -> int:
        return sum(row[name] for row in self.counts)
