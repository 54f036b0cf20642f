"""Print a result in the format that was asked for."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from duckipw.cli.databases import Connection
from duckipw.cli.formats import write_csv, write_json
from duckipw.cli.layouts import ALL_COLUMNS, LAYOUTS, Layout, layout_of, remarks
from duckipw.cli.terminal import working
from duckipw.cli.wording import printable
from duckipw.results import Fit
from duckipw.spec.calls import MACROS
from duckipw.status import STATUSES

BATCH_ROWS = 10_000


def show_macro(
    form: str, con: Connection, fit: Fit, macro: str, arguments: Mapping[str, Any], kept: list[Any] | None = None
) -> None:
    """The rows are streamed, unless there is a list to keep them in."""
    with working(f"Running ipw_{macro}"):
        columns, rows = started(con, fit.call(macro, **arguments))
    if kept is not None:
        rows = list(rows)
        kept += [dict(zip(columns, row, strict=True)) for row in rows]
    layout = layout_of(MACROS[macro].kind)
    if layout.has_source_rows:
        layout = replace(layout, optional=_by_interest(columns, fit, arguments))
    show(form, columns, rows, layout, remarks(columns, arguments))


def show_groups(fit: Fit) -> None:
    """For people: the main checks on a fit's weights, in one row for each group."""
    groups: dict[str, dict[str, Any]] = {}
    for row in fit.rows("diagnostics"):
        labels = {name: value for name, value in row.items() if name not in ("metric", "value", "threshold", "status")}
        group = groups.setdefault(repr(labels), labels | {"status": "ok"})
        group[row["metric"]] = row["value"]
        if STATUSES.index(row["status"]) > STATUSES.index(group["status"]):
            group["status"] = row["status"]
    show_records("table", "groups", list(groups.values()))


def show_sql(text: str) -> None:
    print(printable(text, keep="\n\t") if sys.stdout.isatty() else text)


def started(con: Connection, sql: str) -> tuple[list[str], Iterable[Sequence[Any]]]:
    """The columns and a stream of the rows. The first are fetched now, so that an error comes before any output."""
    result = con.execute(sql)
    columns = [column[0] for column in result.description]
    batches = iter(lambda: result.fetchmany(BATCH_ROWS), [])
    first = next(batches, [])
    return columns, chain(first, chain.from_iterable(batches) if first else ())


def show_records(form: str, kind: str, records: Sequence[Mapping[str, Any]]) -> None:
    columns = list(dict.fromkeys(name for record in records for name in record))
    show(form, columns, ([record.get(name) for name in columns] for record in records), LAYOUTS[kind])


def show(
    form: str,
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    layout: Layout = ALL_COLUMNS,
    remarks: Sequence[str] = (),
) -> None:
    if form == "table":
        from duckipw.cli.tables import write_table

        write_table(columns, rows, layout, remarks)
    else:
        (write_csv if form == "csv" else write_json)(columns, rows)


def _by_interest(columns: Sequence[str], fit: Fit, arguments: Mapping[str, Any]) -> tuple[str, ...]:
    """The user's columns but the first, which tends to name the row; those that the result is about come first."""
    request = fit.request
    about = [*request["key"], *request["by"], request["treatment"], *arguments.get("outcome", request["outcome"])]
    theirs = [name for name in columns[1:] if not name.startswith("ipw_")]
    return tuple(sorted(theirs, key=lambda name: name.lower() not in map(str.lower, about)))
