"""Every difference between DuckDB's SQL and Spark's that sqlglot does not bridge."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, reduce

import sqlglot
from sqlglot import exp

from duckipw.errors import InputError
from duckipw.quoting import literal

Node = exp.Expr
Type = exp.DataType.Type
PLACE = "_ipw_draw"  # a column that the engine adds, to sample by
_AT, _ITEM = "_ipw_at", "_ipw_item"
INFINITY = "CAST('inf' AS DOUBLE)"


class SparkDialect:
    hash_may_change = False
    writes_rows = False

    def row_id(self, columns: Sequence[str]) -> str:
        return PLACE

    def level_index(self, value: str, levels: Sequence[str]) -> str:
        return f"(list_position({literal(list(levels) or [None])}, {value}) - 1)"


def quoted(*parts: str) -> str:
    """A name in Spark's SQL."""
    for part in parts:
        _check_name(part)
    return ".".join(exp.to_identifier(part, quoted=True).sql("spark") for part in parts)


def _check_name(name: str) -> None:
    if "${" in name:
        raise InputError(f"Spark SQL reads part of the name {name!r} as a variable. Rename it, in a view.")


def constant(value: str) -> str:
    """A text in Spark's SQL, which would substitute a ${variable} even there."""
    return _generate(exp.Literal.string(value)).replace("${", "\\u0024{")


def to_spark(tree: exp.Query, relations: Mapping[str, str], columns: Collection[str] = ()) -> str:
    """Uses up the tree. `relations` renames tables, and `columns` are those of the user's, in lower case."""
    users = {
        id(node)
        for node in tree.find_all(*_ON_USERS_VALUES)
        if any(column.name.lower() in columns for column in node.find_all(exp.Column))
    }
    for union in reversed([union for union in tree.find_all(exp.Union) if union.args.get("by_name")]):
        # An empty side only stands in for lost columns, which Spark reports itself.
        if union.expression.args.get("where") == exp.Where(this=exp.false()):
            union.replace(union.this)
        else:
            _line_up(union)
    for renamed in [alias for alias in tree.find_all(exp.Alias) if isinstance(alias.this, exp.Columns)]:
        _expand_columns(renamed, tree)
    for call in [call for call in tree.find_all(exp.Anonymous) if call.name.lower() == "generate_subscripts"]:
        _number_items(call)
    for node in reversed(list(tree.dfs())):  # inside out
        parent, key, index = node.parent, node.arg_key, node.index
        if isinstance(node, exp.Table) and node.name in relations:
            alias = node.args.get("alias") or exp.TableAlias(this=node.this)
            rewritten: Node | None = exp.Table(this=exp.var(relations[node.name]), alias=alias)
        elif id(node) in users and type(node) in _ON_USERS_VALUES:
            rewritten = _ON_USERS_VALUES[type(node)](node)
        else:
            rewritten = _RULES[type(node)](node) if type(node) in _RULES else None
        if rewritten is not None and parent and key:
            parent.set(key, rewritten, index)
    return _generate(tree)


def _generate(tree: Node) -> str:
    try:
        return tree.sql("spark", copy=False, comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE)
    except sqlglot.UnsupportedError as error:
        raise InputError(f"This cannot be said in Spark's SQL: {error}. Store the value as a column.") from None


def _call(name: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=name, expressions=list(arguments))


@cache
def _pattern(text: str) -> Node:
    return sqlglot.parse_one(text, read="spark")


def _like(pattern: str, **parts: Node) -> Node:
    """Spark's SQL, with a part in place of each :name."""
    tree = exp.Paren(this=_pattern(pattern).copy())
    for hole in list(tree.find_all(exp.Placeholder)):
        hole.replace(exp.Paren(this=parts[hole.name].copy()))
    return tree


def _double(value: Node) -> Node:
    return _call("double", value)


def _literal(node: exp.Literal) -> Node | None:
    """A fraction becomes a double, because Spark's decimals round as they multiply."""
    if node.is_string:
        return exp.var(constant(node.name)) if "${" in node.name else None
    return exp.var(f"{node.name}e0") if "." in node.name and "e" not in node.name.lower() else None


