"""What the macros say about a fit. Each question is asked once, and only if something needs its answer."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from duckipw import sections
from duckipw.disclosure import Answers, Disclosed, Row, withhold_beside_total
from duckipw.errors import InputError, IpwError, StaleError, StorageError, did_you_mean, one_of
from duckipw.spec.calls import ARGUMENTS, MACROS
from duckipw.spec.estimands import ESTIMANDS

ACCEPTED = (*MACROS["att"].options, "estimand", "denominator", *sections.options())


class Findings:
    """The overall answer and its audit pool all groups and segments; `breakdown` has each of them."""

    def __init__(self, fit: Answers, arguments: Mapping[str, Any]) -> None:
        given = {name: value for name, value in arguments.items() if value is not None}
        for name in given:
            if name not in ACCEPTED:
                raise InputError(f"A report has no argument {name!r}. {did_you_mean(name, ACCEPTED)}")
        request = fit.request
        has_focus = len(fit.arms) == 2 or request["treated"] is not None
        usual = request["estimand"] or ("ATT" if has_focus else "ATE")
        self.estimand = one_of("estimand", given.get("estimand", usual), ESTIMANDS)
        self.fit = fit
        self.scale = _choice(given, "scale")
        _choice(given, "denominator")
        self.level = given.get("level", ARGUMENTS["level"].default)
        self.no_effect = 0.0 if self.scale == "difference" else 1.0
        self.sections = sections.applying(request, given)
        self.leading = next((section for section in self.sections if section.answer), None)
        self.has_outcome = bool(given.get("outcome") or request["outcome"]) and not self.leading
        self.given = given if self.leading else given | {"estimand": self.estimand}
        groups = [] if _choice(given, "across_groups") == "true" else request["by"]
        self.cell_names = [*groups, *([given["segment"]] if given.get("segment") else [])]
        self.pooled = self.given | {"segment": None} | ({"across_groups": True} if request["by"] else {})
        self.disclosed = Disclosed(fit)

    @property
    def effect_macro(self) -> str:
        return self.estimand.lower()

    def overall(self, macro: str, **arguments: Any) -> list[Row]:
        return self.disclosed.rows(macro, self.pooled | arguments)

    def breakdown(self, macro: str) -> list[Row]:
        """Every group and segment, if any. Their columns may have any name, so they are gathered in `cell`."""
        n = len(self.cell_names)
        rows = self.disclosed.rows(macro, self.given if n else self.pooled)
        cells = [dict(list(row.items())[n:], cell=tuple(row.values())[:n]) for row in rows]
        if macro == self.effect_macro:
            for same in grouped(cells, "outcome", "treated").values():
                withhold_beside_total(same)
        return cells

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
