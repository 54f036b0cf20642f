"""Which texts count as equal when a table is fitted, by a column's collation or by the session's default."""

import unicodedata
from collections.abc import Collection, Sequence

from duckipw.engines.base import Engine
from duckipw.quoting import literal
from duckipw.spec.columns import Column

# A function, and two texts that only it makes equal.
FOLDINGS = {"nfc_normalize": ("\u00e1", "a\u0301"), "strip_accents": ("a", "\u00e1"), "lower": ("a", "A")}


def foldings(engine: Engine, candidates: Sequence[Column]) -> dict[str, tuple[str, ...]]:
    """For each column of text under a collation, the functions that do to it what the collation does."""
    texts = [column for column in candidates if column.type == "VARCHAR"]
    if not texts:
        return {}
    values = ", ".join(f"{column.sql} AS text_{k}" for k, column in enumerate(texts))
    added = "".join(
        f" UNION ALL SELECT {literal(other)}, {', '.join([literal(one)] * len(texts))}, '{name}'"
        for name, (one, other) in FOLDINGS.items()
    )
    tests = ", ".join(f"text_{k} = other" for k in range(len(texts)))
    rows = f"SELECT '' AS other, {values}, '' AS folding FROM {engine.table} WHERE false{added}"
    equal = {name: found for name, *found in engine.rows(f"SELECT folding, {tests} FROM ({rows})")}
    folded = {column.name: tuple(name for name in FOLDINGS if equal[name][k]) for k, column in enumerate(texts)}
    return {name: functions for name, functions in folded.items() if functions}


def could_merge(labels: Collection[str]) -> bool:
    """Whether some collation would take two of these for one."""
    decomposed = (unicodedata.normalize("NFKD", label.casefold()) for label in labels)
    return len({"".join(filter(str.isalnum, label)) for label in decomposed}) < len(labels)
