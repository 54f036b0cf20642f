"""A result as text, in the command line's tables: a relation's own display hides its middle columns."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from duckipw.cli.layouts import layout_of, remarks
from duckipw.cli.tables import write_table
from duckipw.disclosure import Answers
from duckipw.errors import IpwError
from duckipw.report.findings import Findings
from duckipw.spec.calls import MACROS


def table(macro: str, rows: Sequence[Mapping[str, Any]], arguments: Mapping[str, Any]) -> None:
    columns = list(rows[0]) if rows else []
    values = (list(row.values()) for row in rows)
    write_table(columns, values, layout_of(MACROS[macro].kind), remarks(columns, arguments), worded=str)


def summary(fit: Answers) -> str:
    """The fit's own effect over all its groups, or the reason why there is none."""
    try:
        findings = Findings(fit, {})
        if not (findings.leading or findings.has_outcome):
            return "It names no outcome. Pass one to see an effect, as in fit.show(outcome='revenue')."
        macro = findings.own_macro
        rows = findings.overall(macro)
    except IpwError as error:
        return f"No result. {error}"
    with redirect_stdout(io.StringIO()) as text, redirect_stderr(text):
        table(macro, rows, {})
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def own_macro(fit: Answers) -> str:
    return Findings(fit, {}).own_macro
