"""Write the pages that come from the code, and the output under the manual's snippets: python docs/generate.py"""

import inspect
import re
import sys
from pathlib import Path

import duckdb
import snippets

import duckipw
from duckipw import files, jobs
from duckipw.cli.parser import build_parser
from duckipw.spec.calls import ARGUMENTS, COLUMNS, MACROS, TWINS
from duckipw.status import REASONS

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by docs/generate.py. Change the code, and run that again. -->"
FUNCTIONS = {
    **{f"duckipw.{name}": getattr(duckipw, name) for name in ("fit", "load", "refit", "drop")},
    **{f"duckipw.{name}": getattr(duckipw, name) for name in ("cohort", "select_covariates", "publish")},
    "duckipw.jobs.run": jobs.run,
    "duckipw.jobs.check": jobs.check,
    "duckipw.files.load_file": files.load_file,
    "Fit.report": duckipw.Fit.report,
}
METHODS = ("show", "rows", "query", "call", "sql", "plot", "refit_bootstrap")


def table(*rows):
    head, *body = (" | ".join(["", *(cell.replace("|", "\\|") for cell in row), ""]).strip() for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def sentence(text):
    text = " ".join(text.split())
    is_name = re.match(r"\w*[_.(]\w|aipw", text)
    return (text if is_name else text[0].upper() + text[1:]) + "." * (not text.endswith("."))


def function(name, member):
    """From its signature and its docstring, whose arguments stand under Args."""
    summary, _, listed = inspect.getdoc(member).partition("\nArgs:\n")
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(member).parameters.values()]
    shown = [str(p) for p in parameters if p.name != "self" and p.kind is not p.KEYWORD_ONLY]
    shown += ["..."] * any(p.kind is p.KEYWORD_ONLY for p in parameters)
    defaults = {p.name: f"`{p.default!r}`" for p in parameters if p.default not in (p.empty, None, ())}
    defaults |= {p.name: "required" for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD}
    entries = re.findall(r"^    (\w[\w, ]*): (.*(?:\n {8}.*)*)", listed, re.MULTILINE)
    rows = [
        (code(names.split(", ")), defaults.get(names.split(", ")[0], ""), sentence(text)) for names, text in entries
    ]
    parts = [f"### `{name}({', '.join(shown)})`", summary.strip()]
    return "\n\n".join(parts + [table(("Argument", "Default", "Meaning"), *rows)] * bool(rows))


def macros():
    shared = [name for name in MACROS["att"].arguments if name not in TWINS.values()]

    def arguments(macro):
        own = [name for name in macro.arguments if name not in TWINS.values()]
        if set(shared) <= set(own) and macro is not MACROS["att"]:
            return " and ".join(filter(None, ["Those of `ipw_att`", code(n for n in own if n not in shared)]))
        return code(own)

    rows = [(f"`ipw_{name}`", macro.help, arguments(macro)) for name, macro in MACROS.items()]
    return table(("Macro", "Gives", "Arguments"), *rows, ("`ipw_fits`", "Every fit in the database.", "`database`"))


def macro_arguments():
    def row(name, argument):
        choices = f" One of {code(argument.choices)}." * bool(argument.choices and "true" not in argument.choices)
        default = "" if argument.default is None else f"`{str(argument.default).lower()}`"
        return code([name, TWINS[name]] if name in TWINS else [name]), default, sentence(argument.help) + choices

    listed = (row(name, argument) for name, argument in ARGUMENTS.items() if name not in TWINS.values())
    return table(("Argument", "Default", "Meaning"), *listed)


def columns():
    def row(kind, names):
        own, effect = [n for n in names if n not in COLUMNS["effect"]], COLUMNS["effect"]
        listed = f"Those of `ipw_att`, and {code(own)}" if own and set(effect) < set(names) else code(names)
        return code(f"ipw_{name}" for name, macro in MACROS.items() if macro.kind == kind), listed

    return table(("Macro", "Columns"), *(row(kind, names) for kind, names in COLUMNS.items()))


