"""Where the default model's answer fails a check, `analyze` gives that of method='auto' beside it."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

from duckipw import api
from duckipw.cli.databases import Connection
from duckipw.cli.output import show_macro
from duckipw.cli.terminal import note, working
from duckipw.cli.wording import with_flags
from duckipw.engines.duckdb.connections import translated
from duckipw.errors import InputError
from duckipw.results import Fit
from duckipw.spec.estimands import MAIN_ESTIMANDS

BEYOND_ANY_MODEL = ("ok", "unadjusted", "too_few_rows")
SET_BY_AUTO = ("outcome_model", "cap", "clip", "estimator")


def show_second_opinion(
    form: str,
    con: Connection,
    fit: Fit,
    rows: Sequence[Mapping[str, Any]],
    arguments: Mapping[str, Any],
    question: Mapping[str, Any],
) -> None:
    """`rows` are the effects that were shown. The new fit stays beside the first, for the report."""
    request = fit.request
    failed = {row.get("estimand") for row in rows if row.get("status") not in BEYOND_ANY_MODEL}
    estimand = next((name for name in ("ATT", *MAIN_ESTIMANDS) if name in failed), None)
    if not estimand or request["method"] != "logit" or request["score"] or request["design"] != "point":
        return
    arguments, question = ({k: v for k, v in each.items() if k not in SET_BY_AUTO} for each in (arguments, question))
    arguments |= {"method": "auto", "estimand": estimand, "name": f"{fit.name}_auto" if fit.name else "auto"}
    try:
        with working("Fitting by method auto") as progress:
            second = api.fit(con, fit.table, progress=progress, **arguments)
        # A program that reads the output gets only the rows that it asked for.
        with translated(), redirect_stdout(sys.stdout if form == "table" else sys.stderr):
            print(f"\nThe {estimand} again, by --method auto:")
            show_macro("table", con, second, estimand.lower(), question)
    except InputError as error:
        note(with_flags(f"There is no second answer from method='auto'. {error}"))
