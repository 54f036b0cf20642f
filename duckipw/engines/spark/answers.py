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

from duckipw.compile.arguments import output_name
from duckipw.compile.templates import Step
from duckipw.engines.spark.engine import steps_of
from duckipw.engines.spark.failures import translated
from duckipw.engines.spark.outline import read_by, tree_of
from duckipw.engines.spark.steps import ROWS, Fetched, Steps
from duckipw.engines.spark.warehouse import Part, StoredFit
from duckipw.errors import InputError
from duckipw.quoting import identifier
from duckipw.spec.calls import ARGUMENTS, MACROS
from duckipw.spec.model import Model

Call = tuple[str, dict[str, Any]]  # a macro and its arguments

# The sums behind the first hold those of the others.
MAIN_EFFECTS = ("effects", "att", "ate", "atu", "means")
QUICK_ROWS = 2_000_000  # up to here a scan costs less than planning it
QUICK_OUTCOMES = 10


def usual_calls(model: Model) -> list[Call]:
    """What Spark SQL serves without being asked to."""
    calls: list[Call] = [(macro, {}) for macro in (*MAIN_EFFECTS, "model", "diagnostics", "balance")]
    calls += [("balance", {"estimand": estimand}) for estimand in ("att", "ate", "atu")]
    if model.arms.rows <= QUICK_ROWS:
        resamples = not model.roles.by and len(model.roles.outcomes) <= QUICK_OUTCOMES
        calls += [("ato", {}), ("atm", {})]
        calls += [(macro, {"se": se}) for se in ["fixed", *["bootstrap"] * resamples] for macro in MAIN_EFFECTS]
    return calls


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


def fingerprint_query(*column_lists: Sequence[str]) -> Step:
    sums = [f"concat(count(*), ':', sum(hash({', '.join(map(identifier, names))})))" for names in column_lists]
    return Step("", f"SELECT {', '.join(f'{value} AS print_{k}' for k, value in enumerate(sums))} FROM {ROWS.sql}")


def answered(steps: Steps, fit: StoredFit, calls: Sequence[Call], is_new: bool) -> tuple[StoredFit, list[Part]]:
    """The fit with these calls added, and their rows. Earlier calls are run again if their columns changed.

    A new fit stores a call's refusal, such as that of a missing outcome, for the function to raise.
    """
    record = fit.record
    asked = {call_key(record, *call): call for call in calls}
    earlier = {
        key: (answer["macro"], answer["arguments"]) for key, answer in record["answers"].items() if "macro" in answer
    }
    watched = _columns_read(steps, list((earlier | asked).values()))
    before = record["watched"] if record["watched"] and set(record["watched"]) <= set(steps.rows.columns) else watched
    (found,) = steps.table([fingerprint_query(*dict.fromkeys([tuple(watched), tuple(before)]))]).to_pylist()
    fingerprint, as_before = found["print_0"], found.get("print_1", found["print_0"])

    answers, parts = dict(record["answers"]), list[Part]()
    fresh = {"guard": pa.table({"_ipw_is_fresh": [True]})} if is_new else {}
    shared: dict[str, Fetched] = {}
    for key, (macro, arguments) in (asked if as_before == record["fingerprint"] else earlier | asked).items():
        answer: dict[str, Any]
        answers[key] = answer = {"macro": macro, "arguments": arguments}
        known = {} if "segment" in arguments else dict(fresh)  # the guard also counts the segments
        if macro == "effects":
            shared[str(arguments)] = known
        elif macro in MAIN_EFFECTS and "estimates" in shared.get(str(arguments), ()):
            known = shared[str(arguments)]
        try:
            with translated():
                result = steps.table(steps_of(steps.con, macro, arguments), known)
        except InputError as error:
            if key in asked and not is_new:
                raise
            result, answer["refusal"] = None, str(error)
        stored = {key: answer}
        # Each of the fit's outcomes can be asked for alone, unless that call is registered itself.
        outcomes = (
            []
            if "outcome" in arguments or MACROS[macro].kind not in ("effect", "means")
            else record["defaults"]["outcome"]
        )
        alone = {call_key(record, macro, arguments | {"outcome": outcome}): outcome for outcome in outcomes}
        for narrow in alone.keys() - (earlier | asked).keys():
            answers[narrow] = stored[narrow] = {"refusal": answer["refusal"]} if result is None else {}
        if result is not None:
            result = _fixed_schema(steps, result, record, (macro, arguments))
            answer["columns"] = {field.name: from_arrow_type(field.type).simpleString() for field in result.schema}
            rows = result.to_pylist()
            for name, entry in stored.items():
                entry["part"] = part = secrets.token_hex(6)
                chosen = rows if name == key else [row for row in rows if row["outcome"] == alone[name]]
                parts += [(part, place, json.dumps(row, default=float), None) for place, row in enumerate(chosen)]
    changes = {"answers": answers, "watched": watched, "fingerprint": fingerprint, "revision": record["revision"] + 1}
    return replace(fit, record=record | changes), parts


def _columns_read(steps: Steps, calls: Sequence[Call]) -> list[str]:
    """The table's own columns are the quoted ones."""
    named: set[str] = set()
    for macro, arguments in calls:
        try:
            with translated():
                *query, final = steps_of(steps.con, macro, arguments)
        except InputError:  # running the call will meet it again
            continue
        trees = map(tree_of, read_by(query, final))
        named |= {name.name.lower() for tree in trees for name in tree.find_all(exp.Identifier) if name.quoted}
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
