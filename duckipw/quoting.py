"""The one place where users' names and values become SQL text (DuckDB's dialect)."""

import glob
import math
import re
from typing import TYPE_CHECKING

from duckipw.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

NAME_PART = r'"(?:[^"]|"")+"|[^."]+'


def identifier(*parts: str) -> str:
    """A quoted, dotted name."""
    if any("\0" in part for part in parts):
        raise InputError(f"The name {'.'.join(parts)!r} holds a NUL character. Rename it.")
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(value: object) -> str:
    """A SQL constant. Floats stay DOUBLE and keep every digit."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value) if value >= 0 else f"({value})"
    if isinstance(value, float):
        if not math.isfinite(value):
            return f"CAST('{value}' AS DOUBLE)"
        digits = float.__repr__(value)
        digits += "" if "e" in digits else "e0"
        return f"({digits})" if digits.startswith("-") else digits
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    quoted = "'" + str(value).replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in quoted else quoted


def where_clause(condition: str | None) -> str:
    """The line ends, in case the condition ends in a comment."""
    return f" WHERE ({condition}\n)" if condition else ""


def path_literal(path: "Path") -> str:
    """A path that DuckDB takes for neither a pattern nor a URL."""
    return literal(glob.escape(str(path.absolute())))


def parquet_pattern(pattern: str) -> str:
    """Without union_by_name, every file is cast to the first one's types, which rounds a later 2.6 to 3."""
    return f"read_parquet({literal(pattern)}, union_by_name = true)"


def unquoted(name: str) -> str:
    """A name without its double quotes, if it is all in them."""
    return name[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")+"', name) else name


def folded(name: str) -> str:
    """A name as DuckDB compares it, ignoring the case of ASCII letters only."""
    return name.encode().lower().decode()


def name_parts(name: str) -> list[str]:
    """Split a table's name as SQL would: 'sales."Odd name"' gives ['sales', 'Odd name']."""
    if not re.fullmatch(rf"(?:(?:{NAME_PART})\.){{0,2}}(?:{NAME_PART})", name):
        raise InputError(
            f"{name!r} is not a table name. Write it as SQL would, with double quotes around a part "
            "that holds a dot or a quote."
        )
    return [unquoted(part) for part in re.findall(NAME_PART, name)]
