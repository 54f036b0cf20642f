"""The flags that stand for the arguments of duckipw.cohort."""

from duckipw.cli.options import Options, count, names, one, several


def days(text: str) -> list[int]:
    return [count(entry) for entry in names(text)]


COHORT_OPTIONS: Options = {
    "into": one("TABLE", "the table to make; without it, the units are only counted"),
    "events": one("TABLE", "what units did, such as orders: a table, a query or a Parquet file", required=True),
    "exposures": one("TABLE", "who was sent what", required=True),
    "unit": one("COLUMN", "names the unit, in events, exposures and units", required=True),
    "time": one("COLUMN", "the events' date or timestamp", required=True),
    "horizon": one("DAYS", "from the start, over which outcomes are added up", type=count, required=True),
    "value": several("the events' columns to add up"),
    "basket": one("COLUMN", "shared by the rows that make one event"),
    "campaign": one("COLUMN", "names the campaign, in exposures and campaigns; default: there is one"),
    "sent": one("COLUMN", "the exposures' date or timestamp"),
    "campaigns": one("TABLE", "one row for each campaign"),
    "start": one("COLUMN", "when each of campaigns began; default: at its first send"),
    "only": several("the campaigns to build"),
    "units": one("TABLE", "those who could have been sent a campaign; default: all that appear"),
    "since": one("COLUMN", "when each of units became a customer; default: at its first event"),
    "attributes": several("the units' columns to copy; they must not have changed since the start"),
    "lookback": one("DAYS,DAYS", "the covariates' windows; default: 30,90", type=days, action="extend"),
    "gap": one("DAYS", "end those windows this long before the start", type=int),
    "send_days": one("DAYS", "within which a campaign must have reached all its units; default: 1", type=count),
    "overlap": one("NAME", "for a unit in another running campaign: adjust (default) or exclude"),
    "timezone": one("NAME", "of dates and of times that have none, as in America/Chicago"),
    "observed_from": one("TIME", "events is complete from then; default: its first day"),
    "observed_until": one("TIME", "events is complete up to then; default: its last event"),
}
