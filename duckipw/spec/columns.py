"""The user's columns and expressions: finding them, and reading each type as a number or as text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from duckipw.errors import InputError, did_you_mean
from duckipw.quoting import identifier, unquoted

INTEGER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?")
NUMBER = re.compile(rf"BOOLEAN|{INTEGER.pattern}|FLOAT|DOUBLE|DECIMAL.*\)")
FLOATING = ("FLOAT", "DOUBLE")
TEMPORAL = re.compile(r"DATE|TIMESTAMP[\w ]*|TIME|INTERVAL")
ZONED = "TIMESTAMP WITH TIME ZONE"
TEXT = re.compile(r"VARCHAR( COLLATE .*)?|UUID|ENUM\(.*\)", re.DOTALL)
UNREPEATABLE = {
    "now", "today", "get_current_time", "get_current_timestamp", "transaction_timestamp", "current_localtimestamp",
    "random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval", "currval", "ago",
}  # fmt: skip


@dataclass(frozen=True)
class Column:
    """A column of the table, or an expression over its columns."""

    name: str
    sql: str
    type: str
    reads: tuple[str, ...]
    folding: tuple[str, ...] = ()  # see frame/collations.py
    looks_up: bool = False  # it calls a macro that reads another table

    @property
    def is_stored(self) -> bool:
        """Rather than an expression."""
        return self.reads == (self.name,)

    @property
    def is_integer(self) -> bool:
        return bool(INTEGER.fullmatch(self.type))

    @property
    def is_number(self) -> bool:
        return bool(NUMBER.fullmatch(self.type))

    @property
    def is_temporal(self) -> bool:
        return bool(TEMPORAL.fullmatch(self.type))

    @property
    def is_text(self) -> bool:
        return bool(TEXT.fullmatch(self.type))

    @property
    def as_number(self) -> str:
        """Dates and times count in days."""
        if not self.is_temporal:
            return f"CAST({self.sql} AS DOUBLE)"
        days = f"epoch({self.sql}) / 86400"
        if self.type in ("TIME", "INTERVAL"):
            return days
        return f"CASE WHEN isinf({self.sql}) THEN CAST('inf' AS DOUBLE) ELSE {days} END"

    @property
    def without_nan(self) -> str:
        return nan_as_null(self.sql) if self.type in FLOATING else self.sql

    @property
    def as_level(self) -> str:
        """Adding zero turns -0.0 into 0.0, which would otherwise be two levels."""
        return f"({self.without_nan} + 0)" if self.type in FLOATING else self.sql

    @property
    def as_text(self) -> str:
        if self.type == ZONED:  # in UTC, whatever the session's zone
            return f"CAST(make_timestamp(epoch_us({self.sql})) AS VARCHAR)"
        text = f"CAST({self.as_level} AS VARCHAR)"
        if self.is_number and self.type not in FLOATING:  # spelt the same after its type is widened
            fitted = f"TRY_CAST({self.sql} AS {self.type})"
            return f"CASE WHEN {fitted} = {self.sql} THEN CAST({fitted} AS VARCHAR) ELSE {text} END"
        return text

    def identity(self, value: str | None = None) -> str:
        """The column, or a value of it, in a form that no reader's collation compares otherwise than the fit's did."""
        return self.as_bytes(value) if self.type == "VARCHAR" else value or self.sql

    def as_bytes(self, value: str | None = None) -> str:
        text = f"CAST({value or self.sql} AS VARCHAR)"
        for function in self.folding:
            text = f"{function}({text})"
        return f"encode({text})"


def nan_as_null(value: str) -> str:
    ending = ", CAST('nan' AS DOUBLE))"
    return value if value.startswith("nullif(") and value.endswith(ending) else f"nullif({value}{ending}"


def missing_as_zero(value: str) -> str:
    return f"coalesce({nan_as_null(value)}, 0)"


def lookup(types: Mapping[str, str], name: str) -> Column | None:
    """The column of this name, quoted or not, in any letter case."""
    for spelling in (name, unquoted(name), name.strip()):
        for found in [spelling] if spelling in types else types:
            if found.lower() == spelling.lower():
                return Column(found, identifier(found), types[found], (found,))
    return None


def require(types: Mapping[str, str], name: str, role: str) -> Column:
    if column := lookup(types, name):
        return column
    raise InputError(f"The {role} {name!r} is not a column of the table. {did_you_mean(name, types)}")


def columns_read(types: Mapping[str, str], expression: str, role: str = "covariate") -> tuple[str, ...]:
    """The columns that an expression reads. It must give one repeatable value from each row alone."""
    import sqlglot
    from sqlglot import exp

    if "\0" in expression:
        raise InputError(f"The {role} {expression!r} holds a NUL character. Write it as chr(0).")
    try:
        (tree,) = sqlglot.parse(expression, read="duckdb")
        if not isinstance(tree, exp.Condition | exp.Subquery | exp.Interval | exp.Dot) or tree.find(exp.Placeholder):
            raise ValueError(expression)
    except (sqlglot.errors.SqlglotError, ValueError):
        hint = "Pass several as a list." if "," in expression else did_you_mean(expression, types)
        raise InputError(
            f"The {role} {expression!r} is neither a column of the table nor one SQL expression. {hint}"
        ) from None
    if tree.find(exp.Query, exp.Window, exp.AggFunc, exp.Columns, exp.Star, exp.Explode):
        raise InputError(f"The {role} {expression!r} reads more than its own row. Store it as a column, and use that.")
    clocks = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentTime, exp.Localtimestamp, exp.Rand, exp.Uuid)
    calls = [(call.name.lower(), len(call.expressions)) for call in tree.find_all(exp.Anonymous)]
    if tree.find(*clocks) or ("age", 1) in calls or any(name in UNREPEATABLE for name, _ in calls):
        raise unrepeatable(expression, role)
    if role in ("outcome", "baseline") and any(name in ("getvariable", "current_setting") for name, _ in calls):
        raise unrepeatable(expression, role)  # no fingerprint would show it
    # The first part of a.b is the column, and b its field.
    names = [column.parts[0].name for column in tree.find_all(exp.Column)]
    return tuple(dict.fromkeys(require(types, name, role).name for name in names))


def check_condition(types: Mapping[str, str], where: str) -> None:
    """It must choose the same rows for every reader, and go on doing so once the scores are written."""
    try:
        reads = columns_read(types, where)
    except InputError as error:
        raise InputError(re.sub(r"^The \w+", "In where,", str(error))) from None
    for name in reads:
        if name.lower().startswith("ipw_"):
            raise InputError(f"where reads {name!r}, which a fit may rewrite. To choose rows by score, use trim.")


def unrepeatable(expression: str, role: str) -> InputError:
    return InputError(
        f"The {role} {expression!r} changes from one run to the next, so the results would not "
        "stay true. Use a fixed date, or store it as a column."
    )
