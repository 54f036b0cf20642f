"""`check`: what a scheduler should stop for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from duckipw import inventory, sections
from duckipw.errors import InputError, StaleError, did_you_mean
from duckipw.jobs import freshness
from duckipw.results import Fit
from duckipw.spec.calls import entries
from duckipw.status import STATUSES


@dataclass(frozen=True)
class Finding:
    table: str
    fit: str | None
    status: str  # one of STATUSES, 'stale', or 'error' where a macro cannot run
    message: str
    group: str | None = None
    estimand: str | None = None
    outcome: str | None = None

    def __str__(self) -> str:
        about = filter(None, (inventory.label(self.table, self.fit), self.group, self.estimand, self.outcome))
        return f"{', '.join(about)}: {self.status}. {self.message}"


def check(
    database: Any,
    table: str | None = None,
    *,
    name: str | None = None,
    accept: str | Sequence[str] | None = (),
    estimand: str | None = None,
    **arguments: Any,
) -> list[Finding]:
    """Every stale fit, and every effect whose status is not ok. An empty list is a pass.

    Args:
        database: a path, which is opened read-only; a DuckDB connection, a SparkSession or a Fit.
        table, name: which fits to check; default: all.
        accept: statuses to let pass. Stale scores never pass.
        estimand: default: each fit's own.
        arguments: those of the effect macros, such as outcome, segment or missing_outcome.
    """
    accepted = {"ok", *([accept] if isinstance(accept, str) else accept or ())}
    for status in accepted - set(STATUSES):
        hint = "Refit instead." if status in ("stale", "error") else did_you_mean(str(status), STATUSES)
        raise InputError(f"{status!r} is not a status that can be accepted. {hint}")
    given = {key: value for key, value in arguments.items() if value is not None}
    with inventory.chosen_fits(database, table, name) as fits:
        return [found for fit in fits for found in _findings(fit, estimand, given) if found.status not in accepted]


def _findings(fit: Fit, estimand: str | None, arguments: Mapping[str, Any]) -> Iterator[Finding]:
    asked = False  # whether an error could come from the caller's arguments
    try:
        if problem := freshness.problem(fit):
            raise problem.error
        checks = fit.rows("diagnostics")
        asked = bool(estimand or arguments)
        has_outcome = fit.request["outcome"] or entries(arguments, "outcome")
        if has_outcome and (own := sections.leading(fit.request)):
            rows = list(filter(own.decides, fit.rows(own.macro, estimand=estimand, **arguments)))
        elif has_outcome:
            rows = fit.rows(inventory.effect_macro(estimand or checks[0]["estimand"]), **arguments)
        else:
            rows = fit.rows("diagnostics", estimand=estimand, **arguments) if asked else checks
    except (StaleError, InputError) as error:
        if asked and isinstance(error, InputError):
            raise
        yield Finding(fit.table, fit.name, "stale" if isinstance(error, StaleError) else "error", str(error))
        return
    for row in rows:
        if row["status"] != "ok":
            group = inventory.group_label(inventory.group_of(row, fit, arguments)) or None
            message = row.get("message") or f"{row['metric']} is {row['value']}; its threshold is {row['threshold']}."
            yield Finding(fit.table, fit.name, row["status"], message, group, row["estimand"], row.get("outcome"))
