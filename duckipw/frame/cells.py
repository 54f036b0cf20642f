"""The comparisons of a roll-out (Callaway and Sant'Anna 2021), as the groups of one fit.

A cell is one cohort in one period, against a base period and the units that are untreated in both. Cells with the
same units and covariates share a model, so its rows are listed once.
"""

from collections.abc import Sequence

from duckipw import limits
from duckipw.engines.base import OWN_ROWS, Engine
from duckipw.errors import InputError
from duckipw.frame.panel import Panel, changes, save_histories, units_that
from duckipw.quoting import identifier
from duckipw.spec.columns import Column, missing_as_zero
from duckipw.spec.design import Arms
from duckipw.spec.request import Request

COHORT, TIME = "ipw_cohort", "ipw_time"  # with the user's own, the columns that say which model a row is for
NEVER = 1_000_000  # the cohort of a unit that is never treated: later than any period
GAPS = (
    "Add the missing rows, with an outcome of 0 if nothing happened, or else of NULL and with missing_outcome='drop'; "
    "or keep only the units that have every period."
)


def traits_of(panel: Panel) -> list[Column]:
    """What a comparison reads of a unit, besides who it is."""
    roles = panel.roles
    listed = {column.name: column for column in (*roles.covariates, *roles.cluster, roles.sample_weight) if column}
    return [column for name, column in listed.items() if all(name != known.name for known in panel.identity)]


def save_starts(engine: Engine, panel: Panel, arms: Arms, periods: int) -> bool:
    """`histories` has each unit's cohort: the number of its first treated period. Returns whether traits change."""
    name, traits = panel.roles.treatment.name, traits_of(panel)
    if periods < 2:
        raise InputError(f"The time {panel.time.name!r} has one value. Add periods from before the treatment.")
    summaries = {
        "cohort": f"min(CASE WHEN {arms.sql} = 1 THEN _ipw_period ELSE {NEVER} END)",
        "last_untreated": f"max(CASE WHEN {arms.sql} = 0 THEN _ipw_period ELSE 0 END)",
        "changes": changes(traits),
        **{f"trait_{k}": f"any_value({column.sql})" for k, column in enumerate(traits)},
    }
    save_histories(engine, panel, periods, {f"_ipw_{name}": sql for name, sql in summaries.items()}, GAPS)
    if stopping := units_that(engine, panel, "_ipw_last_untreated > _ipw_cohort"):
        raise InputError(
            f"The treatment {name!r} switches off in {stopping}, and in a roll-out it stays on. For the effect of "
            "having started, mark every later period as treated; otherwise use design='sequence'."
        )
    return bool(units_that(engine, panel, "_ipw_changes"))


