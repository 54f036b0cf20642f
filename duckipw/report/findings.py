"""What the macros say about a fit. Each question is asked once, and only if something needs its answer."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from typing import Any

from duckipw import sections
from duckipw.disclosure import Answers, Disclosed, Row, withhold_beside_total
from duckipw.errors import InputError, IpwError, StaleError, StorageError, did_you_mean, one_of
from duckipw.report import options
from duckipw.report.text import label
from duckipw.spec.calls import ARGUMENTS, MACROS, TWINS, cell_names, entries
from duckipw.spec.calls.effects import CELLS, INTERVAL
from duckipw.spec.estimands import ESTIMANDS
from duckipw.status import STATUSES

ACCEPTED = (*MACROS["att"].options, "estimand", "denominator", *sections.options(), *options.NAMES)
COSTS = ("cost", *(name + end for name in ("profit", "roi", "roas") for end in ("", "_ci_low", "_ci_high")))
# Those of the report's arguments that have a meaning for its placebo.
FOR_PLACEBO = ("estimand", "baseline", "missing_outcome", "control", *INTERVAL, *CELLS)


class Findings:
    """The overall answer and its audit pool all groups and segments; `breakdown` has each of them."""

    def __init__(self, fit: Answers, arguments: Mapping[str, Any]) -> None:
        given = {name: value for name, value in arguments.items() if value is not None}
        for name in given:
            if name not in ACCEPTED:
                raise InputError(f"A report has no argument {name!r}. {did_you_mean(name, ACCEPTED)}")
        self.options = options.Options(**{name: given.pop(name) for name in options.NAMES if name in given})
        for name in (name for name, twin in TWINS.items() if twin in given):  # in Python, each takes expressions too
            listed = entries(given, name)
            given[name] = listed if ARGUMENTS[name].is_list else listed[0]
            del given[TWINS[name]]
        if "margin" in given and "cost" not in given:
            raise InputError("margin turns the effect into a profit, which needs a cost. Pass cost too.")
        request = fit.request
        has_focus = len(fit.arms) == 2 or request["treated"] is not None
        usual = request["estimand"] or ("ATT" if has_focus else "ATE")
        self.estimand = one_of("estimand", given.get("estimand", usual), ESTIMANDS)
        self.fit = fit
        self.asked_estimand = given.get("estimand")
        self.scale = _choice(given, "scale")
        _choice(given, "denominator")
        self.level = given.get("level", ARGUMENTS["level"].default)
        self.no_effect = 0.0 if self.scale == "difference" else 1.0
        self.sections = sections.applying(request, given)
        self.leading = sections.leading(request)
        self.has_outcome = bool(given.get("outcome") or request["outcome"]) and not self.leading
        self.is_audited = not self.leading and not any(section.replaces_audits for section in self.sections)
        baseline = given.get("baseline", request.get("baseline"))
        self.compares_changes = bool(baseline) or request.get("design") == "rollout"
        self.has_bounds = self.has_outcome and self.is_audited
        self.given = given if self.leading else given | {"estimand": self.estimand}
        _choice(given, "across_groups")
        self.cell_names = cell_names(request["by"], given)
        unsplit = dict.fromkeys(("segment", "segment_bins", "segment_cuts") if given.get("segment") else ())
        self.pooled = self.given | unsplit | ({"across_groups": True} if request["by"] else {})
        self.cell_title = label(" · ".join(map(self.label, self.cell_names)))
        self.disclosed = Disclosed(fit)
        self.consulted = [self.disclosed]
        self.is_binary = cache(fit.is_binary)

    @property
    def effect_macro(self) -> str:
        return self.estimand.lower()

    @property
    def own_macro(self) -> str:
        return self.leading.macro if self.leading else self.effect_macro

    def label(self, column: str) -> str:
        return label(options.look_up(self.options.labels, column) or column)

    def unit(self, outcome: str) -> str:
        """'%' for a rate, which an outcome of zeros and ones is unless the user says otherwise."""
        unit = self.options.unit
        if (stated := options.look_up(unit, outcome)) is not None:
            return label(stated, 20) if stated else ""
        if not self.given.get("per") and self.is_binary(outcome):
            return "%"
        outcomes = self.given.get("outcome") or self.fit.request["outcome"]
        first = outcomes if isinstance(outcomes, str) else next(iter(outcomes), "")
        return label(unit, 20) if unit and isinstance(unit, str) and outcome.lower() == first.lower() else ""

    def overall(self, macro: str, **arguments: Any) -> list[Row]:
        rows = self._ask(macro, self.pooled | arguments)
        if macro == "balance":
            return [row | {"covariate": self.label(row["covariate"])} for row in rows]
        return self._after_placebo(macro, rows)

    def breakdown(self, macro: str) -> list[Row]:
        """Every group and segment, if any."""
        cells = self._in_cells(self._ask(macro, self.given if self.cell_names else self.pooled))
        if sums := {self.effect_macro: ("naive_difference",), "roi": COSTS}.get(macro):
            for same in grouped(cells, "outcome", "treated").values():
                withhold_beside_total(same, sums)
        return self._after_placebo(macro, cells)

    def _ask(self, macro: str, arguments: Row) -> list[Row]:
        """A macro with a population of its own keeps it, unless the user names another."""
        own = {"estimand": self.asked_estimand} if "estimand" in MACROS[macro].defaults else {}
        rows = self.disclosed.rows(macro, arguments | own)
        if "cost" in self.given and "cost" in MACROS[macro].arguments:  # one cost and margin suit one outcome
            return [row for row in rows if row["outcome"] == rows[0]["outcome"]]
        return rows

    @cached_property
    def placebo_fit(self) -> Disclosed:
        name = self.options.placebo_fit
        if not name or name.lower() == (self.fit.name or "").lower():
            return self.disclosed
        others = {other.name: other for other in self.fit.others() if other.name}
        other = others[one_of("placebo_fit", name, others)]
        if other.request["treatment"] != self.fit.request["treatment"] or other.request["by"] != self.fit.request["by"]:
            raise InputError(f"The fit {name!r} has another treatment or other groups, so its placebo tells nothing.")
        self.consulted.append(Disclosed(other))
        return self.consulted[-1]

    @cached_property
    def placebos(self) -> tuple[list[Row], list[Row]]:
        """Overall, and in each group and segment."""
        if not self.options.placebo:
            return [], []

        def ask(arguments: Row) -> list[Row]:
            asked = {name: arguments.get(name) for name in FOR_PLACEBO} | {"outcome": self.options.placebo}
            return [row | {"naive_difference": None} for row in self.placebo_fit.rows("placebo", asked)]

        return ask(self.pooled), self._in_cells(ask(self.given)) if self.cell_names else []

    def _in_cells(self, rows: list[Row]) -> list[Row]:
        """The columns of groups and segments may have any name, so they are gathered in `cell`."""
        n = len(self.cell_names)
        return [dict(list(row.items())[n:], cell=tuple(row.values())[:n]) for row in rows]

    def _after_placebo(self, macro: str, rows: list[Row]) -> list[Row]:
        """A failure in one cell spoils that cell and the total. A failure overall spoils them all."""
        failures = [row for listed in self.placebos for row in listed if row["passed"] is False]
        if not failures or macro not in (self.effect_macro, "sensitivity", *sections.SECTIONS):
            return rows
        by_cell = {repr(row.get("cell")): row for row in reversed(failures)}

        def judged(row: Row) -> Row:
            failure = (by_cell.get(repr(row["cell"])) or by_cell.get("None")) if row.get("cell") else failures[0]
            if not failure or STATUSES.index(row["status"]) > STATUSES.index(failure["status"]):
                return row
            reasons = ["failed_placebo", *(row.get("reasons") or ())]
            return row | {"status": failure["status"], "message": failure["message"], "reasons": reasons}

        return list(map(judged, rows))

    def effects(self) -> list[Row]:
        return self.overall(self.effect_macro)

    def sensitivity(self) -> list[Row]:
        if self.given.get("per"):
            raise InputError("ipw_sensitivity has no bounds for a rate. Leave out per to bound the outcome's mean.")
        return self.overall("sensitivity")


def _choice(given: Mapping[str, Any], name: str) -> str:
    return one_of(name, given.get(name, ARGUMENTS[name].default), ARGUMENTS[name].choices)


def attempt(part: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A part of the page, or why a macro refused it. Stale scores and an unreadable database spoil every part."""
    try:
        return part() | {"problem": None}
    except (StaleError, StorageError):
        raise
    except IpwError as error:
        return {"problem": str(error)}


def grouped(rows: Iterable[Row], *names: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row.get(name) for name in names), []).append(row)
    return groups
