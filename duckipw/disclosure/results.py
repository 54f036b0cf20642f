"""Ask a fit's macros, each once, and apply the rules to what they answer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from duckipw.disclosure import rules
from duckipw.disclosure.counting import Comparison, Row
from duckipw.disclosure.names import SIGN, Names
from duckipw.errors import InputError, IpwError
from duckipw.sections import SECTIONS
from duckipw.spec.calls import MACROS, cell_names
from duckipw.spec.estimands import TRIAL_LABELS

Arguments = Mapping[str, Any]
Cells = dict[str, dict[tuple[str, Any], Comparison]]  # by cell, then by treated arm and outcome


class Answers(Protocol):
    """What a report or a publication needs of a fit."""

    table: str
    name: str | None
    request: Mapping[str, Any]
    arms: list[str]

    def rows(self, macro: str, **arguments: Any) -> list[Row]: ...

    def call(self, macro: str, **arguments: Any) -> str: ...

    def others(self) -> Sequence["Answers"]: ...

    def is_binary(self, outcome: str) -> bool: ...


class Disclosed:
    def __init__(self, fit: Answers) -> None:
        self.fit = fit
        self._answers: dict[str, list[Row] | IpwError] = {}

    @property
    def calls(self) -> list[str]:
        """The calls that have been answered, as a SQL user would write them."""
        return [call for call, answer in self._answers.items() if isinstance(answer, list)]

    def rows(self, macro: str, offered: Arguments) -> list[Row]:
        """The macro gets those of the arguments that it takes. Whoever draws score bins applies `is_enough`."""
        if section := SECTIONS.get(macro):
            return self._with_messages(rules.further(section, self._ask(macro, offered)), macro, offered)
        rows = self._ask(macro, offered)
        if macro in ("overlap", "calibration", "sensitivity"):
            return rows
        if macro == "model":
            return Names(c for cell in self._cells(offered).values() for c in cell.values()).coefficients(rows)
        if macro == "diagnostics":
            cells = self._cells(offered, with_balance=False)
            return [rules.check(row, cells[self._cell(row, offered)][_question(row)]) for row in rows]
        if macro == "balance":
            shown: list[Row] = []
            for cell in self._cells(offered).values():
                for arm in (*self.fit.arms, TRIAL_LABELS[0]):
                    shown += rules.balance(comparison for (treated, _), comparison in cell.items() if treated == arm)
            return shown
        return self._with_messages([rules.effect(row) for row in rows], None, offered)

    def _with_messages(self, rows: list[Row], macro: str | None, offered: Arguments) -> list[Row]:
        names: dict[Any, dict[str, Names]] = {}
        shown = []
        for row in rows:
            if SIGN.search(row["message"] or ""):
                estimand = row.get("estimand")
                if estimand not in names:
                    names[estimand] = self._names({**offered, "estimand": estimand})
                known = names[estimand].get(self._cell(row, offered))
                if not (known and known.allows(row["message"])):
                    cause = "The cause may name a value of very few rows, so it is withheld here."
                    source = macro or str(estimand).lower()
                    row = row | {"message": f"{cause} The message of ipw_{source} gives it, with the remedy."}
            shown.append(row)
        return shown

    def _names(self, offered: Arguments) -> dict[str, Names]:
        if self.fit.request["design"] == "dose":  # it has no arms in which to count a value's rows
            return {}
        try:
            return {key: Names(cell.values()) for key, cell in self._cells(offered).items()}
        except InputError:  # nothing can be counted, so nothing is named
            return {}

    def _cells(self, offered: Arguments, with_balance: bool = True) -> Cells:
        request = self.fit.request
        is_weighted = bool(request["sample_weight"]) or request["missing_outcome"] == "weight"
        cells: Cells = defaultdict(lambda: defaultdict(lambda: Comparison({}, [], is_weighted)))
        for row in self._ask("diagnostics", offered):
            cells[self._cell(row, offered)][_question(row)].checks[row["metric"]] = row["value"]
        for row in self._ask("balance", offered) if with_balance else []:
            cells[self._cell(row, offered)][_question(row)].balance.append(row)
        return cells

    def _cell(self, row: Row, offered: Arguments) -> str:
        """The `by` and `segment` values that a row starts with. As text, since they may be lists or NaN."""
        return repr(list(row.values())[: len(cell_names(self.fit.request["by"], offered))])

    def _ask(self, macro: str, offered: Arguments) -> list[Row]:
        arguments = {name: value for name, value in sorted(offered.items()) if name in MACROS[macro].arguments}
        call = self.fit.call(macro, **arguments)
        if call not in self._answers:
            try:
                self._answers[call] = self.fit.rows(macro, **arguments)
            except IpwError as error:
                self._answers[call] = error
        answer = self._answers[call]
        if isinstance(answer, IpwError):
            raise answer
        return answer


def _question(row: Row) -> tuple[str, Any]:
    return row["treated"], (row.get("outcome"), row.get("time"))