def _cast(node: exp.Cast, may_tie: bool = False) -> Node | None:
    """DuckDB rounds on the way to a whole number, and Spark truncates."""
    value = node.this.unnest()
    if isinstance(value, exp.Explode):  # allowed only outermost
        return value
    if node.to.is_type(*exp.DataType.INTEGER_TYPES) and not isinstance(value, exp.Predicate | exp.Literal | exp.Null):
        to_even, exact = "rint(double(:x))", "round(CAST(:x AS DECIMAL(38, 9)))"
        by_type = f"IF(typeof(:x) IN ('double', 'float'), CAST({to_even} AS DECIMAL(38, 0)), {exact})"
        node.set("this", _like(by_type if may_tie else exact if node.to.is_type(Type.BIGINT) else to_even, x=value))
    return None


def _hash(*values: Node) -> Node:
    """Unsigned, and not blind to which of its arguments is NULL."""
    bits = [_like(f"IF(:x IS NULL, {1 << k % 30}, 0)", x=value) for k, value in enumerate(values)]
    chunks = [bits[start : start + 30] for start in range(0, len(bits) if len(bits) > 1 else 0, 30)]
    gaps = [reduce(lambda left, right: exp.Add(this=left, expression=right), chunk) for chunk in chunks]
    return _call("shiftrightunsigned", _call("xxhash64", *values, *gaps), exp.Literal.number(1))


def _sum(node: exp.Sum) -> Node | None:
    """Spark's sum of whole numbers does not widen, and that of decimals is slow. So a hash is summed in thirds."""
    if not (isinstance(node.this, exp.Anonymous) and node.this.name == "shiftrightunsigned"):
        return None
    thirds = (f"CAST(sum(shiftright(:x, {k}) & {2**21 - 1}) AS DECIMAL(19, 0)) * {2**k}" for k in (0, 21, 42))
    return _like(f"CAST({' + '.join(thirds)} AS DECIMAL(38, 0))", x=node.this)


def _element(items: Node, place: Node) -> Node:
    """From 1, and NULL past the end."""
    return _call("try_element_at", items, _call("int", place))


def _list(node: exp.ArrayAgg) -> Node | None:
    """Spark's takes no ORDER BY, and no table's name for its row."""
    source = node.parent_select and node.parent_select.args.get("from_")
    if isinstance(node.this, exp.Column) and source and source.this.alias_or_name == node.this.name:
        return _call("collect_list", _call("struct", exp.Star()))
    if not isinstance(node.this, exp.Order):
        return None
    pairs = "array_sort(collect_list(named_struct('place', :place, 'item', :item)))"
    return _like(f"transform({pairs}, pair -> pair.item)", place=node.this.expressions[0].this, item=node.this.this)


def _any_value(node: exp.IgnoreNulls) -> Node | None:
    """Spark's takes no ORDER BY. sqlglot wraps DuckDB's in IGNORE NULLS."""
    order = node.this.this
    if not (isinstance(node.this, exp.AnyValue) and isinstance(order, exp.Order)):
        return None
    (key,) = order.expressions
    first = "max_by" if key.args.get("desc") else "min_by"
    return _like(f"{first}(:a, IF(:a IS NULL, NULL, :b))", a=order.this, b=key.this)


def _table(node: exp.Table) -> None:
    """A range, which `_range` has made a list."""
    if isinstance(node.this, exp.Anonymous) and node.this.name == "sequence":
        node.set("this", _call("explode", node.this))


def _range(node: exp.GenerateSeries) -> Node:
    last = exp.Sub(this=exp.Paren(this=node.args["end"]), expression=exp.Literal.number(1))
    end = last if node.args.get("is_end_exclusive") else node.args["end"]
    return _call("sequence", _call("int", node.args["start"]), _call("int", end))


def _concat(node: exp.Concat) -> Node:
    """DuckDB's skips NULLs, and takes any type."""
    return _call("concat_ws", exp.Literal.string(""), *(_call("string", part) for part in node.expressions))


