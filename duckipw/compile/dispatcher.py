"""A fit's dispatcher: one DuckDB expression over a call's arguments, which picks the steps of that call's plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Any

from duckipw.compile import arguments
from duckipw.compile.parts import ASKED, Amendment, Choice, File, Part, Written, among, when
from duckipw.compile.plans import plans_of
from duckipw.compile.refusals import refusals_of
from duckipw.compile.templates import Step, render
from duckipw.quoting import identifier, literal
from duckipw.spec.model import Model


def parameters(model: Model, **more: str) -> str:
    """Those of a macro that holds one of these expressions."""
    defaults = arguments.defaults(model) | more
    return ", ".join(["kind", *(f"{identifier(name)} := {literal(value)}" for name, value in defaults.items())])


def query_expression(model: Model, facts: Mapping[str, Any]) -> str:
    """Gives the call's query as text, or raises the error that the call deserves."""

    def rendered(steps: list[Step]) -> str:
        return literal("".join(step.sql.join(step.frame) for step in steps))

    def written(part: Written) -> str:
        before, after = map(literal, Step(part.name, "", part.kind).frame)
        return f"{before}, {part.expression}, {after}"

    return f"'WITH' || ({_dispatch(model, facts, rendered, written, 'concat')})[2:]"


def steps_expression(model: Model, facts: Mapping[str, Any]) -> str:
    """Gives the same steps as a list, each as [name, sql, kind], for an engine that runs them one by one."""

    def rendered(steps: list[Step]) -> str:
        return literal([[step.name, step.sql, step.kind] for step in steps])

    def written(part: Written) -> str:
        return f"[['{part.name}', {part.expression}, '{part.kind}']]"

    return _dispatch(model, facts, rendered, written, "list_concat")


def _dispatch(
    model: Model,
    facts: Mapping[str, Any],
    rendered: Callable[[list[Step]], str],
    written: Callable[[Written], str],
    concat: str,
) -> str:
    def sequence(parts: Sequence[Part]) -> str:
        if all(isinstance(part, File) for part in parts):
            files = [part for part in parts if isinstance(part, File)]
            return rendered([step for file in files for step in render(file.path, {**facts, **file.facts})])
        pieces: list[str] = []
        for part in parts:
            if not isinstance(part, Amendment):
                pieces.append(one(part))
            elif concat == "concat":  # an engine that runs the steps one by one refuses these calls
                text = f"concat({', '.join(pieces)})"
                for step, name in part.renamed.items():
                    old, new = literal(f",\n{step} AS "), literal(f",\n{name} AS ")
                    text = f"replace({text}, CASE WHEN {part.condition} THEN {old} ELSE '' END, {new})"
                pieces = [text, one(when(part.condition, *part.parts))]
        return f"{concat}({', '.join(pieces)})"

    def one(part: Part) -> str:
        if part is ASKED:
            return written(arguments.asked(model, plans))
        if not isinstance(part, Choice):
            return written(part) if isinstance(part, Written) else sequence([part])
        options = "".join(f"WHEN {test} THEN {sequence(parts)} " for test, parts in part.options.items())
        return f"CASE {options}ELSE {sequence(part.otherwise)} END" if options else sequence(part.otherwise)

    plans, order = plans_of(model), TopologicalSorter[Part]()
    for plan in plans.values():
        for earlier, later in pairwise(plan.parts):
            order.add(later, earlier)
    merged = []
    for part in order.static_order():
        kinds = [kind for kind, plan in plans.items() if part in plan.parts]
        if len(kinds) == len(plans):
            merged.append(part)
        elif isinstance(part, Amendment):
            merged.append(replace(part, condition=f"{among(kinds)} AND {part.condition}"))
        else:
            merged.append(when(among(kinds), part))
    answer = sequence([*merged, arguments.selection(model, plans, facts["stored"]("groups"))])
    checks = "".join(f"WHEN {test} THEN error({message}) " for test, message in refusals_of(model, plans))
    return f"CASE {checks}ELSE {answer} END"
