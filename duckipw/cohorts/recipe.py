"""The cohort that the user asked for, checked as far as it can be without the tables."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Integral
from typing import Any

from duckipw.errors import InputError, listing, one_of
from duckipw.quoting import folded

SOURCES = ("events", "exposures", "units", "campaigns")
MOST_DAYS = 36_500
NEEDS = {
    "since": "units",
    "attributes": "units",
    "start": "campaigns",
    "campaigns": "start",
    "only": "campaign",
}


@dataclass(frozen=True)
class Recipe:
    """See duckipw.cohort."""

    events: str
    exposures: str
    unit: str
    time: str
    horizon: int
    into: str | None = None
    value: tuple[str, ...] = ()
    basket: str | None = None
    campaign: str | None = None
    sent: str | None = None
    campaigns: str | None = None
    start: str | None = None
    only: tuple[str, ...] = ()
    units: str | None = None
    since: str | None = None
    attributes: tuple[str, ...] = ()
    lookback: tuple[int, ...] = (30, 90)
    gap: int = 0
    send_days: int = 1
    overlap: str = "adjust"
    timezone: str | None = None
    observed_from: datetime | None = None
    observed_until: datetime | None = None

    def totals(self, window: str) -> list[str]:
        return [f"{name}_{window}" for name in (*self.value, "events")]

    @property
    def windows(self) -> list[str]:
        return [f"{days}d" for days in self.lookback]

    @property
    def covariates(self) -> list[str]:
        totals = [name for window in self.windows for name in self.totals(window)]
        others = ["running_campaigns"] * (self.overlap == "adjust") + ["past_campaigns"]
        return [*self.attributes, "tenure", "recency", *totals, *(others if self.campaign else [])]

    def outcomes(self, window: str) -> list[str]:
        return [*self.totals(window), f"any_{window}"]


def make_recipe(**arguments: Any) -> Recipe:
    given = {name: value for name, value in arguments.items() if value is not None}
    for name in ("events", "exposures", "unit", "time", "horizon"):
        if name not in given:
            raise InputError(f"A cohort needs {name}.")
    recipe = Recipe(**{name: _checked(name, value) for name, value in given.items()})
    for name, needed in [*NEEDS.items(), ("campaigns", "campaign")]:
        if getattr(recipe, name) and not getattr(recipe, needed):
            raise InputError(f"{name} has no meaning without {needed}. Pass that too.")
    if not (recipe.sent or recipe.start):
        raise InputError("Say when each campaign began: pass sent, a column of exposures, or campaigns and start.")
    if not recipe.lookback:
        raise InputError("lookback needs at least one number of days.")
    ours = {"start", "treated", "running_campaigns", "past_campaigns", "later_campaigns"} - set(recipe.covariates)
    columns = [recipe.unit, recipe.campaign or "", *ours, *recipe.covariates]
    names = list(map(folded, columns + recipe.outcomes("before") + recipe.outcomes("after")))
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"The cohort would have two columns named {listing(repeated)}. Rename yours in a SELECT.")
    return recipe


def _checked(name: str, value: Any) -> Any:
    several = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    if name == "lookback":
        return tuple(sorted({_days(name, days) for days in several}))
    if name in ("horizon", "gap", "send_days"):
        return _days(name, value)
    if name in ("value", "attributes"):
        return tuple(dict.fromkeys(_text(name, column) for column in several))
    if name == "only":
        return tuple(map(str, several))
    if name == "overlap":
        return one_of(name, value, ("adjust", "exclude"))
    return _moment(name, value) if name.startswith("observed_") else _text(name, value)


def _text(name: str, value: Any) -> str:
    if not (isinstance(value, str) or hasattr(value, "__fspath__")) or not str(value).strip():
        hint = " Register a data frame first, and pass its name." * (name in SOURCES)
        raise InputError(f"{name} must be a name, as text; got {type(value).__name__}.{hint}")
    return str(value)


def _days(name: str, value: Any) -> int:
    least = int(name != "gap")
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= MOST_DAYS):
        raise InputError(f"{name} must be a whole number of days from {least} to {MOST_DAYS:,}; got {value!r}.")
    return int(value)


def _moment(name: str, value: Any) -> datetime:
    if isinstance(value, str | date):
        with suppress(ValueError):
            return datetime.fromisoformat(str(value))
    raise InputError(f"{name} must be a date or a time, such as '2025-03-31' or '2025-03-31 18:00'; got {value!r}.")