def save_cells(engine: Engine, panel: Panel, request: Request, periods: int, changing: bool) -> None:
    """The side tables `cohorts` and `cells`. A `whole` is one of the user's groups."""
    keys = "".join(f"key_{k}, " for k in range(len(panel.roles.by)))
    order = ", ".join(f"key_{k} ASC NULLS LAST" for k in range(len(panel.roles.by)))
    cohorts, lead = engine.side("cohorts"), request.anticipation or 0
    engine.save_query(
        "cohorts",
        f"""SELECT {f"dense_rank() OVER (ORDER BY {order})" if keys else "1"} AS whole, {keys}
            _ipw_cohort AS cohort, count(*) AS n_units
        FROM {engine.side("histories")} GROUP BY {keys} _ipw_cohort""",
    )
    ((pairs,),) = engine.rows(f"SELECT count(*) FROM {cohorts} WHERE cohort < {NEVER}")
    _check_size(pairs, 0)
    last = f"cohort - {1 + lead}"  # the last period that the treatment cannot have touched
    base = f"CASE WHEN period < cohort THEN period - 1 ELSE {last} END" if request.base_period == "varying" else last
    until = NEVER - 1 if request.comparison == "never_treated" else f"greatest(period, base) + {lead}"
    shared = "period" if request.outcome_model is not None else "least(period, base)" if changing else "0"
    engine.save_query(
        "cells",
        f"""WITH wanted AS (
            SELECT whole, cohort, n_units, period, {base} AS base, {until} AS until
            FROM {cohorts} CROSS JOIN {engine.side("periods")} WHERE {last} >= 1 AND cohort < {NEVER}
        ), possible AS (
            SELECT wanted.*, min(others.cohort) AS first_control, sum(others.n_units) AS n_controls
            FROM wanted JOIN {cohorts} AS others
                ON others.whole = wanted.whole AND others.cohort > until AND others.cohort <> wanted.cohort
            WHERE base >= 1 AND base <> period
            GROUP BY wanted.whole, wanted.cohort, wanted.n_units, period, base, until
            QUALIFY max(period) OVER (PARTITION BY wanted.whole, wanted.cohort) >= wanted.cohort
        )
        SELECT *, min(period) OVER (PARTITION BY whole, cohort, first_control, {shared}) AS first_period
        FROM (
            SELECT whole, cohort, n_units, n_controls, period, base, first_control FROM possible
            UNION ALL -- A group with nothing to compare still gets a row of results, which says so.
            SELECT DISTINCT whole, 0, 0, 0, {periods}, {periods - 1}, 0 FROM {cohorts} ANTI JOIN possible USING (whole)
        )""",
    )
    ((cells, models, rows),) = engine.rows(
        f"""SELECT count_if(cohort > 0), count_if(period = first_period), sum(n_units + n_controls)
        FROM {engine.side("cells")}"""
    )
    if not cells:
        raise InputError(_why_no_cells(engine, request))
    _check_size(models, rows)


def _check_size(models: int, rows: int) -> None:
    remedy = "Use longer periods, fewer groups or fewer units, or comparison='never_treated'."
    if models > limits.MAX_GROUPS:
        raise InputError(f"This roll-out needs more models than the limit of {limits.MAX_GROUPS:,}. {remedy}")
    if rows > limits.MAX_COMPARED_ROWS:
        raise InputError(
            f"The cells of this roll-out compare {rows:,} units in all, and the limit is "
            f"{limits.MAX_COMPARED_ROWS:,}. {remedy}"
        )


def _why_no_cells(engine: Engine, request: Request) -> str:
    first = 2 + (request.anticipation or 0)
    if not engine.rows(f"SELECT 1 FROM {engine.side('cohorts')} WHERE cohort BETWEEN {first} AND {NEVER - 1}"):
        return (
            "Every treated unit is treated from the start, or anticipates it from then, so none has an earlier period "
            "to compare with. The treatment must say, for each period, whether it has begun."
        )
    if request.comparison == "never_treated":
        return "comparison='never_treated' needs units that are never treated. Leave it out, to use later cohorts."
    return "No cohort has units to compare with. Add units that are treated later, or never."