def commands():
    (listed,) = build_parser()._subparsers._group_actions
    rows = []
    for name, parser in listed.choices.items():
        given = [(f"[{a.metavar}]" if a.nargs == "?" else a.metavar) for a in parser._get_positional_actions()]
        rows += [(f"`{' '.join([name, *given])}`", parser.description)] * (name.replace("-", "_") not in MACROS)
    return table(("Command", "Does"), *rows)


def reasons():
    by_status = {}
    for name, reason in REASONS.items():
        by_status.setdefault(reason.status, []).append(name)
    return table(("Status", "Codes"), *((f"`{s}`", code(names)) for s, names in by_status.items() if s))


def reference():
    errors = [duckipw.IpwError, *duckipw.IpwError.__subclasses__()]
    functions = "\n\n".join(function(name, member) for name, member in FUNCTIONS.items())
    methods = [(f"`{name}`", inspect.getdoc(getattr(duckipw.Fit, name))) for name in METHODS]
    return f"""{NOTICE}
# Reference

[Python](#python) · [SQL](#sql) · [Command line](#command-line) · [Reason codes](#reason-codes).
[Results](results.md) says what the columns mean.

## Python

{functions}

### `Fit`

`fit` and `load` return a `Fit`. It has a method for each macro, such as `fit.att(segment="region")`, which returns the
engine's own relation. Its `table`, `name`, `request` and `arms` say what was fitted. Most of these methods take a
macro's name first, as in `fit.show("balance")`.

{table(("Method", "Meaning"), *methods)}

### Errors

{table(("Error", "Meaning"), *((f"`duckipw.{error.__name__}`", error.__doc__) for error in errors))}

A DuckDB relation is lazy, so DuckDB itself raises what only shows in the rows, such as a stale fit. `rows` and `show`
raise these errors for that too.

## SQL

A macro takes the table's name first, and its other arguments by name: `ipw_att('t', segment := 'region')`.

{macros()}

### Arguments

An argument that ends in `_sql` is code: never pass it text that you do not trust. Its twin takes column names, which
stay text. In Python, the command line and job files, one argument takes both.

{macro_arguments()}

### Columns

Any `by` and `segment` columns come first. `ipw_weights` and `ipw_influence` return the table's own rows, with columns
that start with `ipw_`.

{columns()}

## Command line

Each macro is also a command, as in `duckipw balance DATABASE TABLE`. `duckipw COMMAND --help` lists a command's
options, and [the command line](cli.md) says how to write them.

{commands()}

## Reason codes

These codes decide a [status](status.md). Other codes in `reasons` only inform.

{reasons()}
"""


def query():
    con = duckdb.connect()
    con.execute(
        """CREATE TABLE campaign AS
        SELECT 20 + i % 41 AS age, i % 7 AS visits, i % 5 < 2 AS emailed, age + i % 11 AS revenue
        FROM range(1000) AS r (i)"""
    )
    arguments = {"treatment": "emailed", "covariates": ["age", "visits"], "outcome": "revenue", "write_scores": True}
    text = duckipw.fit(con, "campaign", **arguments).sql("att")
    return f"""{NOTICE}
# The query behind `ipw_att`

This is the whole query that `ipw_att('campaign')` runs for a logistic fit with two covariates. `fit.sql("att")` and
`duckipw sql` print it for any fit. The weight is in `weighted`, the mean in `estimates`, the influence in `influence`
and the variance in `variances`. [The method](method.md) gives the formulas, and the files in [sql/](../sql) have the
same steps with comments.

```sql
{re.sub(r"fit_[0-9a-f]{16}", "fit_id", text)}
```
"""


PAGES = {"reference.md": reference, "query.md": query}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (DOCS / name).write_text(make(), encoding="utf-8")
    for page in map(Path, sys.argv[1:]) if sys.argv[1:] else snippets.PAGES:
        page.write_text(snippets.with_output(page), encoding="utf-8")
