"""The commands and what each accepts. A macro in calls.MACROS becomes a command by itself."""

import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from typing import Any, NoReturn

from duckipw import __version__, sections
from duckipw.cli.cohort_options import COHORT_OPTIONS
from duckipw.cli.options import (
    ENGINE_OPTIONS,
    FILE_OPTIONS,
    FIT_OPTIONS,
    SELECT_OPTIONS,
    Options,
    add_options,
    count,
    macro_options,
    one,
    several,
    switch,
    without,
)
from duckipw.cli.report_options import REPORT_OPTIONS
from duckipw.cli.wording import printable
from duckipw.errors import did_you_mean
from duckipw.spec.calls import ARGUMENTS, MACROS

EFFECT_ARGUMENTS = ("estimand", *MACROS["effects"].arguments)
EPILOG = """\
examples:
  duckipw demo
  duckipw analyze campaign.csv --treatment emailed --outcome revenue \\
      --covariates "age, region, ln(1 + spend)"
  duckipw balance demo.duckdb campaign_table

duckipw COMMAND --help lists a command's options.
Exit status: 0 done, 1 a failed check, 2 bad input."""


class Parser(ArgumentParser):
    """Complains in one line, and suggests the flag that was meant."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=RawDescriptionHelpFormatter, **settings)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown and unknown[0].startswith("--"):
            typed = unknown[0].partition("=")[0]
            self.error(f"there is no option {typed}. {did_you_mean(typed, self._option_string_actions)}")
        if unknown:
            self.error(f"{unknown[0]!r} is one argument too many. Put quotes around a list that has spaces.")
        return parsed, unknown

    def _check_value(self, action: Any, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            self.error(f"there is no {action.dest} {value!r}. {did_you_mean(value, action.choices)}")

    def error(self, message: str) -> NoReturn:
        if self.get_default("handler") is None and "required" in message:
            self.print_help(sys.stderr)
            self.exit(2)
        ending = "" if message.endswith((".", "?")) else "."
        self.exit(2, f"{self.prog}: {printable(message)}{ending} See {self.prog} --help.\n")


class Commands:
    def __init__(self, parser: Parser) -> None:
        self.listed = parser.add_subparsers(
            title="commands", dest="command", metavar="COMMAND", required=True, prog=parser.prog
        )

    def add(self, name: str, handler: str, help: str, listed: bool = True, prints: bool = True) -> Parser:
        """`handler` is module:function, within this package."""
        entry: dict[str, Any] = {"help": help.replace("%", "%%")} if listed else {}
        aliases = [name.replace("_", "-")] * ("_" in name)  # as the flags are spelt
        parser = self.listed.add_parser(name, aliases=aliases, description=help, **entry)
        parser.set_defaults(handler=handler, command=name)
        if prints:
            parser.add_argument(
                "--format", choices=("table", "csv", "json"), default="table", help="csv and json have every column"
            )
        return parser

    def on_table(self, name: str, handler: str, help: str, or_all: bool = False, **settings: bool) -> Parser:
        parser = self.add(name, handler, help, **settings)
        _add_database(parser)
        help = "as SQL would name it" + ("; default: every fitted table" if or_all else "")
        parser.add_argument("table", metavar="TABLE", nargs="?" if or_all else None, help=help)
        return parser

    def on_fit(self, name: str, handler: str, help: str, options: Options, **settings: bool) -> Parser:
        parser = self.on_table(name, handler, help, **settings)
        parser.add_argument("--fit", "--name", metavar="NAME", help=ARGUMENTS["fit"].help)
        add_options(parser, "the question", options)
        add_options(parser, "the machine", ENGINE_OPTIONS)
        return parser


def build_parser() -> Parser:
    parser = Parser(
        prog="duckipw", description="Causal effects by inverse probability weighting, inside DuckDB.", epilog=EPILOG
    )
    parser.add_argument("--version", action="version", version=f"duckipw {__version__}")
    commands = Commands(parser)
    _add_fitting(commands)
    _add_reading(commands)
    _add_upkeep(commands)
    return parser


def _add_database(parser: Parser) -> None:
    parser.add_argument("database", metavar="DATABASE", help="a DuckDB file")


def _add_fitting(commands: Commands) -> None:
    demo = commands.add("demo", "tour:demo", "Analyse a generated campaign whose effect is known.")
    demo.add_argument(
        "--database", **one("FILE", "where to leave the data; default: demo.duckdb", default="demo.duckdb")
    )
    demo.add_argument("--rows", **one("N", "customers; default: 50000", type=count))
    demo.add_argument("--seed", **one("N", "another seed gives other customers", type=int))

    analyze = commands.add("analyze", "fitting:analyze", "Estimate effects from a file, in one step.")
    analyze.add_argument("file", metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines")
    analyze.add_argument("--report", metavar="OUT.html", help="also write a report")
    analyze.add_argument("--keep", metavar="OUT.duckdb", help="keep the rows and the fit in this new database")
    outcome = {"outcome": {**FIT_OPTIONS["outcome"], "required": True}}
    add_options(analyze, "the model", {**without(FIT_OPTIONS, "into"), **outcome})
    add_options(analyze, "the question", without(macro_options(EFFECT_ARGUMENTS), *FIT_OPTIONS))
    page = {**without(REPORT_OPTIONS, "unit", "placebo_fit", "other_fits"), "outcome_unit": REPORT_OPTIONS["unit"]}
    add_options(analyze, "the report", {**page, **macro_options(["cost", "margin"])})
    add_options(analyze, "the file", FILE_OPTIONS)
    add_options(analyze, "the machine", ENGINE_OPTIONS)

    cohort = commands.add("cohort", "cohorts:cohort", "Build the table to fit from tables of events and sends.")
    _add_database(cohort)
    cohort.add_argument("--sql", **switch("print the query, and build nothing"))
    add_options(cohort, "the cohort", COHORT_OPTIONS)
    add_options(cohort, "the machine", ENGINE_OPTIONS)

    select = commands.on_table("select", "choosing:select", "Rank a table's columns and choose covariates.")
    add_options(select, "the choice", SELECT_OPTIONS)
    add_options(select, "the machine", ENGINE_OPTIONS)

    fit = commands.on_table("fit", "fitting:fit", "Fit a table, write its scores and install the macros.")
    add_options(fit, "the model", FIT_OPTIONS)
    add_options(fit, "the machine", ENGINE_OPTIONS)


def _add_reading(commands: Commands) -> None:
    commands.on_fit(
        "effect", "reading:result", "The effect, with its interval and status.", macro_options(EFFECT_ARGUMENTS)
    )
    for name, macro in MACROS.items():
        # att, ate and the like work, and the list has `effect --estimand` for them all.
        listed = macro.estimand != name
        commands.on_fit(
            name, "reading:result", macro.help, macro_options(macro.arguments, **macro.defaults), listed=listed
        )

    sql = commands.on_fit(
        "sql", "reading:sql", "Print the SQL behind a result.", macro_options(ARGUMENTS), prints=False
    )
    sql.add_argument(
        "result", metavar="RESULT", nargs="?", default="effect", choices=["effect", *MACROS],
        help="a command that prints a result, such as balance; default: effect",
    )  # fmt: skip
    sql.add_argument("--call", **switch("print only the macro call"))

    report = commands.on_fit(
        "report",
        "reading:report",
        "Write a one-file HTML report.",
        macro_options([*EFFECT_ARGUMENTS, "denominator", *sections.options()], bins=MACROS["uplift"].defaults["bins"]),
        prints=False,
    )
    add_options(report, "the page", REPORT_OPTIONS)
    report.add_argument("--output", "-o", metavar="OUT.html", required=True)
    _add_database(commands.add("fits", "reading:fits", "List the fits in a database."))


def _add_upkeep(commands: Commands) -> None:
    run = commands.add("run", "pipeline:run", "Make the fits of a TOML file, unless nothing changed.")
    run.add_argument("job", metavar="JOB.toml")
    run.add_argument("--force", **switch("refit even if nothing changed"))

    refit = commands.on_table(
        "refit",
        "pipeline:refit",
        "Repeat stored fits, for new data or after an upgrade.",
        or_all=True,
        prints=False,
    )
    add_options(refit, "the machine", ENGINE_OPTIONS)

    check = commands.on_fit(
        "check",
        "pipeline:check",
        "Exit 1 on stale scores or a status that is not ok.",
        macro_options(EFFECT_ARGUMENTS),
        or_all=True,
    )
    check.add_argument("--accept", **several("statuses to let pass, such as imbalanced"))

    publish = commands.on_fit(
        "publish",
        "pipeline:publish",
        "Add the results to a separate file or to PostgreSQL, for dashboards.",
        macro_options([*EFFECT_ARGUMENTS, *sections.options()], bins=MACROS["uplift"].defaults["bins"]),
        or_all=True,
        prints=False,
    )
    publish.add_argument(
        "--to",
        **one("OUT", "a DuckDB file; a folder of Parquet files, ending in /; or postgresql://...", required=True),
    )
    publish.add_argument("--schema", **one("NAME", "in PostgreSQL, the schema for the tables; default: duckipw"))
    publish.add_argument("--keep", **one("N", "how many runs of each fit to keep; default: all", type=count))
    publish.add_argument("--note", **one("TEXT", "stored with the run"))

    drop = commands.on_table("drop", "fitting:drop", "Remove a table's fits and all that they added.", prints=False)
    drop.add_argument("--fit", "--name", metavar="NAME", help="only this one")
