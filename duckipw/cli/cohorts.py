"""The command that builds a cohort."""

from argparse import Namespace

from duckipw import cohorts
from duckipw.cli import databases
from duckipw.cli.cohort_options import COHORT_OPTIONS
from duckipw.cli.options import fit_command, given, without
from duckipw.cli.output import show, show_sql
from duckipw.cli.terminal import note, working
from duckipw.cli.wording import with_flags


def cohort(args: Namespace) -> None:
    arguments = given(args, without(COHORT_OPTIONS, "into") if args.sql else COHORT_OPTIONS)
    with databases.existing(args, writing=bool(arguments.get("into"))) as con, working("Building the cohort"):
        made = cohorts.cohort(con, **arguments)
    if args.sql:
        show_sql(made.sql)
        return
    # A person is shown only the reasons that apply.
    columns = [name for name in made.counts[0] if args.format != "table" or any(row[name] for row in made.counts)]
    show(args.format, columns, ([row[name] for name in columns] for row in made.counts))
    for line in repr(made).splitlines():
        note(with_flags(line))
    if args.into:
        note(f"Next: {fit_command(args.database, args.into, made.arguments)}", wrap=False)
