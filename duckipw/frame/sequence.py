"""The rows that a sequence's models are fitted on: each unit's periods, with its lags and whether it stays."""

from copy import copy
from dataclasses import dataclass, replace

from duckipw import limits
from duckipw.engines.base import OWN_ROWS, Engine
from duckipw.errors import InputError
from duckipw.frame.covariates import Covariates, read_covariates
from duckipw.frame.lags import Lag, read_lags
from duckipw.frame.panel import Panel, changes, read_panel, save_histories, units_that
from duckipw.quoting import identifier
from duckipw.spec import columns
from duckipw.spec.columns import Column
from duckipw.spec.design import Arms
from duckipw.spec.request import Request

PERIOD, STAYS = "ipw_period", "ipw_stays"  # periods count from 1 within the horizon
TREATED, LAST = "(treatment)", "(last period)"  # terms of the dropout model alone
GAPS = "Add the missing rows. For a unit that left and came back, keep only the rows from before it left."


@dataclass(frozen=True)
class Frame:
    panel: Panel
    request: Request  # with the covariates as they read the lags' columns
    covariates: Covariates
    lags: list[Lag]

    @property
    def past_treatments(self) -> set[str]:
        return {lag.name for lag in self.lags if lag.of.name == self.panel.roles.treatment.name}

    def stored(self, engine: Engine) -> list[Column]:
        """The columns of the user's table that the models read."""
        panel, types = self.panel, engine.columns(f"SELECT * FROM {engine.table}")
        read = [*panel.roles.inputs, panel.unit, panel.time, *(lag.of for lag in self.lags)]
        names = dict.fromkeys(name for column in read for name in column.reads if name in types)
        return [columns.require(types, name, "covariate") for name in names]


def read_frame(engine: Engine, request: Request) -> Frame:
    """From the columns' names and types alone. The time and the last treatment are always among the covariates."""
    types = engine.columns(f"SELECT * FROM {engine.table}")
    bare = read_panel(engine, replace(request, covariates=(), categorical=()))
    request, lags = read_lags(engine, types, request)
    last = Lag(bare.roles.treatment, 1)
    lags = list({lag.name: lag for lag in (last, *lags)}.values())
    values = ("0" if lag.of.name == last.of.name else lag.of.sql for lag in lags)
    listed = ", ".join(f"{value} AS {identifier(lag.name)}" for value, lag in zip(values, lags, strict=True))
    described = copy(engine)
    described.table = f"(SELECT *, {listed} FROM {engine.table})"
    types = engine.columns(f"SELECT * FROM {described.table}")
    # First, so that the user's own copy of it is the one dropped as redundant.
    request = replace(request, covariates=(identifier(last.name), *request.covariates))
    if bare.time.name not in read_covariates(described, types, replace(request, categorical=())).reads:
        time = bare.time.sql
        request = replace(request, covariates=(time, *request.covariates), categorical=(time, *request.categorical))
    for name in (PERIOD, STAYS, TREATED, LAST):
        if columns.lookup(types, name):
            raise InputError(f"The table has a column named {name!r}, which the fit makes itself. Rename it.")
    return Frame(read_panel(described, request), request, read_covariates(described, types, request), lags)


def check_histories(engine: Engine, frame: Frame, periods: int, horizon: int) -> list[int]:
    """Refuse what has no history over the horizon. Returns the periods of the horizon after which some unit leaves."""
    panel, start = frame.panel, periods - horizon + 1
    if horizon > periods:
        raise InputError(f"horizon is {horizon}, and the table has {periods} periods. Leave it out.")
    if horizon > limits.MAX_HORIZON:
        raise InputError(
            f"A history of {horizon} periods passes the limit of {limits.MAX_HORIZON}. Pass horizon, to compare the "
            "last periods only, or use longer periods."
        )
    weights = list(filter(None, [panel.roles.sample_weight]))
    summaries = {
        "entered": "min(_ipw_period)",
        "ended": f"max(_ipw_period + CAST(_ipw_period = {periods} AND {_is_seen(frame)} AS INTEGER))",
        "reweighted": changes(weights),
    }
    save_histories(engine, panel, periods, summaries, GAPS, whole=False)
    if late := units_that(engine, panel, f"entered > {start}"):
        raise InputError(
            f"The first period is absent for {late}, so what came before is not known. Count the time from each "
            "unit's own start, or keep only the units that are there from the first period."
        )
    if changing := weights and units_that(engine, panel, "reweighted"):
        raise InputError(f"The sample_weight changes over time in {changing}. Give each unit one weight.")
    found = engine.rows(
        f"SELECT DISTINCT ended FROM {engine.side('histories')} WHERE ended BETWEEN {start} AND {periods}"
    )
    return sorted(ended - start + 1 for (ended,) in found)


def _is_seen(frame: Frame) -> str:
    """With missing_outcome='weight', a unit whose last row has no outcome is one more that left."""
    outcomes = frame.panel.roles.outcomes[: frame.request.censored]
    return f"{outcomes[0].without_nan} IS NOT NULL" if outcomes else "true"


def save_rows(engine: Engine, frame: Frame, arms: Arms, periods: int, horizon: int, exits: list[int]) -> None:
    """The lags reach back past the horizon. Before its first row a unit is untreated, and all else is missing."""
    panel, listed = frame.panel, [column.sql for column in frame.stored(engine)]
    for lag in frame.lags:
        value = f"{arms.sql}, {lag.periods}, 0" if lag.name in frame.past_treatments else f"{lag.of.sql}, {lag.periods}"
        listed.append(f"lag({value}) OVER unit AS {identifier(lag.name)}")
    listed.append(f"CAST(_ipw_period - {periods - horizon} AS TINYINT) AS {PERIOD}")
    if exits:
        stays = f"CASE _ipw_period WHEN {periods} THEN {_is_seen(frame)} ELSE lead(true, 1, false) OVER unit END"
        listed += [
            f"CASE WHEN {PERIOD} IN {exits} THEN CAST({stays} AS DOUBLE) ELSE CAST('nan' AS DOUBLE) END AS {STAYS}",
            f"{arms.sql} AS {identifier(TREATED)}",
            f"_ipw_period = {periods} AS {identifier(LAST)}",
        ]
    engine.save_query(
        OWN_ROWS,
        f"""SELECT {", ".join(listed)} FROM {panel.numbered(engine)}
        WINDOW unit AS (PARTITION BY {panel.identity_sql} ORDER BY _ipw_period ASC)
        {f"QUALIFY {PERIOD} >= 1" * (horizon < periods)}""",
    )
