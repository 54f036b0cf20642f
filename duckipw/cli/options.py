"""The flags that stand for the arguments of duckipw.fit, of the file reader and of the macros."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from duckipw import designs
from duckipw.quoting import identifier, unquoted
from duckipw.spec.calls import ARGUMENTS
from duckipw.spec.declarations import Argument

Options = Mapping[str, Mapping[str, Any]]  # an argument's name, and what argparse needs to know of it


def names(text: str) -> list[str]:
    """A comma-separated list. Expressions keep their commas, and so does a name in double quotes."""
    from duckipw.frame.covariates import split_list

    return [unquoted(entry) for entry in split_list(text)]


def as_list(entries: Iterable[str]) -> str:
    """The text that `names` reads as these entries."""
    return ",".join(entry if names(f"{entry},{entry}") == [entry] * 2 else identifier(entry) for entry in entries)


def score_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise ArgumentTypeError(f"expected LOW,HIGH such as 0.05,0.95; got {text!r}") from None
    return low, high


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number above 0; got {text!r}")
    return int(text)


def one(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **more}


def several(help: str, **more: Any) -> dict[str, Any]:
    return one("A,B", help, type=names, action="extend", **more)


def switch(help: str) -> dict[str, Any]:
    return {"action": "store_true", "default": None, "help": help}


FIT_OPTIONS: Options = {
    "treatment": one("COLUMN", "a column or SQL expression that says which arm a row is in", required=True),
    "outcome": several("the columns or SQL expressions to measure the effect on"),
    "baseline": several("each outcome's value before the treatment, for a difference in differences"),
    "covariates": several("what was known before treatment: columns, SQL expressions, spline(x) or interact(a, b)"),
    "treated": one("VALUE", "the treated value; needed unless the column is boolean or 0/1"),
    "control": one("VALUE", "the reference arm; giving it allows three arms or more"),
    "categorical": several("numeric columns to treat as categories"),
    "key": several("the columns that identify a row"),
    "cluster": several("the independent unit, where it is larger than a row"),
    "sample_weight": one("COLUMN", "probability weights"),
    "frequency": one("COLUMN", "counts: a row stands for that many identical rows"),
    "by": several("one model for each value of these columns"),
    "method": one(
        "NAME", "logit (default), auto, probit, entropy, cbps, ipt or boosting; for a dose, entropy or normal"
    ),
    "estimand": one("NAME", "ATT, ATE, ATU, ATO or ATM; entropy, cbps and ipt need it"),
    "score": one("COLUMN", "scores to use instead of fitting"),
    "trim": one("LOW,HIGH", "leave out rows with scores outside this range, and refit", type=score_range),
    "clip": one("LOW,HIGH", "clamp scores to this range", type=score_range),
    "cap": one("QUANTILE", "cap the weights at this quantile", type=float),
    "outcome_model": one("NAME", "linear, logit or boosting; allows --estimator aipw"),
    "missing_outcome": one("NAME", "what a NULL outcome means: zero, drop, or weight for censoring weights"),
    "in_trial": one("COLUMN", "true in the rows of a test: carry its effect to the other rows"),
    "design": one("NAME", f"one of {', '.join(designs.NAMES)}; default: point, with one row for each unit"),
    "unit": one("COLUMN", "whose row it is, in a design that follows units over time"),
    "time": one("COLUMN", "the row's period in such a design: a number or a date"),
    "comparison": one("NAME", "a roll-out's controls: not_yet_treated (default) or never_treated"),
    "base_period": one("NAME", "what a roll-out's earlier periods are compared with: universal (default) or varying"),
    "anticipation": one("N", "in how many periods before its start a roll-out may have an effect", type=int),
    "horizon": one("N", "in a sequence, compare the treatments of only this many last periods", type=int),
    "moments": one("N", "for a dose, WeightIt's d.moments; default: 2, with balance along the whole curve", type=int),
    "seed": one("N", "for whatever is drawn at random", type=int),
    "name": one("NAME", "keep this fit beside the table's others"),
    "into": one("TABLE", "copy the rows to this new table, and fit that; with --no-write-scores, a view"),
    "where": one("CONDITION", "fit only these rows"),
    "write_scores": {"action": BooleanOptionalAction, "help": "add the column ipw_score; default: to a DuckDB table"},
}

SELECT_OPTIONS: Options = {
    "treatment": FIT_OPTIONS["treatment"],
    "outcome": several("the one column to choose covariates for", required=True),
    "candidates": several("columns or SQL expressions; default: every other column"),
    "keep": several("covariates to keep whatever their figures"),
    "exclude": several("columns to leave out, such as those recorded after treatment"),
    **{
        name: FIT_OPTIONS[name]
        for name in ("treated", "control", "categorical", "method", "estimand", "missing_outcome", "seed")
    },
}

FILE_OPTIONS: Options = {
    "decimal": one("MARK", "the decimal mark: . or ,"),
    "date_format": one("FORMAT", "as in %d/%m/%Y"),
    "delimiter": one("CHARACTER", "the field separator, or tab"),
    "encoding": one("NAME", "as in cp1252"),
    "sheet": one("NAME", "the workbook's sheet"),
}

ENGINE_OPTIONS: Options = {
    "memory_limit": one("SIZE", "the most memory that DuckDB uses, as in 4GB"),
    "threads": one("N", "default: one for each core", type=count),
}


def macro_options(arguments: Iterable[str], **defaults: Any) -> Options:
    """`defaults` are for the help, where they are not the arguments' own."""
    declared = ARGUMENTS | {name: replace(ARGUMENTS[name], default=value) for name, value in defaults.items()}
    return {name: _macro_option(declared[name]) for name in dict.fromkeys(arguments) if name != "fit"}


def _macro_option(argument: Argument) -> dict[str, Any]:
    """Defaults are left to the macro."""
    default = argument.default
    if default is False:
        return switch(argument.help)
    help = argument.help if default is None else f"{argument.help.partition('; default')[0]}; default: {default}"
    if argument.is_list:
        return several(help)
    if argument.choices:
        return {"choices": argument.choices, "type": str.lower, "help": help}
    if argument.whole_range or isinstance(default, float):
        return one("N", help, type=int if argument.whole_range else float)
    return one("COLUMN" if argument.names_columns else "VALUE", help)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def fit_command(database: str, table: str, arguments: Mapping[str, Any]) -> str:
    """The command that stands for these arguments of duckipw.fit."""
    words = ["duckipw", "fit", database, table]
    for name, value in arguments.items():
        text = as_list(value) if isinstance(value, list) else str(value)
        words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return shlex.join(words)


def without(options: Options, *unwanted: str) -> Options:
    return {name: option for name, option in options.items() if name not in unwanted}


def add_options(parser: ArgumentParser, title: str, options: Options) -> None:
    group = parser.add_argument_group(title)
    for name, option in options.items():
        group.add_argument(flag(name), **{**option, "help": option["help"].replace("%", "%%")})


def given(args: Namespace, wanted: Iterable[str]) -> dict[str, Any]:
    """Those of the wanted arguments that the user set."""
    return {name: value for name in wanted if (value := getattr(args, name, None)) is not None}
