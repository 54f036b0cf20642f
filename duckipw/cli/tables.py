"""Rows for people: a table that fits the terminal, with each status message below it."""

import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from duckipw.cli.layouts import LABELS, SHARED, Layout
from duckipw.cli.terminal import note
from duckipw.cli.wording import printable, with_flags
from duckipw.status import NO_ESTIMATE, STATUSES

Row = Mapping[str, Any]
GAP = 2
NARROWEST_TEXT, COMFORTABLE_TEXT = 10, 24  # longer text may be folded to these widths
MOST_MESSAGES = 12
BOUNDED = ("estimate", "mean", "ci_low", "ci_high")
HEADINGS = {"naive_difference": "naive diff", "n_treated": "treated rows", "n_control": "control rows"}
STYLES = {status: "yellow" for status in STATUSES if status not in NO_ESTIMATE} | {"ok": "green"}


class Screen(Console):
    def __init__(self) -> None:
        super().__init__(width=shutil.get_terminal_size().columns, markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, the status of a failed check


def say(text: str = "", style: str = "") -> None:
    Screen().print(Text(printable(text), style))


def write_table(
    columns: Sequence[str],
    values: Iterable[Sequence[Any]],
    layout: Layout,
    remarks: Sequence[str],
    worded: Callable[[str], str] = with_flags,
) -> None:
    rows = [dict(zip(columns, row, strict=True)) for row in islice(values, layout.most_rows + 1)]
    rows, has_more = layout.unfold(rows[: layout.most_rows]), len(rows) > layout.most_rows
    if not rows:
        note("There are no rows.")
        return
    groups = list(columns[: columns.index(layout.first)]) if layout.first in columns else []
    if layout.has_source_rows:
        groups = [name for name in columns if not name.startswith("ipw_")]
    chosen = [name for name in layout.columns or columns if name in rows[0] and name not in (*groups, "message")]
    filled = [name for name in chosen if any(row[name] not in (None, []) for row in rows)]
    chosen = [name for name in chosen if name in ("estimate", "mean", *filled)]
    shared = [name for name in chosen if name in SHARED and len({str(row[name]) for row in rows}) == 1]
    shown = groups + [name for name in chosen if name not in shared]
    cells = {
        name: [_exact(row[name]) if name in groups else _rounded(name, row[name], row.get("std_error")) for row in rows]
        for name in shown
    }
    numeric = {name for name in chosen if any(type(row[name]) in (int, float) for row in rows)}

    screen = Screen()
    _write_caption(screen, [*(f"{_heading(name)}: {_rounded(name, rows[0][name])}" for name in shared), *remarks])
    headings = {name: printable(name) if name in groups else _heading(name) for name in shown}
    if widths := _widths(cells, headings, numeric, layout.optional, screen.width):
        screen.print(_grid(cells, headings, numeric, widths))
        if layout.has_source_rows and len(widths) < len(shown):
            note(f"{len(shown) - len(widths):,} more columns are in --format csv or json.")
    else:
        screen.print(_records(cells, headings))
    if "message" in columns and not layout.has_source_rows:
        rows = [row | {"message": worded(row["message"] or "")} for row in rows]
        _write_messages(screen, rows, groups, [name for name in chosen if name in LABELS and name in shown])
    if has_more:
        note(f"These are the first {len(rows):,} rows. --format csv or json gives them all.")


def _write_caption(screen: Console, facts: Sequence[str]) -> None:
    """Breaks lines between facts, and not within one."""
    lines: list[str] = []
    for fact in map(printable, facts):
        if lines and cell_len(longer := f"{lines[-1]}   {fact}") <= screen.width:
            lines[-1] = longer
        else:
            lines.append(fact)
    for line in lines:
        screen.print(Text(line, "dim"))


def _widths(
    cells: Mapping[str, list[str]], headings: Mapping[str, str], numeric: set[str], optional: Sequence[str], room: int
) -> dict[str, int] | None:
    """The columns that fit, and how wide each is. Text may be folded, and a number never."""
    widths = {name: max(map(cell_len, [*cells[name], *headings[name].split(), " "])) for name in cells}

    def folded(limit: int) -> dict[str, int]:
        return {n: width if n in numeric or n == "status" else min(width, limit) for n, width in widths.items()}

    def fits(limit: int) -> bool:
        return sum(folded(limit).values()) + GAP * (len(widths) - 1) <= room

    for name in reversed(optional):
        if not fits(COMFORTABLE_TEXT):
            widths.pop(name, None)
    limit = next((limit for limit in range(room, NARROWEST_TEXT - 1, -1) if fits(limit)), None)
    if limit is None:
        return None
    widths = folded(limit)
    # Headings go on one line if all of them can.
    roomy = {name: max(width, cell_len(headings[name])) for name, width in widths.items()}
    return roomy if sum(roomy.values()) + GAP * (len(roomy) - 1) <= room else widths


def _grid(
    cells: Mapping[str, list[str]], headings: Mapping[str, str], numeric: set[str], widths: Mapping[str, int]
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name, width in widths.items():
        table.add_column(
            Text(headings[name]), justify="right" if name in numeric else "left", width=width, overflow="fold"
        )
    for row in zip(*(cells[name] for name in widths), strict=True):
        table.add_row(*(_styled(name, cell) for name, cell in zip(widths, row, strict=True)))
    return table


def _records(cells: Mapping[str, list[str]], headings: Mapping[str, str]) -> Table:
    """One line for each value, where the columns are too many to stand side by side."""
    table = Table.grid(padding=(0, GAP))
    table.add_column(style="bold", overflow="fold")
    table.add_column(overflow="fold")
    for number, row in enumerate(zip(*cells.values(), strict=True)):
        if number:
            table.add_row()
        for name, cell in zip(cells, row, strict=True):
            table.add_row(Text(headings[name]), _styled(name, cell))
    return table


def _write_messages(screen: Console, rows: Sequence[Row], groups: Sequence[str], labels: Sequence[str]) -> None:
    """Each message once, the objections first. Many groups' causes are counted, with one message as an example."""

    def named(row: Row) -> str:
        return " ".join([*(f"{printable(n)}={_exact(row[n])}" for n in groups), *(_exact(row[n]) for n in labels)])

    def listed(its_rows: Sequence[Row]) -> str:
        names = list(dict.fromkeys(map(named, its_rows)))
        return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")

    by_message: dict[str, list[Row]] = {}
    for row in sorted((row for row in rows if row["message"]), key=lambda row: row.get("status") == "ok"):
        by_message.setdefault(row["message"], []).append(row)
    shown = MOST_MESSAGES
    if groups and len(by_message) > 2:
        shown = 1
        screen.print()
        causes = (code for row in rows for code in row.get("reasons") or () if not code.endswith("advice"))
        for code, times in Counter(causes).most_common():
            named_rows = listed([row for row in rows if code in row["reasons"]])
            screen.print(Text.assemble((code, "bold"), f" in {times:,} of {len(rows):,} rows: {named_rows}"))
    for message, its_rows in islice(by_message.items(), shown):
        lead = "" if len(its_rows) == len(rows) else f"{listed(its_rows)}: "
        screen.print(Text.assemble("\n", (lead, "bold"), printable(message)))
    if len(by_message) > shown:
        note(f"{len(by_message) - shown:,} more messages are in --format csv or json.")


def _styled(name: str, cell: str) -> Text:
    if name == "status":
        return Text(cell, STYLES.get(cell, "red"))
    return Text(cell, "yellow" if name == "balanced" and cell == "no" else "")


def _heading(name: str) -> str:
    return HEADINGS.get(name, name.removeprefix("ipw_").replace("_", " "))


def _exact(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "NULL" if value is None else printable(str(value))


def _rounded(name: str, value: Any, std_error: Any = None) -> str:
    if value is None:
        return "-" if name in ("estimate", "mean") else ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_exact, value))
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    if isinstance(value, int) and name.partition("_")[0] == "n":
        return f"{value:,}"
    if not (isinstance(value, float) and math.isfinite(value)):
        return _exact(value)
    if name == "gamma":
        return f"{value:g}"
    if name in ("p_value", "p_adjusted"):
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if name.startswith(("smd_", "max_abs_smd", "ks_", "variance_ratio_")):
        return f"{value:z.3f}"
    if name.endswith("_r2"):
        return f"{value:z.4f}"
    if name == "lift":
        return f"{value:z,.1%}"
    if value and not 1e-5 <= abs(value) < 1e12:
        return f"{value:.3e}"
    # Four digits, or all that stand before the point.
    decimals = 0 if value.is_integer() else max(0, 3 - math.floor(math.log10(abs(value))))
    if name in BOUNDED and isinstance(std_error, float) and 1e-10 < std_error < 1:
        decimals = max(decimals, -math.floor(math.log10(std_error)))  # a narrow interval's ends must differ
    return f"{value:z,.{decimals}f}"