def _epoch(node: exp.TimeToUnix) -> Node:
    """The same in every session's time zone."""
    at = "CAST(:x AS TIMESTAMP_NTZ)"
    since = f"unix_date(CAST(:x AS DATE)) * 864e2 + hour({at}) * 3600 + minute({at}) * 60 + extract(SECOND FROM {at})"
    return _like(f"IF(typeof(:x) = 'timestamp', unix_micros(CAST(:x AS TIMESTAMP)) / 1e6, {since})", x=node.this)


def _logarithm(node: exp.Ln | exp.Log) -> Node:
    """Spark's is NULL from zero down, which would pass for a missing value."""
    log = _call("log10", node.this) if isinstance(node, exp.Log) and not node.expression else node
    return _like(f"IF(:x <= 0, -{INFINITY}, :log)", x=node.expression or node.this, log=log)


def _date_diff(node: exp.DateDiff) -> Node | None:
    """DuckDB counts the boundaries that are crossed, and Spark whole periods."""
    years = "year(:b) - year(:a)"
    counts = {"DAY": "datediff(:b, :a)", "MONTH": f"12 * ({years}) + month(:b) - month(:a)", "YEAR": years}
    return _like(counts[node.text("unit").upper()], a=node.expression, b=node.this)


def _power(node: exp.Pow) -> Node:
    """Java's is NaN where C's is 1."""
    is_one = f":a = 1 AND :b IS NOT NULL OR :a = -1 AND abs(:b) = {INFINITY}"
    return _like(f"IF({is_one}, 1e0, pow(:a, :b))", a=node.this, b=node.expression)


def _unless_infinite(name: str) -> Callable[[Node], Node]:
    """Spark's gives a whole number, even for NaN."""
    return lambda node: _like(f"IF(abs(double(:x)) < 1e18, double({name}(:x)), :x)", x=node.this)


def _format(node: exp.Format) -> Node:
    """From {:.2f} to %.2f."""
    pattern = re.sub(r"\{:?(.*?)\}", lambda field: f"%{field[1] or 's'}", node.name.replace("%", "%%"))
    return _call("format_string", exp.Literal.string(pattern), *node.expressions)


def _replaced(node: exp.Select) -> None:
    """Spark's star has no REPLACE."""
    items = (item.this if isinstance(item, exp.Column) else item for item in node.expressions)
    for star in [item for item in items if isinstance(item, exp.Star) and item.args.get("replace")]:
        replacements = star.args.pop("replace")
        star.set("except_", [*(star.args.get("except_") or []), *(exp.column(new.alias) for new in replacements)])
        node.set("expressions", [*node.expressions, *replacements])


def _plain(name: str) -> Callable[[Node], Node]:
    """The same in both, where sqlglot would guard against differences that they do not have."""
    return lambda node: _call(name, *node.iter_expressions())


_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "hash": _hash,
    "error": lambda message: _call("raise_error", message),
    "current_setting": lambda name: exp.Literal.string(""),  # only default_collation is asked for
    "fsum": lambda x: _call("sum", x),
    "isfinite": lambda x: _like(f"abs(double(:x)) < {INFINITY}", x=x),
    "list_extract": _element,
    "list_inner_product": lambda a, b: _like(
        "aggregate(zip_with(:a, :b, (x, y) -> x * y), double(0), (total, x) -> total + x)", a=a, b=b
    ),
    "list_where": lambda items, mask: _like("filter(:items, (item, i) -> get(:mask, i))", items=items, mask=mask),
    "list_position": lambda items, x: _like("int(nullif(array_position(:items, :x), 0))", items=items, x=x),
}

# Our own values never meet these cases, and are spared the tests.
_ON_USERS_VALUES: dict[type[Node], Callable[..., Node | None]] = {
    exp.Cast: lambda node: _cast(node, may_tie=True),
    exp.Ceil: _unless_infinite("ceil"),
    exp.Div: lambda node: _like(f"IF(:b = 0, :a * {INFINITY}, double(:a) / :b)", a=node.this, b=node.expression),
    exp.Floor: _unless_infinite("floor"),
    exp.Pow: _power,
    exp.Sign: lambda node: _like("nanvl(sign(:x), 0e0)", x=node.this),
    exp.Sqrt: lambda node: _like(f"IF(:x < 0, -{INFINITY}, sqrt(:x))", x=node.this),
}

