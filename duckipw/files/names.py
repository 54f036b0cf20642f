"""Match a file's headers to the names that the analysis uses."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from duckipw.errors import InputError


def loose(name: str) -> str:
    """The same for 'Prior Spend ', 'prior_spend' and 'priorSpend'."""
    return re.sub(r"[\s_\u200b]+|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFKC", name)).casefold()


@lru_cache(maxsize=4)
def mentioned(entries: tuple[str, ...]) -> frozenset[str]:
    """Loose forms of the entries and of the identifiers inside them."""
    return frozenset(loose(name) for entry in entries for name in [entry, *identifiers(entry)]) - {""}


def identifiers(expression: str) -> list[str]:
    tokens = re.findall(r"""'[^']*'|"((?:[^"]|"")+)"|\b([^\W\d]\w*)\b(?!\()""", expression)
    return [quoted.replace('""', '"') or bare for quoted, bare in tokens if quoted or bare]


def matches(headers: list[str], entries: Iterable[str]) -> dict[int, str]:
    """For each column that the entries use, its position and a name by which they will find it."""

    def find(name: str) -> list[int]:
        for form in (str.strip, lambda text: text.strip().lower(), loose):
            if found := [i for i, header in enumerate(headers) if header and form(header) == form(name)]:
                return found
        return []

    used: dict[int, str] = {}
    for entry in entries:
        for name in [entry] if find(entry) else identifiers(entry):
            found = find(name)
            if len(found) > 1:
                raise InputError(
                    f"Columns {found[0] + 1} and {found[1] + 1} of the file are both named {name!r}. Rename one."
                )
            for i in found:
                used.setdefault(i, headers[i] if headers[i].lower() == name.lower() else name)
    return used


def column_names(headers: list[str], used: dict[int, str]) -> list[str]:
    """Distinct names, ignoring case. Used columns choose first."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    for i in sorted(range(len(headers)), key=lambda i: i not in used):
        name = used.get(i, headers[i]) or f"column{i + 1}"
        while name.lower() in taken:
            name += f"_{i + 1}"
        names[i] = name
        taken.add(name.lower())
    return [names[i] for i in range(len(headers))]
