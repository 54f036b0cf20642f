"""What a plan is made of. A condition is SQL over the call's arguments, which arrive as text, with '' for none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class File:
    """The steps of a file in sql/, rendered with the fit's facts and these."""

    path: str
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Written:
    """A step that holds the caller's names or values: `expression` gives its text."""

    name: str
    expression: str
    kind: str = "step"


@dataclass(frozen=True, eq=False)
class Choice:
    """The parts under the first condition that holds, or else `otherwise`."""

    options: Mapping[str, Sequence["Part"]]
    otherwise: Sequence["Part"] = ()


@dataclass(frozen=True, eq=False)
class Amendment:
    """If the condition holds, these steps among the parts before it take other names, and `parts` give them anew."""

    condition: str
    renamed: Mapping[str, str]
    parts: Sequence["Part"]


Part = File | Written | Choice | Amendment
ASKED = Written("asked", "", "rows")  # stands for the step that gathers the columns which all the plans ask for


@dataclass(frozen=True)
class Plan:
    """A macro's query: its parts in order, and how the rows of its last step are returned."""

    parts: Sequence[Part]
    last: str
    order: str  # after the group and the segment
    by_segment: bool = True
    select: str | None = None  # for rows of the user's table; others have the columns that spec/calls/ declares
    asked: Mapping[str, str] = field(default_factory=dict)  # more columns for `units`: expressions that give their SQL
    refusals: Sequence[tuple[str, str]] = ()  # conditions on the call, each with its message
    columns: Sequence[str] = ()  # where a design's are not those that spec/calls/ declares
    by: int | None = None  # how many of the by columns it shows, if not all


def weights_plan(parts: Sequence[Part], refusals: Sequence[tuple[str, str]] = ()) -> Plan:
    """That of ipw_weights, whose rows are the user's own."""
    return Plan(parts, "row_weights", "", by_segment=False, select="record.*, ipw_weight", refusals=refusals)


def model_plan(rows: Sequence[Part]) -> Plan:
    return Plan([*rows, file("results/model")], "model_terms", "model_id, block, position, term_id", by_segment=False)


def file(path: str, **facts: Any) -> File:
    return File(path, facts)


def when(condition: str, *parts: Part) -> Choice:
    return Choice({condition: parts})


def listed(words: Iterable[str]) -> str:
    """A list of plain words as one constant. Binding a dispatcher takes time for each constant in it."""
    return f"string_split('{' '.join(words)}', ' ')"


def among(kinds: Iterable[str]) -> str:
    return f"kind IN {listed(kinds)}"
