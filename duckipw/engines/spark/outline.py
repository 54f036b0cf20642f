"""What each step of a query reads. Calls share most of their steps, so each is parsed only once."""

from collections.abc import Iterable
from functools import lru_cache

import sqlglot
from sqlglot import exp

from duckipw.compile.templates import Step


@lru_cache(maxsize=256)
def tree_of(step: Step) -> exp.Query:
    """Shared, so to be copied before any change."""
    tree = sqlglot.parse_one(step.sql, read="duckdb")
    assert isinstance(tree, exp.Query)
    return tree


@lru_cache(maxsize=256)
def tables_of(step: Step) -> dict[str, exp.Table]:
    own = {inner.alias for inner in tree_of(step).find_all(exp.CTE)}
    return {table.name: table for table in tree_of(step).find_all(exp.Table) if table.name not in {*own, ""}}


def read_by(steps: Iterable[Step], final: Step) -> list[Step]:
    """Those of the steps that `final` reads, directly or not."""
    wanted, chosen = set(tables_of(final)), []
    for step in reversed(list(steps)):
        if step.name in wanted:
            wanted |= tables_of(step).keys()
            chosen.append(step)
    return chosen[::-1]


def joined(steps: Iterable[Step], final: Step) -> exp.Query:
    """The steps as one query, in a tree of its own."""
    query = tree_of(final).copy()
    earlier = [exp.CTE(this=tree_of(s).copy(), alias=exp.TableAlias(this=exp.to_identifier(s.name))) for s in steps]
    if earlier:
        query.set("with_", exp.With(expressions=[*earlier, *query.ctes]))
    return query
