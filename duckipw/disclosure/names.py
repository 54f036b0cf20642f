"""Which of the covariates' values may be named, in a message or a model's term."""

import re
from collections import defaultdict
from collections.abc import Iterable

from duckipw.disclosure.counting import Comparison, Term
from duckipw.disclosure.rules import is_enough
from duckipw.sections.section import Row, is_few

SIGN = re.compile(" (=|<>) ")  # between a covariate and its value
CONTINUES = re.compile(r"\w|[^\w\s]\w")


class Names:
    """The values that may be named, of the covariates in one cell."""

    def __init__(self, comparisons: Iterable[Comparison]) -> None:
        self.common: dict[str, set[str]] = {}
        self.rare: dict[str, set[str]] = defaultdict(set)
        self.all_common: set[str] = set()
        self.scarce: set[str] = set()  # numbers with few values
        for comparison in comparisons:
            levels: dict[str, list[Term]] = defaultdict(list)
            for term in comparison.terms():
                name, level = term.row["covariate"], term.row["level"]
                common = self.common.setdefault(name, set())
                if level is None:
                    common |= {"0", "1"}
                    self.scarce.update([name] if any(map(is_few, term.behind)) else [])
                elif is_enough(term.holders):
                    common.add(level)
                else:
                    self.rare[name].add(level)
                levels[name] += [term] * term.is_level
            for name, terms in levels.items():
                # Of two levels, ipw_balance lists only the second.
                if len(terms) == 1 and is_enough(min(terms[0].holders, comparison.rows_without([terms[0].row]))):
                    self.all_common.add(name)

    def coefficients(self, rows: list[Row]) -> list[Row]:
        return [
            row | {"coefficient": None, "std_error": None} if row["covariate"] in self.scarce else row
            for row in rows
            if row["level"] is None
            or row["covariate"] in self.all_common
            or row["level"] in self.common.get(row["covariate"], ())
        ]

    def allows(self, message: str) -> bool:
        """Whether each `covariate = value` in it has a common value."""
        names = "|".join(map(re.escape, sorted(self.common, key=len, reverse=True))) or "(?!)"
        # A name is matched whole, as an expression may have a sign of its own.
        for found in re.finditer(rf"(?<!\w)(?P<name>{names})(?P<sign>{SIGN.pattern})?|{SIGN.pattern}", message):
            name, after = found["name"], message[found.end() :]
            if name is None:  # a group that could not be fitted has no levels to count
                return False
            if found["sign"] and name not in self.all_common:
                # The longest, as "New" may be common and "New Town" rare.
                value = max(filter(after.startswith, self.common[name] | self.rare[name]), key=len, default="")
                if value not in self.common[name] or CONTINUES.match(after, len(value)):
                    return False
        return True
