"""Refuse a model formula given as a covariate: SQL would compute it as one number, and adjust for none of its parts."""

import re
from collections.abc import Mapping, Sequence

from duckipw.errors import InputError
from duckipw.spec import columns

# SQL's own ~ has a pattern in quotes on its right, and its own colons come in pairs, brackets or quotes.
FORMULA_ONLY = re.compile(r"""[\w\s."]*~[^'~*][^']*|[\w\s.+*]+(:[\w\s.+*]+)+""")


def refuse_formulas(types: Mapping[str, str], entries: Sequence[str], treatment: str) -> None:
    for entry in entries:
        if columns.lookup(types, entry) or not re.search(r"[~:+*^]", entry):
            continue
        if FORMULA_ONLY.fullmatch(entry):
            raise InputError(
                f"The covariate {entry!r} is a model formula. List the covariates one by one, with commas between "
                "them, and write a:b or a*b as interact(a, b)."
            )
        if remedy := _remedy(entry, entries, treatment):
            raise InputError(
                f"The covariate {entry!r} looks like a model formula, but SQL would compute it as one number. "
                f"{remedy} If you mean that one number, put it in parentheses: ({entry})."
            )


def _remedy(entry: str, entries: Sequence[str], treatment: str) -> str | None:
    """What to write instead, if the entry means one thing in R and another in SQL."""
    import sqlglot
    from sqlglot import exp

    def operands(node: exp.Expr, *kinds: type) -> list[exp.Expr]:
        if isinstance(node, kinds):
            return [*operands(node.args["this"], *kinds), *operands(node.args["expression"], *kinds)]
        return [node]

    def is_sum(node: exp.Expr) -> bool:
        """Of two columns or more. A difference alone, such as end - start, is no formula."""
        while isinstance(node, exp.Sub):
            node = node.this
        return sum(bool(part.find(exp.Column)) for part in operands(node, exp.Add)) > 1

    try:
        tree = sqlglot.parse_one(entry, read="duckdb")
    except sqlglot.errors.SqlglotError:
        return None  # reading it as a column says what is wrong
    if is_sum(tree):
        return "List its covariates one by one, with commas between them."
    factors = [factor.unnest() for factor in operands(tree.this if isinstance(tree, exp.Pow) else tree, exp.Mul)]
    names = {column.name.lower() for column in tree.find_all(exp.Column)}
    is_crossed = len(factors) > 1 or (isinstance(tree, exp.Pow) and "^" in entry)
    is_plain = all(isinstance(factor, exp.Column | exp.Ln | exp.Log) or is_sum(factor) for factor in factors)
    # Beside its own factors, a product means the same in both.
    others = " ".join(other for other in entries if "*" not in other and other != entry).lower()
    lacks_factor = any(not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", others) for name in names)
    if is_crossed and is_plain and len(names) > 1 and lacks_factor and treatment.lower() not in names:
        return "For two covariates and their product, write interact(a, b)."
    return None
