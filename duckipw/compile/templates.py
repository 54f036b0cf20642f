"""Render the files of sql/ into named steps."""

import re
import textwrap
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from minijinja import Environment

from duckipw import limits
from duckipw.compile import messages
from duckipw.compile.layout import WIDTH, commas
from duckipw.formula import Sql, normal_tail
from duckipw.status import NO_ESTIMATE, REASONS

# The wheel has sql/ inside the package, and a checkout has it beside.
FOLDER = next(path for path in (parent / "sql" for parent in Path(__file__).parents[1:3]) if path.is_dir())
# How a step opens in a template, and how DuckDB is then to treat it.
HINTS = {"rows": "NOT MATERIALIZED ", "sums": "MATERIALIZED ", "step": ""}

_rendering = threading.local()


@dataclass(frozen=True)
class Step:
    name: str  # empty for the final SELECT
    sql: str  # in DuckDB's dialect
    kind: str = "step"  # one of HINTS

    @property
    def frame(self) -> tuple[str, str]:
        """What stands before and after it in a query."""
        return (f",\n{self.name} AS {HINTS[self.kind]}(\n", "\n)") if self.name else ("\n", "")


def as_query(steps: list[Step]) -> str:
    return "WITH" + "".join(step.sql.join(step.frame) for step in steps)[1:]


def needed(steps: list[Step]) -> list[Step]:
    """The last step, and at least those that it reads, directly or not."""
    chosen = steps[-1:]
    for step in reversed(steps[:-1]):
        if any(re.search(rf"\b{step.name}\b", later.sql) for later in chosen):
            chosen.insert(0, step)
    return chosen


def render(file: str, facts: Mapping[str, Any]) -> list[Step]:
    """A template receives finished SQL, never a raw name."""
    _rendering.steps = []
    _environment().render_template(f"{file}.sql", **facts)
    return _rendering.steps


@cache
def _environment() -> Environment:
    def collector(kind: str) -> Callable[[str, str], str]:
        return lambda sql, name: _rendering.steps.append(Step(name, sql.strip(), kind)) or ""

    return Environment(
        loader=lambda name: (FOLDER / name).read_text(encoding="utf-8"),
        filters={
            **{kind: collector(kind) for kind in HINTS},
            "commas": commas,
            "fill": lambda items, pattern: [pattern.replace("{}", item) for item in items],
        },
        globals={
            **{name: value for name, value in vars(limits).items() if name.isupper()},
            "NO_ESTIMATE": str(NO_ESTIMATE),
            "status_of": lambda code: REASONS[code].status,
            "sentence": cache(messages.sentence),
            "judgement": messages.judgement,
            "normal_tail": cache(lambda x: textwrap.fill(str(normal_tail(Sql(x))), WIDTH, subsequent_indent="    ")),
        },
        undefined_behavior="strict",
        trim_blocks=True,
        lstrip_blocks=True,
    )
