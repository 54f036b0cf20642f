"""The commands that a scheduler runs."""

from argparse import Namespace
from dataclasses import astuple, fields

from duckipw import inventory, jobs
from duckipw.cli import databases
from duckipw.cli.options import given
from duckipw.cli.output import show
from duckipw.cli.reading import question
from duckipw.cli.terminal import note, working
from duckipw.cli.wording import printable, with_flags

FAILED_CHECK = 1


def run(args: Namespace) -> None:
    with working("Looking for changes") as progress:
        steps = jobs.run(args.job, force=bool(args.force), progress=progress)
    _report(args.format, jobs.Step, steps)


def refit(args: Namespace) -> None:
    from duckipw.jobs import refitting

    with databases.existing(args, writing=True) as con, working("Refitting") as progress:
        fits = refitting.refit(con, args.table, progress=progress)
    _report("table", str, [f"{inventory.label(fit.table, fit.name)}: refitted" for fit in fits])


def check(args: Namespace) -> int:
    with databases.existing(args) as con, working("Checking"):
        findings = jobs.check(con, args.table, name=args.fit, accept=args.accept, **question(args))
    _report(args.format, jobs.Finding, findings)
    note("The check failed." if findings else "The check passed.")
    return FAILED_CHECK if findings else 0


def publish(args: Namespace) -> None:
    from duckipw import publishing

    with databases.existing(args) as con, working("Publishing"):
        published = publishing.publish(
            con, args.to, args.table, name=args.fit, **given(args, ["keep", "note", "schema"]), **question(args)
        )
    note(str(published))


def _report(form: str, kind: type, records: list) -> None:
    """For a log, one unbroken line each."""
    if form == "table":
        for record in records:
            print(printable(with_flags(str(record))))
    else:
        show(form, [field.name for field in fields(kind)], map(astuple, records))
