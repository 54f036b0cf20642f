"""How many values stand behind each row of ipw_balance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from duckipw.sections.section import ARMS, Row, is_few
from duckipw.spec.design import MISSING


@dataclass(frozen=True)
class Term:
    row: Row
    behind: list[int]  # the values behind each arm's mean
    holders: float = math.inf  # the rows, in both arms, that have the level which it names
    is_level: bool = False  # of a category


@dataclass(frozen=True)
class Comparison:
    """Two arms in one group or segment."""

    checks: dict[str, Any]  # ipw_diagnostics, by metric
    balance: list[Row]
    is_weighted: bool  # whether a share before weighting is something else than a share of the rows

    @property
    def sizes(self) -> list[int]:
        return [int(self.checks[f"n_{arm}"] or 0) for arm in ARMS]

    def terms(self) -> Iterator[Term]:
        rows = {(row["covariate"], row["level"]): row for row in self.balance}
        numbers = {name for name, level in rows if level is None}

        def values(name: str, level: str | None) -> list[int]:
            if name not in numbers:
                return self._holding([rows[name, level]] if (name, level) in rows else [])
            return self._holding([rows[name, MISSING]], others=True) if (name, MISSING) in rows else self.sizes

        names = {name for name, _ in rows}
        for (name, level), row in rows.items():
            parts = _interacted(name, names)
            if numbers.intersection(parts):
                counts = [values(part, level) for part in parts]
                behind = [min(arm) for arm in zip(*counts, strict=True)]
                yield Term(row, behind, math.inf if level is None else sum(behind))
            elif name not in numbers:
                yield Term(row, self.sizes, sum(values(name, level)), is_level=True)
            elif level == MISSING:
                yield Term(row, self.sizes)
            else:
                yield Term(row, [1, 1] if self._is_zero_but_for_few(rows[name, None]) else values(name, level))

    def rows_without(self, levels: list[Row]) -> int:
        return sum(self._holding(levels, others=True))

    def _holding(self, levels: list[Row], others: bool = False) -> list[int]:
        """Each arm's rows that have these levels. Under weights, the fewest that could carry the levels' share."""
        counts = []
        for arm, size in zip(ARMS, self.sizes, strict=True):
            share = sum(row[f"mean_{arm}_{'after' if self.is_weighted else 'before'}"] or 0 for row in levels)
            each = self.checks[f"max_weight_share_{arm}"] if self.is_weighted else 1 / max(size, 1)
            counts.append(math.ceil((1 - share if others else share) / each - 1e-6) if each else 0)
        return counts

    def _is_zero_but_for_few(self, row: Row) -> bool:
        """Then a mean times its arm's size is those rows' value. (Σx)² / Σx² counts them."""
        if row["variance_ratio_before"] or not row["denominator_value"]:  # it takes many values, or only one
            return False
        arms = [(size, row[f"mean_{arm}_before"] or 0) for arm, size in zip(ARMS, self.sizes, strict=True)]
        total = sum(size * mean for size, mean in arms)
        scale = math.hypot(
            math.sqrt(max(sum(self.sizes) - 2, 1)) * row["denominator_value"], *(n**0.5 * mean for n, mean in arms)
        )
        return is_few(round((total / scale) ** 2))


def _interacted(name: str, names: set[str]) -> list[str]:
    """The two covariates of interact(a, b). Either may be an expression with commas of its own."""
    pieces = name.removeprefix("interact(").removesuffix(")").split(", ")
    pairs = ([", ".join(pieces[:k]), ", ".join(pieces[k:])] for k in range(1, len(pieces)))
    return next((pair for pair in pairs if names.issuperset(pair)), [])
