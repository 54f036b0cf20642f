"""The commands that make a fit, or remove one."""

import os
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from duckipw import api, sections
from duckipw.cli import databases
from duckipw.cli.options import FILE_OPTIONS, FIT_OPTIONS, flag, given
from duckipw.cli.output import show_groups, show_macro
from duckipw.cli.reading import own_estimand, write_report
from duckipw.cli.report_options import report_arguments
from duckipw.cli.second_opinion import show_second_opinion
from duckipw.cli.terminal import note, working
from duckipw.cli.wording import with_flags
from duckipw.engines.duckdb.connections import translated
from duckipw.engines.duckdb.results import NUMERAL
from duckipw.engines.duckdb.sources import DATA_PATH
from duckipw.engines.duckdb.views import file_stem
from duckipw.errors import InputError
from duckipw.results import Fit
from duckipw.spec.calls import MACROS, entries
from duckipw.spec.request import make_request


def fit(args: Namespace) -> None:
    is_file = (args.into and Path(args.table).suffix) or DATA_PATH.match(args.table)
    is_new = is_file and not os.path.lexists(args.database)
    with databases.created(args, args.database) if is_new else databases.existing(args, writing=True) as con:
        fitted = _fit(con, args.table, given(args, FIT_OPTIONS))
        note(f"Fitted {fitted.table}. In any SQL client: {fitted.call(own_estimand(fitted))}")
        # The fit is stored, so what keeps its effects from being shown is no failure.
        try:
            with translated():
                _show_fitted(args, con, fitted)
        except InputError as error:
            note(with_flags(str(error)))


def _show_fitted(args: Namespace, con: databases.Connection, fitted: Fit) -> None:
    """On a screen, groups get one row each."""
    if own := sections.leading(fitted.request):
        show_macro(args.format, con, fitted, own.macro if args.outcome else "balance", {})
    elif not (args.by and args.format == "table"):
        show_macro(args.format, con, fitted, "effects" if args.outcome else "balance", {})
    elif args.outcome:
        show_macro(args.format, con, fitted, own_estimand(fitted), {})
    else:
        show_groups(fitted)


def analyze(args: Namespace) -> None:
    from duckipw.files.analysis import load_for

    arguments = given(args, FIT_OPTIONS)
    request = make_request(**arguments)  # refuses a bad combination before a long read
    page = report_arguments(args, "outcome_unit") | given(args, ["cost", "margin"])
    if not args.report and (unused := [name for name, value in page.items() if value]):
        raise InputError(f"{flag(unused[0])} is for the report. Pass --report too.")
    if args.report:
        from duckipw.report.output import checked

        checked(args.report)
    of_fit = ("outcome", "baseline", "missing_outcome", "control")
    question = given(args, (name for name in MACROS["effects"].arguments if name not in of_fit))
    segments = entries(question, "segment")
    costs = [cost for cost in entries(page, "cost") if not NUMERAL.fullmatch(cost)]
    numbers = [*entries(question, "per"), *(args.placebo or ()), *costs]
    table = file_stem(args.file) or "data"

    with databases.created(args, args.keep) if args.keep else databases.scratch(args) as con:
        with working(f"Reading {Path(args.file).name}"):
            notes, categorical = load_for(
                con, args.file, table, request, segments, numbers, **given(args, FILE_OPTIONS)
            )
        for message in notes:
            note(message)
        arguments = {"write_scores": True, **arguments, "categorical": categorical}
        fitted, shown = _fit(con, table, arguments), list[dict[str, Any]]()
        is_own = args.estimand or sections.leading(fitted.request)
        show_macro(args.format, con, fitted, own_estimand(fitted) if is_own else "effects", question, shown)
        show_second_opinion(args.format, con, fitted, shown, arguments, question)
        if args.report:
            write_report(fitted, args.report, question | page)
    if args.keep:
        note(f"Kept the rows and the fit. Next: {shlex.join(['duckipw', 'balance', args.keep, table])}", wrap=False)


def drop(args: Namespace) -> None:
    with databases.existing(args, writing=True) as con:
        api.drop(con, args.table, args.fit)
    note(f"Removed {f'the fit {args.fit!r}' if args.fit else 'every fit'} from {args.table}.")


def _fit(con: databases.Connection, table: str, arguments: dict[str, Any]) -> Fit:
    with working("Fitting") as progress:
        fitted = api.fit(con, table, progress=progress, **arguments)
    if not arguments.get("covariates") and not arguments.get("score"):
        note("With no --covariates nothing is adjusted for: the effect is the plain difference between the arms.")
    return fitted
