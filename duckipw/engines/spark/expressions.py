"""The operations that a covariate may use on Spark. Many others run there, and mean something else than in DuckDB."""

from collections.abc import Callable, Iterator
from functools import cache

import duckdb
import sqlglot
from sqlglot import exp

from duckipw.engines.duckdb.connections import column_types
from duckipw.errors import InputError
from duckipw.spec.columns import Column

# What the names in COMPARED stand for. A whole number may stand wherever a number does.
OPERANDS = {
    **dict.fromkeys("xy", "DOUBLE"),
    **dict.fromkeys("ij", "BIGINT"),
    **dict.fromkeys("pq", "BOOLEAN"),
    **dict.fromkeys("tu", "VARCHAR"),
    **dict.fromkeys("de", "DATE"),
    **dict.fromkeys("sr", "TIMESTAMP"),
    **dict.fromkeys("zw", "TIMESTAMPTZ"),
}
_PAIRS = (*map(tuple, ("xy", "pq", "tu", "de", "sr", "zw")), ("d", "'2024-02-29'"))
_PARTS = ("year", "quarter", "month", "day", "dayofweek", "dayofyear")
# The tests evaluate each on both engines, and nothing else is allowed.
COMPARED = (
    *("x + y", "x - y", "x * y", "x / y", "-x", "i // j", "i % j", "pow(x, y)", "abs(x)", "sign(x)", "sqrt(x)"),
    *("ln(x)", "log(x)", "log2(x)", "log10(x)", "exp(x)", "sin(x)", "cos(x)", "floor(x)", "ceil(x)"),
    *("round(x)", "p AND q", "p OR q", "NOT p", "p IS TRUE", "x BETWEEN y AND 3", "x IN (y, 2)"),
    *("x::DOUBLE", "x::INTEGER", "x::BIGINT", "p::DOUBLE", "p::INTEGER", "i::VARCHAR", "d::VARCHAR", "s::DATE"),
    *("lower(t)", "upper(t)", "trim(t)", "length(t)", "t || u", "left(t, i)", "replace(t, u, 'c')", "t IN (u, 'a')"),
    *("t LIKE u", "starts_with(t, u)", "contains(t, u)", "DATE '2024-02-29'", "d BETWEEN e AND e"),
    *(f"{a} {test} {b}" for a, b in _PAIRS for test in ("=", "<>", "<", "<=", ">", ">=")),
    *(f"{a} IS NULL" for a in "xptdsz"),
    *(f"{name}({a}, {b})" for a, b in ("xy", "pq", "tu", "de") for name in ("coalesce", "nullif", "least", "greatest")),
    *(f"CASE WHEN p THEN {a} ELSE {b} END" for a, b in ("xy", "pq", "tu", "de")),
    *("CASE t WHEN u THEN x ELSE y END", "CASE x WHEN y THEN t ELSE u END"),
    *(f"{part}({a})" for a in "ds" for part in _PARTS),
    *("hour(s)", "minute(s)", "epoch(d)", "epoch(s)", "epoch(z)"),
    "TRY_CAST(concat_ws('-', 2000 + i, j, 29) AS DATE)",
    *(f"date_diff('{unit}', d, e)" for unit in ("day", "month", "year")),
)
_VALUES = (exp.Column, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.Case, exp.If)  # which compute nothing
_WORDS = (exp.Var, exp.DataType, exp.Identifier)

Operation = tuple[str, frozenset[str], tuple[str, ...]]  # what is done, with which words, and to what


def check(con: duckdb.DuckDBPyConnection, table: str, covariate: str) -> None:
    """`table` gives the columns their types."""
    for node, (name, words, kinds) in _operations(covariate, _typing(con, table)):
        widened = tuple(sorted({"number" if kind == "whole number" else kind for kind in kinds}))
        if not {(name, words, kinds), (name, words, widened)} & _allowed():
            remedy = "Compute it in a view, in Spark's own SQL."
            if isinstance(node, exp.Sub) and kinds == ("date",):
                remedy = "Write date_diff('day', earlier, later)."
            elif isinstance(node, exp.Round):
                remedy = "Round to a whole number, as in round(x * 10)."
            raise InputError(
                f"{node.sql('duckdb')}, in the covariate {covariate!r}, is not available on Spark, where it could "
                f"mean something else. {remedy}"
            )


@cache
def _allowed() -> set[Operation]:
    row = ", ".join(f"CAST(NULL AS {kind}) AS {name}" for name, kind in OPERANDS.items())
    with duckdb.connect() as con:
        kind_of = cache(_typing(con, f"(SELECT {row})"))
        return {operation for example in COMPARED for _, operation in _operations(example, kind_of)}


def _typing(con: duckdb.DuckDBPyConnection, table: str) -> Callable[[str], str]:
    def kind_of(value: str) -> str:
        (kind,) = column_types(con, f"SELECT {value} FROM {table}").values()
        column = Column("", "", kind, ())
        if column.is_integer:
            return "whole number"
        return "number" if column.is_number and kind != "BOOLEAN" else kind.lower()

    return kind_of


def _operations(expression: str, kind_of: Callable[[str], str]) -> Iterator[tuple[exp.Expr, Operation]]:
    """From the inside out."""
    for node in reversed(list(sqlglot.parse_one(expression, read="duckdb").dfs())):
        if isinstance(node, _VALUES + _WORDS) or node.find_ancestor(exp.DataType):
            continue
        parts = list(node.iter_expressions())
        name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
        words = frozenset(part.sql("duckdb").lower() for part in parts if isinstance(part, _WORDS))
        kinds = {kind_of(part.sql("duckdb")) for part in parts if not isinstance(part, (*_WORDS, exp.Null))}
        if isinstance(node, exp.Cast) and isinstance(node.this, exp.ConcatWs):  # each engine reads other texts as dates
            kinds = {"joined"}
        yield node, (name, words, tuple(sorted(kinds)))
