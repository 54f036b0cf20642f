"""The arms: which values the treatment takes, and which of them is the control."""

from typing import Any

from duckipw import limits
from duckipw.engines.base import Engine
from duckipw.errors import InputError, listing, row_count
from duckipw.frame.collations import could_merge
from duckipw.quoting import literal
from duckipw.spec.columns import Column
from duckipw.spec.design import Arms
from duckipw.spec.request import Request

TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}


def read_arms(engine: Engine, column: Column, request: Request) -> Arms:
    if not (column.is_number or column.is_text):
        raise InputError(f"The treatment {column.name!r} is {column.type}. Use a boolean, numeric or text column.")
    # Given NULLS FIRST and a LIMIT, DuckDB 1.5's PostgreSQL scanner fetches only the NULLs.
    counts = dict(
        engine.rows(
            f"""SELECT CAST(value AS VARCHAR), n FROM (
                SELECT {column.as_level} AS value, count(*) AS n FROM {engine.table} GROUP BY 1
            ) ORDER BY value ASC NULLS LAST LIMIT {limits.MAX_ARMS + 2}"""
        )
    )
    rows_without = counts.pop(None, 0)
    try:
        labels = _control_first(column, list(counts), request)
    except InputError as error:
        if not (counts and rows_without) or request.in_trial:
            raise
        raise InputError(f"{error} {_about_nulls(column, rows_without)}") from None
    values = [literal(label) if column.is_text else f"CAST({literal(label)} AS {column.type})" for label in labels]
    compared = column.sql
    if column.is_text and (column.folding or could_merge(labels)):
        compared, values = column.as_bytes(), list(map(column.as_bytes, values))
    if len(labels) == 2 and not rows_without:
        sql = f"CAST({compared} = {values[1]} AS INTEGER)"
    else:
        sql = f"CASE {compared} {' '.join(f'WHEN {value} THEN {k}' for k, value in enumerate(values))} ELSE -1 END"
    named = None if request.treated is None else labels.index(_label(column, labels, request.treated, "treated"))
    treated = 1 if len(labels) == 2 else named
    return Arms(tuple(labels), sql, treated, tuple(counts[label] for label in labels), rows_without)


def _about_nulls(column: Column, rows: int) -> str:
    untreated = "'none'" if column.is_text else "false" if column.type == "BOOLEAN" else "0"
    return (
        f"It is NULL in {row_count(rows)}, and a row without a treatment is left out. If those are the controls, as "
        f"after a LEFT JOIN, store coalesce({column.without_nan}, {untreated}) as the treatment."
    )


def _control_first(column: Column, labels: list[str], request: Request) -> list[str]:
    found = f"The treatment {column.name!r} holds {listing(labels)}"
    if not labels:
        raise InputError(f"The treatment {column.name!r} has no values: the table is empty, or all are NULL.")
    if len(labels) == 1:
        raise InputError(f"{found} only. An effect needs treated rows and control rows.")
    as_dose = " If it is an amount, pass design='dose' for a curve." * (column.is_number and request.design == "point")
    if len(labels) > limits.MAX_ARMS:
        raise InputError(f"{found}: past the limit of {limits.MAX_ARMS} arms. Group its values into fewer.{as_dose}")
    treated = None if request.treated is None else _label(column, labels, request.treated, "treated")
    if request.control is not None:
        control = _label(column, labels, request.control, "control")
        if control == treated:
            raise InputError(f"treated and control are both {control!r}. Name two different values.")
    elif len(labels) > 2:
        raise InputError(
            f"{found}. For {len(labels)} arms, name the reference arm with control; for two, recode the column."
            + as_dose
        )
    elif treated is not None:
        (control,) = set(labels) - {treated}
    elif column.is_number and list(map(_number, labels)) == [0, 1]:
        control = labels[0]
    else:
        raise InputError(f"{found}. Say which value is the treated one, as in treated={labels[-1]!r}.")
    return [control, *(label for label in labels if label != control)]


def _label(column: Column, labels: list[str], value: Any, argument: str) -> str:
    if str(value) in labels:
        return str(value)
    for label in labels:
        if column.is_number and _number(label) == _number(value):
            return label
    raise InputError(f"{argument}={value!r} is not a value of {column.name!r}, which holds {listing(labels)}.")


def _number(value: Any) -> float:
    try:
        return float(TRUTHS.get(str(value).lower(), value))
    except (TypeError, ValueError):
        return float("nan")
