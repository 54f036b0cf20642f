"""Fill the templates. They escape everything but the plots, whose text matplotlib has escaped."""

from collections import Counter
from dataclasses import MISSING, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from minijinja import Environment

from duckipw.disclosure import MIN_VALUES, Answers
from duckipw.report import further, headline, returns, scrutiny, tables, targeting, wording
from duckipw.report.findings import Findings, Row, attempt, grouped
from duckipw.spec.request import Request

MOST_ON_ONE_PAGE = 6
MOST_NOTEBOOK_ROWS = 10


def render(template: str, **context: Any) -> str:
    environment = Environment(
        loader=lambda name: (Path(__file__).parent / "templates" / name).read_text(encoding="utf-8"),
        auto_escape_callback=lambda name: True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.render_template(template, **context)


def title(fit: Answers, cause: str = "") -> str:
    named = f", fit {wording.label(fit.name)}" if fit.name else ""
    return f"Effect of {wording.label(cause or fit.request['treatment'])} in {wording.label(fit.table)}{named}"


def summary(findings: Findings) -> str:
    return render("summary.html", **_opening(findings, MOST_NOTEBOOK_ROWS))


def report(findings: Findings) -> str:
    one_page = findings.options.one_page
    context = _opening(findings, MOST_ON_ONE_PAGE if one_page else tables.MOST_ROWS)
    context |= {"written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", "least": MIN_VALUES}
    # What the user asked for by name fails the report if it cannot be had.
    if findings.options.placebo:
        context["placebo"] = scrutiny.placebo(findings)
    if "cost" in findings.given:
        context["returns"] = returns.returns(findings)
    context["targeting"] = targeting.sentences(findings)
    if findings.has_outcome and not context["overall"]["problem"]:
        context |= {"bias": scrutiny.bias(findings), "other_fits": scrutiny.other_fits(findings)}
        context["overall"]["second_opinions"] = (context["other_fits"] or {}).get("second_opinions")
    return _one_page(findings, context) if one_page else _in_full(findings, context)


def _figure(name: str, findings: Findings) -> Row:
    from duckipw.report import plots

    return attempt(lambda: {"svg": plots.svg(name, findings)})


def _one_page(findings: Findings, context: Row) -> str:
    checks: Row = {"Compared": attempt(lambda: {"sentence": _compared(findings)})}
    checks["Placebo"] = context.get("placebo") or {"sentence": "None was tried."}
    checks |= {"Bias check": context.get("bias"), "Other fits": context.get("other_fits")}
    if findings.has_bounds:
        checks["Hidden causes"] = attempt(lambda: {"sentence": _hidden_causes(findings)})
    leading = findings.leading
    plot = leading.curve and leading.macro if leading else findings.has_outcome and "forest"
    listed = [check | {"name": name} for name, check in checks.items() if check and check.get("sentence")]
    return render("one_page.html", checks=listed, figure=plot and _figure(plot, findings), **context)


def _compared(findings: Findings) -> str:
    if not findings.has_outcome:
        return ""
    row = findings.effects()[0]
    counts = [wording.count(row[name]) for name in ("n_treated", "n_control", "ess_control")]
    sizes = "{} treated rows with {} controls, which the weights make worth {}.".format(*counts)
    return sizes * (row["estimate"] is not None) + f" Method: {wording.method(findings.fit)}."


def _hidden_causes(findings: Findings) -> str:
    """Of the first result, if that finds an effect."""
    row = findings.effects()[0]
    if row["ci_low"] is None or row["ci_low"] <= findings.no_effect <= row["ci_high"]:
        return ""
    whole = f"effect on {wording.comparison(findings, row)}"
    return wording.fragility(findings.sensitivity()[0] | {"e_value": None}, whole)


def _in_full(findings: Findings, context: Row) -> str:
    effects = attempt(lambda: {"rows": findings.effects() if findings.has_outcome else []}).get("rows", [])
    is_audited = findings.is_audited
    names = ["love", "overlap", "weights", "calibration"] * is_audited
    names += ["forest"] * findings.has_outcome + ["sensitivity"] * findings.has_bounds
    listings = {
        "rows": lambda: tables.rows_used(findings, effects, findings.overall("diagnostics")),
        "balance": lambda: tables.baseline(findings, findings.overall("balance")),
        "checks": lambda: tables.checks(findings, findings.overall("diagnostics")),
    }
    context |= {
        "is_audited": is_audited,
        "figures": {name: _figure(name, findings) for name in names},
        "tables": {name: attempt(listing) for name, listing in listings.items() if is_audited},
        "sections": [
            {"name": section.macro, "heading": section.heading, "lead": section.lead}
            | {"figure": section.curve and _figure(section.macro, findings), "table": further.table(findings, section)}
            for section in findings.sections
            if section.macro != "roi"
        ],
        "model": is_audited and attempt(lambda: _model(findings)),
        "se_methods": list(dict.fromkeys(row["se_method"] for row in effects)),
        "effect_macro": findings.effect_macro,
        "fit_call": _fit_call(findings.fit),
    }
    if findings.has_bounds:
        context["fragility"] = attempt(lambda: _fragility(findings))
    calls = [call for disclosed in findings.consulted for call in disclosed.calls]
    return render("report.html", calls=calls, **context)


def _opening(findings: Findings, most: int) -> Row:
    """The answer. Its first call takes all of the user's arguments, so an error there is not a section's alone."""
    if leading := findings.leading:
        cells = findings.breakdown(leading.macro)
        overall = attempt(lambda: headline.led(findings, leading))
    elif findings.has_outcome:
        cells = findings.breakdown(findings.effect_macro)
        overall = attempt(lambda: headline.effects(findings, most))
    else:
        cells = tables.verdicts(findings.breakdown("diagnostics"))
        overall = attempt(lambda: headline.readiness(findings))
    fit, given = findings.fit, findings.options.title
    context = {
        "title": wording.label(given, 200) if given else title(fit, findings.label(fit.request["treatment"])),
        "interval_name": wording.interval_name(findings),
        "has_outcome": findings.has_outcome,
        "population": wording.population(findings),
        "method": wording.method(fit),
        "overall": overall,
    }
    if findings.cell_names and not leading:
        statuses = Counter(row["status"] for row in sorted(cells, key=wording.severity))
        context["cells"] = tables.cells(findings, cells, most) | {
            "name": " and ".join(map(findings.label, findings.cell_names)),
            "tally": [{"status": status, "count": wording.count(n)} for status, n in statuses.items()],
        }
    return context


def _fragility(findings: Findings) -> Row:
    rows = [same[0] for same in grouped(findings.sensitivity(), "outcome", "treated").values()]
    return {"sentence": wording.fragility(rows[0])} if len(rows) == 1 else {"table": tables.fragility(findings, rows)}


def _model(findings: Findings) -> Row:
    if findings.fit.request["by"]:
        return tables.table([], [], f"Each group has a model of its own: {findings.fit.call('model')}")
    rows = findings.overall("model")
    return tables.model(rows) if rows else tables.table([], [], "These scores come with no coefficients.")


def _fit_call(fit: Answers) -> str:
    defaults: Row = {field.name: [] if field.default == () else field.default for field in fields(Request)}
    given = {name: value for name, value in fit.request.items() if value != defaults.get(name, MISSING)}
    lines = [f"    {name}={value!r},\n" for name, value in given.items()]
    table = "source_table" if fit.request["into"] else repr(fit.table)
    return f"duckipw.fit(\n    database,\n    {table},\n{''.join(lines)})"