_RULES: dict[type, Callable[..., Node | None]] = {
    exp.Anonymous: lambda node: (rule := _FUNCTIONS.get(node.name.lower())) and rule(*node.expressions),
    exp.ArgMax: lambda node: _like("max_by(:a, IF(:a IS NULL, NULL, :b))", a=node.this, b=node.expression),
    exp.ArrayAgg: _list,
    exp.Bracket: lambda node: _element(node.this, node.expressions[0]),
    exp.Cast: _cast,
    exp.Concat: _concat,
    exp.ConcatWs: _plain("concat_ws"),
    exp.DateDiff: _date_diff,
    exp.DayOfWeek: lambda node: _like("dayofweek(:d) - 1", d=node.this),
    exp.Div: lambda node: _call("try_divide", _double(node.this), _double(node.expression)),
    exp.Format: _format,
    exp.GenerateSeries: _range,
    exp.Greatest: _plain("greatest"),
    exp.Identifier: lambda node: _check_name(node.name),
    exp.IgnoreNulls: _any_value,
    exp.IntDiv: lambda node: _call("div", node.this, node.expression),
    exp.IsInf: lambda node: _like("typeof(:x) IN ('double', 'float') AND string(:x) LIKE '%Infinity'", x=node.this),
    exp.IsNan: lambda node: _like("double(:x) = double('nan')", x=node.this),  # Spark's isnan(NULL) is false
    exp.Least: _plain("least"),
    exp.Left: lambda node: _like("left(:t, IF(:n < 0, length(:t) + :n, :n))", t=node.this, n=node.expression),
    exp.Like: lambda node: node.set("expression", _like(r"replace(:t, '\\', '\\\\')", t=node.expression)),
    exp.Literal: _literal,
    exp.Log: _logarithm,
    exp.Ln: _logarithm,
    exp.PercentileCont: _plain("percentile"),
    exp.Struct: lambda node: _like("struct(source.*)") if node.find(exp.Columns) else None,
    exp.Sum: _sum,
    exp.Table: _table,
    exp.TimeToUnix: _epoch,
    exp.Try: lambda node: node.this,
    exp.RegexpFullMatch: lambda node: _like("rlike(:x, concat('^(', :form, ')$'))", x=node.this, form=node.expression),
    exp.Select: _replaced,
    exp.Typeof: lambda node: _call("upper", _call("typeof", node.this)),
}


def _expand_columns(renamed: exp.Alias, tree: Node) -> None:
    """COLUMNS('pattern') AS "\\1", over the names that the query gives to columns."""
    matches = (re.fullmatch(renamed.this.this.name, alias.alias) for alias in tree.find_all(exp.Alias))
    columns = [exp.column(match[0]).as_(match[1]) for match in matches if match]
    select = renamed.parent_select
    assert select
    select.set("expressions", [*columns, *(item for item in select.expressions if item is not renamed)])


def _number_items(subscripts: exp.Anonymous) -> None:
    """DuckDB unnests a list and its subscripts side by side, and Spark would cross them."""
    select = subscripts.parent_select
    assert select
    numbered = _call("posexplode", subscripts.expressions[0])
    names = exp.TableAlias(this=exp.to_identifier("_ipw_items"), columns=[exp.to_identifier(n) for n in (_AT, _ITEM)])
    subscripts.replace(_like(f"{_AT} + 1"))
    for unnested in [found for item in select.expressions for found in item.find_all(exp.Explode)]:
        unnested.replace(exp.column(exp.Star(), _ITEM) if unnested.expressions else exp.column(_ITEM))  # max_depth
    select.append("laterals", exp.Lateral(this=numbered, view=True, alias=names))


def _line_up(union: exp.Union) -> None:
    """Spark's UNION goes by position."""
    sides = {key: union.args[key] for key in ("this", "expression")}
    names = dict.fromkeys(name for side in sides.values() for name in side.named_selects)
    if "*" in names:
        raise InputError("This call is not available on Spark as one statement. Call the fit's method instead.")
    for key, side in sides.items():
        listed = (exp.column(name) if name in side.named_selects else exp.null().as_(name) for name in names)
        union.set(key, exp.select(*listed).from_(side.subquery()))
    union.set("by_name", False)
