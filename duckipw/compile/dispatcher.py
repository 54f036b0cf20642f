"""A fit's dispatcher: one DuckDB expression over a call's arguments, which picks the steps of that call's plan."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Any

from duckipw.compile import arguments
from duckipw.compile.parts import ASKED, Choice, File, Part, Written, among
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
        return f"{concat}({', '.join(map(one, parts))})"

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
        merged.append(part if len(kinds) == len(plans) else Choice({among(kinds): [part]}))
    answer = sequence([*merged, arguments.selection(model, plans, facts["stored"]("groups"))])
    checks = "".join(f"WHEN {test} THEN error({message}) " for test, message in refusals_of(model, plans))
    return f"CASE {checks}ELSE {answer} END"
