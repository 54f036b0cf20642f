"""The commands that read a fit. They open the database read-only."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from duckipw import api, sections
from duckipw.cli import databases
from duckipw.cli.layouts import LAYOUTS
from duckipw.cli.options import given
from duckipw.cli.output import show, show_macro, show_sql, started
from duckipw.cli.report_options import report_arguments
from duckipw.cli.terminal import note, working
from duckipw.engines.duckdb.catalog import current_database
from duckipw.engines.duckdb.registry import Registry
from duckipw.results import Fit
from duckipw.spec.calls import ARGUMENTS


def result(args: Namespace) -> None:
    with databases.existing(args) as con:
        fit = api.load(con, args.table, args.fit)
        show_macro(args.format, con, fit, *_call(fit, args.command, args))


def sql(args: Namespace) -> None:
    with databases.existing(args) as con:
        fit = api.load(con, args.table, args.fit)
        macro, arguments = _call(fit, args.result, args)
        text = (fit.call if args.call else fit.sql)(macro, **arguments).strip()
    show_sql(text)


def report(args: Namespace) -> None:
    with databases.existing(args) as con:
        write_report(api.load(con, args.table, args.fit), args.output, question(args) | report_arguments(args))


def write_report(fit: Fit, path: str, arguments: Mapping[str, Any]) -> None:
    with working("Writing the report"):
        fit.report(path, **arguments)
    note(f"Wrote {path}.")


def fits(args: Namespace) -> None:
    with databases.existing(args) as con:
        has_fits = Registry(con, current_database(con)).names()
        columns, rows = started(con, "FROM ipw_fits()") if has_fits else (["table_name"], [])
        show(args.format, columns, rows, LAYOUTS["fits"])


def own_estimand(fit: Fit) -> str:
    """The macro for the effect that the fit was made for."""
    leading = sections.leading(fit.request)
    return leading.macro if leading else (fit.request["estimand"] or "att").lower()


def question(args: Namespace) -> dict[str, Any]:
    """The macro arguments that the user set."""
    return given(args, (name for name in ARGUMENTS if name != "fit"))


def _call(fit: Fit, command: str, args: Namespace) -> tuple[str, dict[str, Any]]:
    """The macro that a command stands for, and its arguments."""
    arguments = question(args)
    if command == "effect":
        command = arguments.pop("estimand", None) or own_estimand(fit)
    return command, arguments
