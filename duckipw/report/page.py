"""Fill the templates. They escape everything but the plots, whose text matplotlib has escaped."""

from collections import Counter
from dataclasses import MISSING, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from minijinja import Environment

from duckipw.disclosure import MIN_VALUES, Answers
from duckipw.report import further, tables, wording
from duckipw.report.findings import Findings, Row, attempt, grouped
from duckipw.sections.section import Section
from duckipw.spec.request import Request

AUDITS = ("rows", "balance", "overlap", "weights", "calibration", "checks")
MOST_ANSWERS = 3
MOST_NOTEBOOK_ROWS = 10


def render(template: str, **context: Any) -> str:
    environment = Environment(
        loader=lambda name: (Path(__file__).parent / "templates" / name).read_text(encoding="utf-8"),
        auto_escape_callback=lambda name: True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.render_template(template, **context)


def title(fit: Answers) -> str:
    named = f", fit {wording.label(fit.name)}" if fit.name else ""
    return f"Effect of {wording.label(fit.request['treatment'])} in {wording.label(fit.table)}{named}"


def summary(findings: Findings) -> str:
    return render("summary.html", **_opening(findings, MOST_NOTEBOOK_ROWS))


def report(findings: Findings) -> str:
    from duckipw.report import plots

    def figure(name: str) -> Row:
        return attempt(lambda: {"svg": plots.svg(name, findings)})

    context = _opening(findings, tables.MOST_ROWS)
    effects = attempt(lambda: {"rows": findings.effects() if findings.has_outcome else []}).get("rows", [])
    audits = findings.leading.audits if findings.leading else AUDITS
    names = [{"balance": "love"}.get(name, name) for name in audits] + ["forest", "sensitivity"] * findings.has_outcome
    listings = {
        "rows": lambda: tables.rows_used(findings, effects, findings.overall("diagnostics")),
        "balance": lambda: tables.baseline(findings, findings.overall("balance")),
        "checks": lambda: tables.checks(findings, findings.overall("diagnostics")),
    }
    context |= {
        "audits": audits,
        "figures": {name: figure(name) for name in names if name in plots.PLOTS},
        "tables": {name: attempt(listing) for name, listing in listings.items() if name in audits},
        "sections": [
            {"name": section.macro, "heading": section.heading, "lead": section.lead}
            | {"figure": section.curve and figure(section.macro), "table": further.table(findings, section)}
            for section in findings.sections
        ],
        "model": attempt(lambda: _model(findings)),
        "se_methods": list(dict.fromkeys(row["se_method"] for row in effects)),
        "written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "least": MIN_VALUES,
        "effect_macro": findings.effect_macro,
        "fit_call": _fit_call(findings.fit),
    }
    if findings.has_outcome:
        context["fragility"] = attempt(lambda: _fragility(findings))
    return render("report.html", calls=findings.disclosed.calls, **context)


def _opening(findings: Findings, most: int) -> Row:
    """The answer. Its first call takes all of the user's arguments, so an error there is not a section's alone."""
    if leading := findings.leading:
        cells = findings.breakdown(leading.macro)
        overall = attempt(lambda: _led(findings, leading))
    elif findings.has_outcome:
        cells = findings.breakdown(findings.effect_macro)
        overall = attempt(lambda: _answers(findings, most))
    else:
        cells = tables.verdicts(findings.breakdown("diagnostics"))
        overall = attempt(lambda: _readiness(findings))
    request = findings.fit.request
    context = {
        "title": title(findings.fit),
        "has_outcome": findings.has_outcome,
        "population": wording.population(findings),
        "method": "supplied scores" if request["score"] else wording.label(request["method"]),
        "overall": overall,
    }
    if findings.cell_names and not leading:
        statuses = Counter(row["status"] for row in sorted(cells, key=wording.severity))
        context["cells"] = tables.cells(findings, cells, most) | {
            "name": " and ".join(map(wording.label, findings.cell_names)),
            "tally": [{"status": status, "count": wording.count(n)} for status, n in statuses.items()],
        }
    return context


def _answers(findings: Findings, most: int) -> Row:
    rows = findings.effects()
    rest = rows[MOST_ANSWERS:]
    failing = sum(row["status"] != "ok" for row in rest)
    more = f"The table has {len(rest):,} more, of which {failing or 'none'} failed a check." if rest else ""
    return {
        "answers": [_answer(findings, row) for row in rows[:MOST_ANSWERS]],
        "one_verdict": len(grouped(rows[:MOST_ANSWERS], "status", "message")) == 1,
        "more": more,
        "table": tables.effects(findings, rows, most),
        "troubles": tables.troubles(rows[MOST_ANSWERS:most], tables.comparison_column(findings, rows, always=True)),
    }


def _answer(findings: Findings, row: Row) -> Row:
    figures = [
        ("Lift", wording.percent(row["lift"], signed=True), "lift"),
        ("In total", wording.number(row["total"], wording.margin(row, "total_"), signed=True), "total"),
    ]
    return _verdict(row) | {
        "sentence": wording.answer(findings, row),
        "interval": row["ci_low"] is not None and {"name": wording.interval_name(findings), "span": wording.span(row)},
        "figures": [
            {"name": name, "value": value, "detail": wording.span(row, f"{stem}_")}
            for name, value, stem in figures
            if row[stem] is not None
        ],
        "naive": wording.naive(findings, row),
    }


def _led(findings: Findings, section: Section) -> Row:
    rows = findings.overall(section.macro)
    sentence = section.answer and section.answer(rows)
    return {"answers": [_verdict(max(rows, key=wording.severity)) | {"sentence": sentence}]}


def _readiness(findings: Findings) -> Row:
    checks = findings.overall("diagnostics")
    failed = dict.fromkeys(tables.check_name(row) for row in checks if row["status"] != "ok")
    message = f"Failed: {'; '.join(failed)}." if failed else ""
    verdict = _verdict(max(checks, key=wording.severity) | {"message": message})
    return {"answers": [verdict | {"sentence": "This fit names no outcome. Pass one to see an effect."}]}


def _verdict(row: Row) -> Row:
    verdict, meaning = wording.VERDICTS[row["status"]]
    return {"status": row["status"], "verdict": verdict, "meaning": meaning, "message": row["message"]}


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
