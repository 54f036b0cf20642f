"""duckipw demo."""

import os
import re
import shlex
from argparse import Namespace
from contextlib import suppress

from duckipw import api
from duckipw.cli import databases
from duckipw.cli.options import given
from duckipw.cli.output import show_macro, show_records
from duckipw.cli.tables import say
from duckipw.cli.terminal import note, working
from duckipw.demo import (
    COVARIATES,
    OUTCOMES,
    TABLE,
    TREATMENT,
    campaign_sql,
    create_campaign,
    holds_campaign,
    true_effects,
)
from duckipw.engines.duckdb import digests, finding, ownership
from duckipw.engines.duckdb.catalog import require_table
from duckipw.engines.duckdb.connections import transaction
from duckipw.errors import InputError, IpwError
from duckipw.results import Fit

SEED_NOTE = "Generated with the seed "


def demo(args: Namespace) -> None:
    is_there = os.path.lexists(args.database)
    if is_there:
        _check_own(args)
    with databases.existing(args, writing=True) if is_there else databases.created(args, args.database) as con:
        with working("Generating the campaign") as progress, transaction(con):
            if is_there:
                _check_untouched(con, args)
            # Only the demo's table is replaced: whatever else the user has put in the file stays.
            with suppress(InputError):  # it has no fit
                api.drop(con, TABLE)
            con.execute(f"DROP TABLE IF EXISTS {TABLE}")
            create_campaign(con, **given(args, ["rows", "seed"]))
            con.execute(f"COMMENT ON COLUMN {TABLE}.customer_id IS '{SEED_NOTE}{args.seed or 0:d}'")
            fit = api.fit(
                con,
                TABLE,
                treatment=TREATMENT,
                covariates=COVARIATES,
                outcome=OUTCOMES,
                write_scores=True,
                progress=progress,
            )
        truth = true_effects(con)
        effects = [{**row, "truth": truth["ATT", row["outcome"]]} for row in fit.rows("att")]
        if args.format == "table":
            _narrate(con, fit, effects)
        else:
            show_records(args.format, "demo", effects)
    path = shlex.quote(args.database)
    for line in (
        "",
        f"The data and the fit are in {path}. Try:",
        f"  duckipw effect {path} {TABLE} --segment region",
        f"  duckipw report {path} {TABLE} --output report.html",
        f"or, in any DuckDB client: {fit.call('att')};",
    ):
        note(line, wrap=False)


def _check_own(args: Namespace) -> None:
    refusal = f"{args.database!r} exists, and is not the demo's. Name another file, as in --database tour.duckdb."
    try:
        with databases.existing(args) as con:
            is_own = holds_campaign(con)
    except IpwError as error:
        if "locked" in str(error):
            raise
        is_own = False
    if not is_own:
        raise InputError(refusal)


def _check_untouched(con: databases.Connection, args: Namespace) -> None:
    """The table may be replaced only if its seed would make it again."""
    table, fits = require_table(con, TABLE), []
    with suppress(InputError):  # it has none
        fits = finding.find_fits(con, TABLE)
    comments = ownership.column_comments(con, table)
    noted = re.fullmatch(rf"{SEED_NOTE}(-?\d+)", comments.get("customer_id") or "")
    ((count,),) = con.execute(f"SELECT count(*) FROM {TABLE}").fetchall()
    generated = digests.digest(con, campaign_sql(count, int(noted[1]) if noted else 0))
    if (
        generated != digests.digest(con, ownership.unfitted_rows(con, table))
        or any(fit.name for fit in fits)
        or ownership.attachments(con, table)
    ):
        raise InputError(
            f"{TABLE} in {args.database!r} has changes or named fits of yours. Name another file, as in --database "
            "tour.duckdb, or delete this one."
        )


def _narrate(con: databases.Connection, fit: Fit, effects: list[dict]) -> None:
    treated, control = effects[0]["n_treated"], effects[0]["n_control"]
    say(
        f"A shop emailed {treated:,} of its {treated + control:,} customers, mostly its better ones, who would have "
        "bought more anyway. The data are generated, so the true effect is known."
    )
    say()
    say("What did the email do for those who got it?", "bold")
    show_records("table", "demo", effects)
    say()
    say(
        "The naive difference credits the email with who was chosen. The estimate first weights the other "
        "customers to match."
    )
    say()
    say("Do they match? Standardised mean differences, before and after weighting:", "bold")
    show_macro("table", con, fit, "balance", {})
