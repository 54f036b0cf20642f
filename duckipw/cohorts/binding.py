"""Check a recipe against its tables, and give the templates of sql/cohort/ their finished SQL."""

import re
from typing import Any

import duckdb

from duckipw.cohorts.faults import MOST_CAMPAIGNS
from duckipw.cohorts.recipe import SOURCES, Recipe
from duckipw.engines.duckdb import sources
from duckipw.engines.duckdb.catalog import TableName
from duckipw.engines.duckdb.connections import column_types
from duckipw.errors import InputError, did_you_mean
from duckipw.quoting import folded, identifier, literal
from duckipw.spec.columns import NUMBER

# Why a unit is not in a campaign's cohort.
REASONS = ("not_yet_customer", "horizon_open", "short_history", "in_other_campaign", "never_sent")


class Tables:
    def __init__(self, con: duckdb.DuckDBPyConnection, recipe: Recipe, target: TableName) -> None:
        self.rows = {name: sources.query(con, source, target) for name in SOURCES if (source := getattr(recipe, name))}
        self.types = {name: column_types(con, rows) for name, rows in self.rows.items()}

    def type_of(self, source: str, column: str) -> str:
        for name, kind in self.types[source].items():
            if folded(name) == folded(column):
                return kind
        raise InputError(f"{source} has no column {column!r}. {did_you_mean(column, self.types[source])}")

    def kind_of_time(self, source: str, column: str) -> str:
        kind = self.type_of(source, column)
        if not re.fullmatch(r"DATE|TIMESTAMP[\w ]*", kind):
            raise InputError(
                f"{column!r} in {source} is {kind}, and must be a date or a timestamp. Cast it in a SELECT."
            )
        return "date" if kind == "DATE" else "zoned" if "TIME ZONE" in kind or "TZ" in kind else "local"

    def check_key(self, column: str, *among: str) -> None:
        """A join would cast the text, and take '007' for 7."""
        types = {source: self.type_of(source, column) for source in among if source in self.rows}
        if len({bool(NUMBER.fullmatch(kind)) for kind in types.values()}) > 1:
            found = " and ".join(f"{kind} in {source}" for source, kind in types.items())
            raise InputError(f"{column!r} is {found}. Cast it to one type in a SELECT.")


def facts(con: duckdb.DuckDBPyConnection, recipe: Recipe, target: TableName) -> dict[str, Any]:
    tables = Tables(con, recipe, target)
    tables.check_key(recipe.unit, "events", "exposures", "units")
    if recipe.campaign:
        tables.check_key(recipe.campaign, "exposures", "campaigns")
    for column in recipe.value:
        if not NUMBER.fullmatch(kind := tables.type_of("events", column)):
            raise InputError(f"{column!r} in events is {kind}, and a value must be a number. Cast it in a SELECT.")
    for column in recipe.attributes:
        tables.type_of("units", column)
    if recipe.basket:
        tables.type_of("events", recipe.basket)

    kinds = _kinds(tables, recipe)
    names = ("unit", "time", "basket", "campaign", "sent", "start", "since")
    columns = {name: (column := getattr(recipe, name)) and identifier(column) for name in names}
    totals = [*(f"value_{k + 1}" for k in range(len(recipe.value))), "events"]
    is_zoned = kinds["time"] == "zoned"
    return {
        "given": list(tables.rows.items()),
        **{name: name in tables.rows for name in SOURCES},
        **columns,
        **{name: getattr(recipe, name) for name in ("horizon", "lookback", "gap", "send_days", "overlap")},
        **{name: _moment(getattr(recipe, name)) for name in ("observed_from", "observed_until")},
        "kinds": kinds,
        "zone": literal(_zone(con, recipe, kinds)),
        "tomorrow": f"{'now()' if is_zoned else 'make_timestamp(epoch_us(now()))'} + to_hours(24)",
        "values": list(map(identifier, recipe.value)),
        "attributes": list(map(identifier, recipe.attributes)),
        "only": recipe.only and literal(recipe.only),
        "reach": max(recipe.gap + max(recipe.lookback), recipe.horizon),
        "totalled": [
            {"total": f"{total}_{window}", "name": identifier(name)}
            for window in (*recipe.windows, "before", "after")
            for total, name in zip(totals, recipe.totals(window), strict=True)
        ],
        "reasons": REASONS,
        "most_campaigns": MOST_CAMPAIGNS,
    }


def _kinds(tables: Tables, recipe: Recipe) -> dict[str, str]:
    """Of each time: 'date', 'local', or 'zoned' if it has a time zone."""
    homes = {"time": "events", "sent": "exposures", "start": "campaigns", "since": "units"}
    kinds = {
        name: tables.kind_of_time(home, column) for name, home in homes.items() if (column := getattr(recipe, name))
    }
    for name in ("observed_from", "observed_until"):
        if moment := getattr(recipe, name):
            kinds[name] = "zoned" if moment.tzinfo else "local"
    return {"since": kinds["time"], "start": kinds.get("sent", "")} | kinds


def _zone(con: duckdb.DuckDBPyConnection, recipe: Recipe, kinds: dict[str, str]) -> str:
    """Never the connection's own, which differs from machine to machine."""
    if recipe.timezone:
        known = [name for (name,) in con.execute("SELECT name FROM pg_timezone_names()").fetchall()]
        if recipe.timezone not in known:
            raise InputError(f"Unknown timezone {recipe.timezone!r}. {did_you_mean(recipe.timezone, known)}")
    elif len({kind == "zoned" for kind in kinds.values()}) > 1:
        plain = ", ".join(name for name, kind in kinds.items() if kind != "zoned" and getattr(recipe, name))
        raise InputError(
            f"Some times have a time zone and others have none ({plain}). Pass timezone, the zone of those "
            "without, such as 'UTC' or 'America/Chicago'."
        )
    return recipe.timezone or "UTC"


def _moment(moment: Any) -> str | None:
    return moment and f"TIMESTAMP{'TZ' * bool(moment.tzinfo)} {literal(moment.isoformat(' '))}"
