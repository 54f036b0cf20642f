"""A long table, with a row for each unit and period. Its periods are numbered, and anything irregular is refused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from duckipw import limits
from duckipw.engines.base import Engine
from duckipw.errors import InputError, row_count
from duckipw.frame.bind import read_roles
from duckipw.frame.collations import foldings
from duckipw.frame.treatment import read_arms
from duckipw.spec import columns
from duckipw.spec.columns import Column
from duckipw.spec.design import Arms
from duckipw.spec.model import Roles
from duckipw.spec.request import Request


@dataclass(frozen=True)
class Panel:
    roles: Roles
    unit: Column
    time: Column

    @property
    def identity(self) -> tuple[Column, ...]:
        """A unit's name need only be its own within its group."""
        return (*self.roles.by, self.unit)

    @property
    def identity_sql(self) -> str:
        return ", ".join(column.sql for column in self.identity)

    def numbered(self, engine: Engine) -> str:
        """The table's rows, each with its _ipw_period."""
        periods = f"(SELECT period AS _ipw_period, moment AS _ipw_moment FROM {engine.side('periods')})"
        return f"(SELECT * FROM {engine.table} JOIN {periods} ON {self.time.sql} = _ipw_moment)"


def read_panel(engine: Engine, request: Request) -> Panel:
    """From the columns' names and types alone."""
    roles = read_roles(engine, request)[0]
    types = engine.columns(f"SELECT * FROM {engine.table}")
    unit, time = (columns.require(types, getattr(request, role), role) for role in ("unit", "time"))
    if not (time.is_number or time.is_temporal):
        raise InputError(
            f"The time {time.name!r} is {time.type}, whose order is not that of time. Use a number or a date."
        )
    others = [roles.treatment, *roles.outcomes, *roles.by]
    clashes = (("unit", unit, [time, *others, *roles.covariates]), ("time", time, [*others, *roles.cluster]))
    for role, column, taken in clashes:
        if column in taken:
            raise InputError(f"The {role} {column.name!r} cannot have a second role in the fit. Leave it out there.")
    return Panel(roles, replace(unit, folding=foldings(engine, [unit]).get(unit.name, ())), time)


def read_two_arms(engine: Engine, panel: Panel, request: Request) -> Arms:
    arms, subject = read_arms(engine, panel.roles.treatment, request), f"The treatment {panel.roles.treatment.name!r}"
    if len(arms.labels) > 2:
        raise InputError(f"{subject} has {len(arms.labels)} values, and design={request.design!r} takes 2. Recode it.")
    if arms.rows_without:
        left = ", and remove the rows from after a unit left" * (request.design == "sequence")
        raise InputError(
            f"{subject} is NULL in {row_count(arms.rows_without)}. Say in every period whether the unit is "
            f"treated{left}."
        )
    return arms


def save_periods(engine: Engine, panel: Panel) -> int:
    """The side table `periods` (period, moment) numbers the times from 1. Returns how many there are."""
    time, unit = panel.time, panel.unit
    ((nameless, timeless),) = engine.rows(
        f"SELECT count(*) - count({unit.without_nan}), count(*) - count({time.without_nan}) FROM {engine.table}"
    )
    for role, column, rows in (("unit", unit, nameless), ("time", time, timeless)):
        if rows:
            raise InputError(f"The {role} {column.name!r} is missing in {row_count(rows)}. Correct or remove them.")
    engine.save_query(
        "periods",
        f"""SELECT CAST(row_number() OVER (ORDER BY moment ASC) AS INTEGER) AS period, moment
        FROM (SELECT DISTINCT {time.sql} AS moment FROM {engine.table} LIMIT {limits.MAX_PERIODS + 1})""",
    )
    ((count,),) = engine.rows(f"SELECT count(*) FROM {engine.side('periods')}")
    if count > limits.MAX_PERIODS:
        raise InputError(
            f"The time {time.name!r} has more values than the limit of {limits.MAX_PERIODS} periods. Sum the rows by "
            "week or month."
        )
    return int(count)


def changes(watched: Sequence[Column]) -> str:
    """An aggregate: whether any of these differs among the rows."""
    hashed = f"hash({', '.join(column.sql for column in watched)})"
    return f"min({hashed}) <> max({hashed})" if watched else "false"


def save_histories(
    engine: Engine, panel: Panel, periods: int, summaries: Mapping[str, str], gaps_remedy: str, whole: bool = True
) -> None:
    """The side table `histories` has a row for each unit: its identity as key_0, key_1 ..., and these aggregates.

    Each unit must have every period once; unless `whole`, only those from its own first to its own last.
    """
    keys = ", ".join(f"{column.sql} AS key_{k}" for k, column in enumerate(panel.identity))
    first, last = ("1", str(periods)) if whole else ("min(_ipw_period)", "max(_ipw_period)")
    # Over a run of periods this telescopes. With one repeated and another absent, it does not.
    links = "bit_xor(xor(hash(CAST(_ipw_period AS INTEGER)), hash(CAST(_ipw_period + 1 AS INTEGER))))"
    ends = f"xor(hash(CAST({first} AS INTEGER)), hash(CAST({last} + 1 AS INTEGER)))"
    engine.save_query(
        "histories",
        f"""SELECT {keys}, {"".join(f"{sql} AS {name}, " for name, sql in summaries.items())}
            count(*) <> {last} - {first} + 1 OR {links} <> {ends} AS _ipw_irregular,
            {changes(panel.roles.cluster)} AS _ipw_moves
        FROM {panel.numbered(engine)} GROUP BY {panel.identity_sql}""",
    )
    if irregular := units_that(engine, panel, "_ipw_irregular"):
        _refuse_repeats(engine, panel)
        grouped = " A unit must also stay in its group of by." * bool(panel.roles.by)
        raise InputError(f"The panel has gaps: a period is absent for {irregular}. {gaps_remedy}{grouped}")
    if moving := units_that(engine, panel, "_ipw_moves"):
        raise InputError(f"The cluster changes over time in {moving}. Give each unit one cluster.")


def units_that(engine: Engine, panel: Panel, condition: str) -> str | None:
    """For a message: the units whose row of `histories` meets the condition, if any does."""
    ((count, first),) = engine.rows(
        f"""SELECT count(*), CAST(min(key_{len(panel.roles.by)}) AS VARCHAR)
        FROM {engine.side("histories")} WHERE {condition}"""
    )
    return None if not count else f"the unit {first!r}" if count == 1 else f"{count:,} units, such as {first!r}"


def _refuse_repeats(engine: Engine, panel: Panel) -> None:
    unit, time = panel.unit, panel.time
    for name, moment, count in engine.rows(
        f"""SELECT {unit.as_text}, {time.as_text}, count(*) FROM {engine.table}
        GROUP BY {panel.identity_sql}, {time.sql} HAVING count(*) > 1 ORDER BY 1 ASC, 2 ASC LIMIT 1"""
    ):
        raise InputError(
            f"The unit {name!r} is twice or more in the period {moment}: it has {count:,} rows there. There must be "
            f"one row for each {unit.name!r} and {time.name!r}. Sum the duplicates, or remove them."
        )
