"""Which of the covariates' values may be named, in a message or a model's term."""

import re
from collections import defaultdict
from collections.abc import Iterable

from duckipw.disclosure.counting import Comparison, Row, Term, is_few
from duckipw.disclosure.rules import is_enough

SIGN = re.compile(" (=|<>) ")  # between a covariate and its value
CONTINUES = re.compile(r"\w|[^\w\s]\w")


class Names:
    """The values that may be named, of the covariates in one cell."""

    def __init__(self, comparisons: Iterable[Comparison]) -> None:
        self.common: dict[str, set[str]] = {}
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
        for sign in SIGN.finditer(message):
            before, after = message[: sign.start()], message[sign.end() :]
            name = max((name for name in self.common if before.endswith(name)), key=len, default=None)
            if name in self.all_common or (name is None and self.common):  # without a name, it is an argument
                continue
            if not any(
                after.startswith(v) and not CONTINUES.match(after, len(v)) for v in self.common.get(name or "", ())
            ):
                return False
        return True
