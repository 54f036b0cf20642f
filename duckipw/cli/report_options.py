"""The flags that stand for the report's own arguments."""

from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from typing import Any

from duckipw.cli.options import Options, given, one, several, switch
from duckipw.errors import InputError


def pair(text: str) -> tuple[str, str]:
    column, sign, label = text.rpartition("=")
    if not (column and sign):
        raise ArgumentTypeError(f"expected COLUMN=TEXT; got {text!r}")
    return column, label


REPORT_OPTIONS: Options = {
    "title": one("TEXT", "the page's title"),
    "labels": one("COLUMN=TEXT", "what to call a column; may be repeated", type=pair, action="append"),
    "unit": one("TEXT", "the first outcome's, such as $; or COLUMN=TEXT, which may be repeated", action="append"),
    "placebo": several("outcomes that the treatment cannot have changed"),
    "placebo_fit": one("NAME", "the fit that the placebo tests; default: the report's"),
    "other_fits": {"action": BooleanOptionalAction, "help": "show the table's other fits; default: yes"},
    "one_page": switch("only the answer and its checks, on one printed page"),
}


def report_arguments(args: Namespace, unit: str = "unit") -> dict[str, Any]:
    """`unit` is the flag that has the outcome's unit."""
    arguments = given(args, REPORT_OPTIONS) | {"labels": dict(args.labels or ()), "unit": None}
    if units := getattr(args, unit):
        if len(units) > 1 and not all("=" in text for text in units):
            raise InputError("Several units need their columns. Write each as COLUMN=TEXT.")
        arguments["unit"] = (
            {k: v for k, _, v in (text.rpartition("=") for text in units)} if "=" in units[0] else units[0]
        )
    return arguments
