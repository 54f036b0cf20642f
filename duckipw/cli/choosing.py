"""duckipw select."""

from argparse import Namespace
from typing import Any

from duckipw.cli import databases
from duckipw.cli.options import FIT_OPTIONS, SELECT_OPTIONS, fit_command, given
from duckipw.cli.output import show_records
from duckipw.cli.terminal import note, working
from duckipw.cli.wording import with_flags
from duckipw.selection import select_covariates


def select(args: Namespace) -> None:
    with databases.existing(args) as con, working("Reading the columns") as progress:
        chosen = select_covariates(con, args.table, progress=progress, **given(args, SELECT_OPTIONS))
    reworded = [{**row, "reason": with_flags(row["reason"])} for row in chosen.rows]
    show_records(args.format, "selection", reworded)
    note(with_flags(chosen.summary))
    note(f"Next: {_fit_command(args, chosen.covariates)}", wrap=False)


def _fit_command(args: Namespace, covariates: list[str]) -> str:
    arguments: dict[str, Any] = given(args, FIT_OPTIONS) | {"covariates": covariates}
    kept = {name.lower() for name in covariates}
    if categorical := [name for name in arguments.pop("categorical", ()) if name.lower() in kept]:
        arguments["categorical"] = categorical
    return fit_command(args.database, args.table, arguments)
