"""Run a fit's registered calls, and store their rows for the table functions.

A function cannot choose its plan by its arguments, and Spark would plan each step of a live query many times
over. So a function reads stored rows, once a fingerprint has shown that they are still the table's answer.
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_type
from sqlglot import exp

from duckipw.calls import ARGUMENTS, MACROS
from duckipw.errors import InputError
from duckipw.quoting import identifier
from duckipw.slots import output_name
from duckipw.spark.engine import query_text
from duckipw.spark.failures import translated
from duckipw.spark.outline import outline
from duckipw.spark.steps import ROWS, Fetched, Steps
from duckipw.spark.warehouse import Part, StoredFit

Call = tuple[str, dict[str, Any]]  # a macro and its arguments

# The sums behind the first hold those of the others.
MAIN_EFFECTS = ("effects", "att", "ate", "atu", "means")
USUAL_CALLS: list[Call] = [
    *((macro, {}) for macro in (*MAIN_EFFECTS, "model", "diagnostics", "balance")),
    *(("balance", {"estimand": estimand}) for estimand in ("att", "ate", "atu")),
]


def call_text(steps: Steps, macro: str, arguments: Mapping[str, Any]) -> str:
    return query_text(steps.con, MACROS[macro].kind, {"estimand": MACROS[macro].estimand, **arguments})


def as_text(value: Any) -> str:
    return (",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)).lower()


def usual_arguments(record: Mapping[str, Any]) -> list[str]:
    """The `name=value` that a call may as well leave out."""
    values = {name: argument.default for name, argument in ARGUMENTS.items()} | record["defaults"]
    return [f"{name}={as_text(value)}" for name, value in values.items() if value not in (None, "", [])]


def call_key(record: Mapping[str, Any], macro: str, arguments: Mapping[str, Any]) -> str:
    """The table functions spell the same key from their parameters."""
    given = [f"{name}={as_text(arguments[name])}" for name in MACROS[macro].arguments if name in arguments]
    return "".join(f"{piece};" for piece in (macro, *given) if piece not in usual_arguments(record))


def fingerprint_query(*column_lists: Sequence[str]) -> str:
    sums = [f"concat(count(*), ':', sum(hash({', '.join(map(identifier, names))})))" for names in column_lists]
    return f"SELECT {', '.join(f'{value} AS print_{k}' for k, value in enumerate(sums))} FROM {ROWS.sql}"


def answered(steps: Steps, fit: StoredFit, calls: Sequence[Call], is_new: bool) -> tuple[StoredFit, list[Part]]:
    """The fit with these calls added, and their rows. Earlier calls are run again if their columns changed.

    A new fit stores a call's refusal, such as that of a missing outcome, for the function to raise.
    """
    record = fit.record
    asked = {call_key(record, *call): call for call in calls}
    earlier = {key: (answer["macro"], answer["arguments"]) for key, answer in record["answers"].items()}
    watched = _columns_read(steps, list((earlier | asked).values()))
    before = record["watched"] if record["watched"] and set(record["watched"]) <= set(steps.rows.columns) else watched
    (found,) = steps.table(fingerprint_query(*dict.fromkeys([tuple(watched), tuple(before)]))).to_pylist()
    fingerprint, as_before = found["print_0"], found.get("print_1", found["print_0"])

    answers, parts = dict(record["answers"]), list[Part]()
    fresh = {"guard": pa.table({"ok": [True]})} if is_new else {}
    shared: Fetched = dict(fresh)
    for key, (macro, arguments) in (asked if as_before == record["fingerprint"] else earlier | asked).items():
        part = secrets.token_hex(6)
        answers[key] = answer = {"macro": macro, "arguments": arguments, "part": part, "columns": {}}
        if key == "effects;" or (key[:-1] in MAIN_EFFECTS and "errors" in shared):
            known = shared
        else:
            known = {} if "segment" in arguments else dict(fresh)  # the guard also counts the segments
        try:
            with translated():
                result = steps.table(call_text(steps, macro, arguments), known)
        except InputError as error:
            if key in asked and not is_new:
                raise
            answer["refusal"] = str(error)
            continue
        result = _fixed_schema(steps, result, record, (macro, arguments))
        answer["columns"] = {field.name: from_arrow_type(field.type).simpleString() for field in result.schema}
        parts += [(part, k, json.dumps(row, default=float), None) for k, row in enumerate(result.to_pylist())]
    changes = {"answers": answers, "watched": watched, "fingerprint": fingerprint, "revision": record["revision"] + 1}
    return replace(fit, record=record | changes), parts


def _columns_read(steps: Steps, calls: Sequence[Call]) -> list[str]:
    """The table's own columns are the quoted ones."""
    named: set[str] = set()
    for macro, arguments in calls:
        try:
            with translated():
                parts = outline(call_text(steps, macro, arguments))
        except InputError:  # running the call will meet it again
            continue
        named |= {name.name.lower() for part in parts for name in part.tree.find_all(exp.Identifier) if name.quoted}
    return [name for name in steps.rows.columns if name.lower() in named]


def _fixed_schema(steps: Steps, result: pa.Table, record: Mapping[str, Any], call: Call) -> pa.Table:
    """The leading `by` and `segment` columns, as two columns of text."""
    kind, arguments = MACROS[call[0]].kind, call[1]
    by = [] if as_text(arguments.get("across_groups")) == "true" else [output_name(name, kind) for name in record["by"]]
    names = list(map(identifier, result.column_names))
    by = by if names[: len(by)] == by else []
    # A test across segments takes `segment`, and has no column for it.
    segment = [name for name in names[len(by) :][:1] if "segment" in arguments and name != '"estimand"']
    labels = ", ".join(f"coalesce(CAST({name} AS VARCHAR), 'NULL')" for name in by)
    group = f"concat_ws(', ', {labels})" if by else "NULL"
    texts = f"CAST({group} AS VARCHAR) AS by_group, CAST({segment[0] if segment else 'NULL'} AS VARCHAR) AS segment"
    listed = ", ".join([texts, *names[len(by) + len(segment) :]])
    return steps.con.from_arrow(result).project(listed).to_arrow_table()
