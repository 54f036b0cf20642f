"""Take a query apart into its named steps. Calls share most of their steps, so each is parsed only once."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sqlglot
from sqlglot import exp

HEAD = re.compile(r"\s*(?:WITH|,)\s*(\w+) AS (NOT MATERIALIZED |MATERIALIZED )?\(")
BRACKET = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/|([()])""")


@dataclass(frozen=True)
class Step:
    name: str
    text: str  # in DuckDB's dialect
    materialized: bool = False

    @property
    def tree(self) -> exp.Query:
        """Shared, so to be copied before any change."""
        return _parsed(self.text)

    @cached_property
    def tables(self) -> dict[str, exp.Table]:
        """What it reads, by name."""
        own = {step.alias for step in self.tree.find_all(exp.CTE)}
        return {table.name: table for table in self.tree.find_all(exp.Table) if table.name not in own}


@lru_cache(maxsize=128)
def _parsed(text: str) -> exp.Query:
    tree = sqlglot.parse_one(text, read="duckdb")
    assert isinstance(tree, exp.Query)
    return tree


def outline(sql: str, known: Container[str] = ()) -> list[Step]:
    """The steps that the result needs, in their order, and last the result's own. `known` steps are left out."""
    steps, final = _split(sql)
    chosen = needed([step for step in steps if step.name not in known], final)
    return [*(part for step in chosen for part in _lifted(step)), final]


def needed(steps: Iterable[Step], final: Step) -> list[Step]:
    """Those of the steps that `final` reads, directly or not."""
    wanted, chosen = set(final.tables), []
    for step in reversed(list(steps)):
        if step.name in wanted:
            wanted |= step.tables.keys()
            chosen.append(step)
    return chosen[::-1]


def joined(steps: Iterable[Step], final: Step) -> exp.Query:
    """The steps as one query, in a tree of its own."""
    query = final.tree.copy()
    earlier = [
        exp.CTE(this=step.tree.copy(), alias=exp.TableAlias(this=exp.to_identifier(step.name))) for step in steps
    ]
    if earlier:
        query.set("with_", exp.With(expressions=[*earlier, *query.ctes]))
    return query


def _split(sql: str) -> tuple[list[Step], Step]:
    steps, start = [], 0
    while head := HEAD.match(sql, start):
        depth = 1
        for token in BRACKET.finditer(sql, head.end()):
            depth += {"(": 1, ")": -1}.get(token[1], 0)
            if not depth:
                break
        steps.append(Step(head[1], sql[head.end() : token.start()], head[2] == "MATERIALIZED "))
        start = token.end()
    return steps, Step("", sql[start:])


@lru_cache(maxsize=128)
def _lifted(outer: Step) -> list[Step]:
    """A step's own steps and then itself, so that each can run where its inputs are. Their names stay apart."""
    if not outer.tree.ctes:
        return [outer]
    tree, steps = outer.tree.copy(), []
    for inner in list(tree.ctes):
        inner.pop()
        steps.append(Step(f"{outer.name}__{inner.alias}", inner.this.sql("duckdb")))
        for table in list(tree.find_all(exp.Table)):
            if table.name == inner.alias:
                table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
                table.set("this", exp.to_identifier(steps[-1].name))
    tree.set("with_", None)
    return [*steps, Step(outer.name, tree.sql("duckdb"), outer.materialized)]
