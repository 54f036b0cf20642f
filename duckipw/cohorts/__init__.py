"""`cohort`: the table to fit, from tables of events and sends."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date
from typing import Any

from duckipw.api import Names, spark_engine
from duckipw.cohorts.building import build
from duckipw.cohorts.recipe import SOURCES, make_recipe
from duckipw.cohorts.result import Cohort
from duckipw.credentials import concealed
from duckipw.engines.duckdb.connections import connected
from duckipw.errors import InputError

__all__ = ["Cohort", "cohort"]


def cohort(
    database: Any,
    into: str | None = None,
    *,
    events: str,
    exposures: str,
    unit: str,
    time: str,
    horizon: int,
    value: Names = None,
    basket: str | None = None,
    campaign: str | None = None,
    sent: str | None = None,
    campaigns: str | None = None,
    start: str | None = None,
    only: Any = None,
    units: str | None = None,
    since: str | None = None,
    attributes: Names = None,
    lookback: int | Sequence[int] = (30, 90),
    gap: int = 0,
    send_days: int = 1,
    overlap: str = "adjust",
    timezone: str | None = None,
    observed_from: str | date | None = None,
    observed_until: str | date | None = None,
) -> Cohort:
    """Build a table with one row for each unit and campaign, whose covariates all come from before the start.

    Args:
        database: a DuckDB connection, or the path of a database file.
        into: the table to make. Without it, the units are only counted.
        events: a table, view, SELECT or Parquet file of what units did, such as orders.
        exposures: the same, of who was sent what.
        unit: the column that names the unit, in events, exposures and units.
        time: the events' date or timestamp.
        horizon: the days from the start over which outcomes are added up.
        value: the events' columns to add up.
        basket: where several rows make one event, the column that they share.
        campaign: the column that names the campaign, in exposures and campaigns; default: there is one campaign.
        sent: the exposures' date or timestamp. A campaign starts at its first, unless campaigns says when.
        campaigns, start: a table of the campaigns, and its column that says when each began.
        only: the campaigns to build. The others still count as other campaigns.
        units: a table of the units that could have been sent a campaign; default: all that appear.
        since: the units' column that says when each became a customer; default: its first event.
        attributes: the units' columns to copy. They must not have changed since the start.
        lookback: the lengths of the covariates' windows, in days.
        gap: end those windows this many days before the start.
        send_days: the days within which a campaign must have reached all of its units.
        overlap: for a unit in another running campaign: 'adjust' makes that a covariate, 'exclude' leaves it out.
        timezone: the zone of dates and of times that have none, in which days are counted.
        observed_from, observed_until: when events is complete; default: from its first day to its last event.
    """
    recipe = make_recipe(**{name: given for name, given in locals().items() if name != "database"})
    if spark_engine(database):
        raise InputError("cohort runs only on DuckDB. Build it there from Parquet files, and fit its table on Spark.")
    with ExitStack() as stack:
        for source in filter(None, (getattr(recipe, name) for name in SOURCES)):
            stack.enter_context(concealed(source))
        return build(stack.enter_context(connected(database, writing=bool(into))), database, recipe)