def save_rows(engine: Engine, panel: Panel, request: Request, changing: bool) -> None:
    """Each model's units, with their traits in the earlier of the two periods, and each modelled outcome's change.

    A unit's rows lie together, which makes it quick to sum its influence.
    """
    identity, roles, traits = list(enumerate(panel.identity)), panel.roles, traits_of(panel)
    keys, periods = [f"key_{k}" for k in range(len(roles.by))], engine.side("periods")

    def row_at(name: str, period: str, values: Sequence[str]) -> str:
        listed = [f"{column.sql} AS key_{k}" for k, column in identity]
        listed += [f"{value} AS value_{k}" for k, value in enumerate(values)]
        same = "".join(f"{name}.key_{k} IS NOT DISTINCT FROM histories.key_{k} AND " for k, _ in identity)
        rows = f"SELECT {', '.join(listed)}, _ipw_period FROM {panel.numbered(engine)}"
        return f"JOIN ({rows}) AS {name} ON {same}{name}._ipw_period = {period}"

    values = {column.name: f"histories.key_{k}" for k, column in identity}
    values |= {column.name: f"traits.value_{k}" if changing else f"_ipw_trait_{k}" for k, column in enumerate(traits)}
    values[roles.treatment.name] = "CAST(cells.member = cells.cohort AS TINYINT)"
    joins = [row_at("traits", "least(cells.period, cells.base)", [column.sql for column in traits])] * changing
    modelled = request.outcome_model is not None
    for k, outcome in enumerate(roles.outcomes):
        values[outcome.name] = f"later.value_{k} - earlier.value_{k}" if modelled else "CAST(NULL AS TINYINT)"
    if modelled:
        value = missing_as_zero if request.missing_outcome == "zero" else str
        outcomes = [value(outcome.as_number) for outcome in roles.outcomes]
        joins += [row_at("later", "cells.period", outcomes), row_at("earlier", "cells.base", outcomes)]
    members = f"""(
        SELECT cells.*, {"".join(f"{key}, " for key in keys)}members.cohort AS member,
            start.moment AS started, now.moment AS moment
        FROM {engine.side("cells")} AS cells
        JOIN {engine.side("cohorts")} AS members
            ON members.whole = cells.whole AND (members.cohort = cells.cohort OR members.cohort >= first_control)
        LEFT JOIN {periods} AS start ON start.period = cells.cohort JOIN {periods} AS now ON now.period = cells.period
        WHERE cells.period = first_period) AS cells"""
    engine.save_query(
        OWN_ROWS,
        f"""SELECT cells.started AS {COHORT}, cells.moment AS {TIME},
            {", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())}
        FROM {members} JOIN {engine.side("histories")} AS histories ON histories._ipw_cohort = cells.member
            {"".join(f" AND histories.{key} IS NOT DISTINCT FROM cells.{key}" for key in keys)}
        {" ".join(joins)}
        ORDER BY cells.whole ASC, histories.key_{len(keys)} ASC, cells.cohort ASC, cells.period ASC""",
    )


def number_cells(engine: Engine, panel: Panel, request: Request, periods: int) -> None:
    """Once the fit has its groups, give `cells` the form that sql/rollout/ reads."""
    count, lead, times = len(panel.roles.by), request.anticipation or 0, engine.side("periods")
    same = "".join(f"by_{k} IS NOT DISTINCT FROM key_{k} AND " for k in range(count))
    engine.save_query(
        "cells",
        f"""WITH wholes AS (
            SELECT whole, {"".join(f"key_{k}, " for k in range(count))}
                sum(CASE WHEN cohort <= {1 + lead} THEN n_units ELSE 0 END) AS n_from_start,
                sum(CASE WHEN cohort > {1 + lead} THEN n_units * greatest({periods + 1} - cohort, 0) ELSE 0 END)
                    AS n_later
            FROM {engine.side("cohorts")} GROUP BY ALL
        )
        SELECT group_id, min(group_id) OVER together AS whole, cells.period, base,
            CAST(row_number() OVER (PARTITION BY group_id ORDER BY cells.period ASC) AS INTEGER) AS place,
            start.moment AS cohort, now.moment AS "time", earlier.moment AS base_time,
            cells.period - nullif(cells.cohort, 0) AS event_time, cells.period >= cells.cohort AS is_after,
            cells.period < cells.cohort - {lead} AS is_before, n_from_start,
            n_later - sum(CASE WHEN is_after THEN n_units ELSE 0 END) OVER together AS n_uncompared
        FROM {engine.side("cells")} AS cells JOIN wholes USING (whole)
        LEFT JOIN {times} AS start ON start.period = cells.cohort JOIN {times} AS now ON now.period = cells.period
        JOIN {times} AS earlier ON earlier.period = base JOIN {times} AS model ON model.period = first_period
        JOIN {engine.side("groups")} ON {same}by_{count} IS NOT DISTINCT FROM start.moment
            AND by_{count + 1} = model.moment
        WINDOW together AS (PARTITION BY cells.whole)""",
    )


def is_uneven(engine: Engine, panel: Panel) -> bool:
    """Whether some periods lie much further apart than others, as where one is absent for every unit."""
    moment = Column("", "moment", panel.time.type, ()).as_number
    steps = f"SELECT {moment} - lag({moment}) OVER (ORDER BY period ASC) AS step FROM {engine.side('periods')}"
    return bool(engine.rows(f"SELECT max(step) > 1.4 * min(step) FROM ({steps})")[0][0])
