"""The command that builds a cohort."""

import shlex
import sys
from argparse import Namespace

from duckipw import cohorts
from duckipw.cli import databases
from duckipw.cli.cohort_options import COHORT_OPTIONS
from duckipw.cli.options import as_list, flag, given, without
from duckipw.cli.output import show
from duckipw.cli.terminal import note, working
from duckipw.cli.wording import printable, with_flags


def cohort(args: Namespace) -> None:
    arguments = given(args, without(COHORT_OPTIONS, "into") if args.sql else COHORT_OPTIONS)
    with databases.existing(args, writing=bool(arguments.get("into"))) as con, working("Building the cohort"):
        made = cohorts.cohort(con, **arguments)
    if args.sql:
        print(printable(made.sql, keep="\n\t") if sys.stdout.isatty() else made.sql)
        return
    # A person is shown only the reasons that apply.
    columns = [name for name in made.counts[0] if args.format != "table" or any(row[name] for row in made.counts)]
    show(args.format, columns, ([row[name] for name in columns] for row in made.counts))
    for line in repr(made).splitlines():
        note(with_flags(line))
    if args.into:
        words = ["duckipw", "fit", args.database, args.into]
        for name, value in made.arguments.items():
            words += [flag(name), value if isinstance(value, str) else as_list(value)]
        note(f"Next: {shlex.join(words)}", wrap=False)
