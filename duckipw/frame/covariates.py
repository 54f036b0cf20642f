"""What each entry of `covariates` means: a column, a SQL expression, spline(...) or interact(...)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import duckdb

from duckipw import limits
from duckipw.engines.base import Engine
from duckipw.errors import InputError, did_you_mean
from duckipw.frame.collations import foldings
from duckipw.frame.formulas import refuse_formulas
from duckipw.quoting import identifier
from duckipw.spec import columns
from duckipw.spec.columns import Column
from duckipw.spec.request import Request

DEFAULT_SPLINE_TERMS = 5
SHORTHAND = re.compile(r"\s*(spline|interact)\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Covariate:
    column: Column
    categorical: bool
    spline_terms: int = 1
    declared: bool = False  # named in categorical


@dataclass(frozen=True)
class Covariates:
    main: tuple[Covariate, ...]
    interactions: tuple[tuple[str, str], ...]  # names of main covariates
    looks_up: bool = False

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for covariate in self.main for name in covariate.column.reads))


def read_covariates(engine: Engine, types: Mapping[str, str], request: Request) -> Covariates:
    refuse_formulas(types, request.covariates, request.treatment)
    categorical = {read_column(engine, types, name).name for name in request.categorical}
    main: dict[str, Covariate] = {}
    interactions: dict[tuple[str, str], None] = {}

    def add(entry: str) -> str:
        if _shorthand(types, entry):
            raise InputError(f"{entry} cannot stand inside spline or interact. List it as a covariate of its own.")
        column = read_column(engine, types, entry)
        if not (column.is_number or column.is_temporal or column.is_text):
            raise InputError(
                f"The covariate {column.name!r} is {column.type}, which is neither a number, a date nor "
                "text. Use an expression that takes one value out of it."
            )
        declared = column.name in categorical
        main.setdefault(column.name, Covariate(column, column.is_text or declared, declared=declared))
        return column.name

    for entry in request.covariates:
        shorthand = _shorthand(types, entry)
        if not shorthand:
            add(entry)
            continue
        arguments = split_list(shorthand[2])
        if shorthand[1].lower() == "spline":
            terms = _spline_terms(entry, arguments)
            name = add(arguments[0])
            if main[name].categorical:
                raise InputError(f"{entry} needs a numeric covariate, and {name!r} is a category. Use it plain.")
            main[name] = replace(main[name], spline_terms=terms)
        elif len(arguments) == 2:
            interactions[add(arguments[0]), add(arguments[1])] = None
        else:
            raise InputError(f"{entry} must name two covariates, as in interact(age, region).")
    if unused := sorted(categorical - set(main)):
        raise InputError(
            f"categorical names {unused[0]!r}, which is not among the covariates. {did_you_mean(unused[0], main)}"
        )
    for name in foldings(engine, [covariate.column for covariate in main.values()]):
        column = main[name].column
        main[name] = replace(main[name], column=replace(column, sql=f"decode(encode({column.sql}))"))
    return Covariates(tuple(main.values()), tuple(interactions), any(each.column.looks_up for each in main.values()))


def plain_entries(entries: tuple[str, ...]) -> list[str]:
    """The covariates as listed, and those that stand inside spline or interact."""
    inner = (split_list(found[2]) for entry in entries if (found := SHORTHAND.fullmatch(entry)))
    return [*entries, *(name for names in inner for name in names)]


def _shorthand(types: Mapping[str, str], entry: str) -> re.Match[str] | None:
    """A column's name is none, however it looks."""
    found = SHORTHAND.fullmatch(entry)
    return None if found and columns.lookup(types, entry) else found


def _looks_up(engine: Engine, column: Column, role: str) -> bool:
    """What a macro of the user's hides: TRY takes neither a subquery nor a function such as random()."""
    try:
        engine.columns(f"SELECT TRY({column.sql}) FROM {engine.table}")
    except duckdb.BinderException as error:
        if "volatile" in str(error):
            raise columns.unrepeatable(column.name, role) from None
        return True
    return False


def split_list(text: str) -> list[str]:
    """Split at the commas that stand outside brackets and quotes."""
    entries, depth = [""], 0
    for piece in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (piece in "([{") - (piece in ")]}")
        if piece == "," and not depth:
            entries.append("")
        else:
            entries[-1] += piece
    return [entry.strip() for entry in entries if entry.strip()]


def _spline_terms(entry: str, arguments: list[str]) -> int:
    if len(arguments) == 1:
        return DEFAULT_SPLINE_TERMS
    if len(arguments) == 2 and arguments[1].isdecimal() and 2 <= int(arguments[1]) <= limits.MAX_SPLINE_TERMS:
        return int(arguments[1])
    raise InputError(
        f"{entry} must be spline(column) or spline(column, n), with n from 2 to {limits.MAX_SPLINE_TERMS}."
    )


def read_column(engine: Engine, types: Mapping[str, str], entry: str, role: str = "covariate") -> Column:
    """A column of the table, or else an expression."""
    if column := columns.lookup(types, entry):
        return column
    reads = columns.columns_read(types, entry, role)
    # The line break ends a trailing comment.
    sql = f"({entry}\n)" if "--" in entry else f"({entry})"
    (kind,) = engine.columns(f"SELECT {sql} AS value FROM {engine.table}").values()
    column = Column(entry, sql, kind, reads)
    if not _looks_up(engine, column, role):
        return column
    if reads:  # outside a SELECT list, a macro's subquery would take an argument for a column of its own table
        sql = f"(SELECT {sql} FROM (SELECT {', '.join(map(identifier, reads))}) AS _ipw_row)"
    return replace(column, sql=sql, looks_up=True)
