"""Three tests of the answer, each as a sentence and a table: the placebo, the bias check, and the other fits."""

import re

from duckipw.disclosure import Answers, Disclosed
from duckipw.errors import IpwError
from duckipw.report import tables, wording
from duckipw.report.findings import Findings, Row
from duckipw.report.tables import Column
from duckipw.sections.section import is_few

MOST_FITS = 8
MOST_OPINIONS = 3


def placebo(findings: Findings) -> Row:
    overall, cells = findings.placebos
    rows = overall + sorted(cells, key=lambda row: row["passed"] is not False)
    fit = findings.placebo_fit.fit
    covariates = " ".join(fit.request["covariates"])
    adjusted = all(re.search(rf"(?<!\w){re.escape(row['outcome'])}(?!\w)", covariates, re.I) for row in overall)
    if failed := [row for row in rows if row["passed"] is False]:
        status, row = "imbalanced", failed[0]
        place = f", where {findings.cell_title} is {wording.cell(row)}" if "cell" in row else ""
        gap = wording.effect(findings, row, scale="difference")
        sentence = f"It failed: the weighted arms differ by {gap} in {findings.label(row['outcome'])}{place}."
    elif any(row["passed"] is None for row in overall):
        status, sentence = "", "It has no estimate, so it tells nothing."
    elif adjusted:
        status, sentence = "", "It passed, but the model adjusts for it, so this shows balance and no more."
    else:
        row = overall[0]
        span = wording.effect_span(findings, row, scale="difference")
        status = "ok"
        sentence = f"It passed: the arms show no clear difference in {findings.label(row['outcome'])} ({span})"
        sentence += " or in any other that was tried." if len(overall) > 1 else "."
    columns = [
        *tables.cell_column(findings),
        Column("Placebo", lambda row: wording.comparison(findings, row, per=False), "text"),
        *tables.estimate_columns(findings, "difference"),
        Column("Holm's p", lambda row: wording.p_value(row["p_adjusted"])),
        Column("Result", lambda row: {True: "passed", False: "failed", None: ""}[row["passed"]], "status"),
    ]
    source = f"From the fit {wording.label(fit.name)}. " if fit is not findings.fit else ""
    note = source + wording.left_out(tables.MOST_ROWS, len(rows), "results, failures first")
    return {"status": status, "sentence": sentence, "table": tables.table(rows[: tables.MOST_ROWS], columns, note)}


def bias(findings: Findings) -> Row | None:
    rows = [row for row in findings.effects() if row.get("bias") is not None]
    if not rows:
        return None
    flagged = [row for row in rows if "biased" in row["reasons"]]
    row = (flagged or rows)[0]
    size = f"{wording.effect(findings, row, 'bias', signed=True)} in {wording.comparison(findings, row)}"
    if flagged:
        sentence = f"The imbalance that remains shifts the estimate by about {size}, so the interval may well miss."
    else:
        sentence = f"The imbalance that remains shifts the estimate by about {size}, too little to spoil the interval."
        sentence += " The other results that were checked pass too." * (len(rows) > 1)
    columns = [
        *tables.comparison_column(findings, rows, always=True),
        *tables.estimate_columns(findings)[1:],
        Column("Bias", lambda row: wording.effect(findings, row, "bias", signed=True)),
        Column("Result", lambda row: "failed" if "biased" in row["reasons"] else "passed", "status"),
    ]
    table = tables.table(rows[: tables.MOST_ROWS], columns, wording.left_out(tables.MOST_ROWS, len(rows), "results"))
    return {"status": "imbalanced" if flagged else "ok", "sentence": sentence, "table": table}


def other_fits(findings: Findings) -> Row | None:
    fit = findings.fit
    others = [
        other
        for other in (fit.others() if findings.options.other_fits else [])
        if all(other.request.get(name) == fit.request.get(name) for name in ("treatment", "design"))
        and other.arms == fit.arms
        and other.name != findings.placebo_fit.fit.name
    ]
    if not others:
        return None
    own = findings.effects()
    rows, notes = [row | _described(fit, " (this report)") for row in own], []
    for other in others[:MOST_FITS]:
        try:
            rows += _beside(rows, [row | _described(other) for row in _same_question(findings, other)])
        except IpwError as error:
            notes.append(f"{_described(other)['fit']}: {error}")
    order = list(dict.fromkeys((row["outcome"], row["treated"]) for row in rows))
    first = [row for row in rows if (row["outcome"], row["treated"]) == order[0]]
    rows.sort(key=lambda row: order.index((row["outcome"], row["treated"])))
    columns = [
        *tables.comparison_column(findings, rows),
        Column("Fit", lambda row: row["fit"], "text"),
        Column("Method", lambda row: row["method"], "text"),
        Column("For", lambda row: row["estimand"], "text"),
        tables.STATUS,
        *tables.estimate_columns(findings)[1:],
        Column("Effective controls", lambda row: wording.count(row["ess_control"])),
    ]
    notes += [
        wording.left_out(MOST_FITS, len(others), "other fits"),
        wording.left_out(tables.MOST_ROWS, len(rows), "results"),
    ]
    said = [
        f"{row['fit']} gives {wording.effect(findings, row, signed=True)} ({row['status'].replace('_', ' ')})"
        for row in first[1:]
        if row["estimate"] is not None
    ]
    sentence = f"For {wording.comparison(findings, own[0])}, {'; '.join(said)}." if said else "None has an estimate."
    return {
        "sentence": sentence,
        "second_opinions": _second_opinions(findings, own, rows),
        "table": tables.table(rows[: tables.MOST_ROWS], columns, " ".join(filter(None, notes))),
    }


def _second_opinions(findings: Findings, own: list[Row], rows: list[Row]) -> list[Row]:
    """What method='auto' makes of each result that failed a check."""
    failed = {(row["estimand"], row["outcome"], row["treated"]) for row in own if row["status"] != "ok"}
    return [
        {
            "status": row["status"],
            "sentence": f"For {wording.comparison(findings, row)}, the method auto gives "
            f"{wording.effect(findings, row, signed=True)} ({wording.effect_span(findings, row)}).",
        }
        for row in rows
        if row["is_auto"] and row["ci_low"] is not None and (row["estimand"], row["outcome"], row["treated"]) in failed
        if findings.fit.request["method"] != "auto"
    ][:MOST_OPINIONS]


def _described(fit: Answers, mark: str = "") -> Row:
    name = wording.label(fit.name or "the unnamed fit", 30) + mark
    return {"fit": name, "method": wording.method(fit), "is_auto": fit.request["method"] == "auto"}


def _same_question(findings: Findings, other: Answers) -> list[Row]:
    """With the other fit's own estimator, and its own estimand if it has one."""
    request = findings.fit.request
    shared = {name: request.get(name) or None for name in ("outcome", "missing_outcome")} | findings.pooled
    asked = shared | {"estimator": None, "se": None, "across_groups": bool(other.request["by"]) or None}
    disclosed = Disclosed(other)
    findings.consulted.append(disclosed)
    return disclosed.rows((other.request["estimand"] or findings.estimand).lower(), asked)


def _beside(shown: list[Row], rows: list[Row]) -> list[Row]:
    """Two fits whose rows differ by one or two would give away those rows' outcomes."""
    gaps = [
        abs(row[n] - seen[n])
        for row in rows
        for seen in shown
        for n in ("n_treated", "n_control")
        if seen["outcome"] == row["outcome"] and seen["treated"] == row["treated"]
    ]
    if any(map(is_few, gaps)):
        raise IpwError("It is withheld, as its rows are all but those of another fit.")
    return rows
