"""Break long lists and formulas into lines, for those who read a query."""

from collections.abc import Iterable

WIDTH = 128


def commas(items: Iterable[object], indent: int = 4, first: str | None = None) -> str:
    lines = [[first] if first else []]
    for item in map(str, items):
        if lines[-1] and sum(map(len, lines[-1])) + 2 * len(lines[-1]) + len(item) > WIDTH:
            lines.append([])
        lines[-1].append(item)
    return f",\n{' ' * indent}".join(", ".join(line) for line in lines)
