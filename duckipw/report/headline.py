"""The answer at the top of a page, and its verdict."""

from duckipw.report import tables, wording
from duckipw.report.findings import Findings, Row, grouped
from duckipw.sections.section import Section

MOST_NAMED = 6  # in one clause of the sentence


def effects(findings: Findings, most: int) -> Row:
    rows = findings.effects()
    worst = max(rows, key=wording.severity)
    alike = [row for row in rows if row["status"] == worst["status"]]
    about = "" if len(alike) == len(rows) else f"For {_listed([wording.comparison(findings, row) for row in alike])}."
    judged = verdict(worst)
    if findings.compares_changes and worst["status"] in wording.OF_CHANGES:
        judged["meaning"] = wording.OF_CHANGES[worst["status"]]
        judged |= {"verdict": "Only if trends are parallel"} if worst["status"] == "unadjusted" else {}
    return judged | {
        "sentence": wording.answer(findings, rows[0]) if len(rows) == 1 else _summary(findings, rows),
        "about": about,
        "answers": [_answer(findings, row) for row in rows[:most]],
        "more": wording.left_out(most, len(rows), "results"),
        "table": tables.effects(findings, rows, most),
        "troubles": tables.troubles(rows[:most] * (len(rows) > 1), tables.comparison_column(findings, rows)),
    }


def led(findings: Findings, section: Section) -> Row:
    rows = findings.overall(section.macro)
    worst = max(filter(section.decides, rows), key=wording.severity)
    return verdict(worst) | {"sentence": section.answer and section.answer(rows)}


def readiness(findings: Findings) -> Row:
    checks = findings.overall("diagnostics")
    failed = dict.fromkeys(tables.check_name(row) for row in checks if row["status"] != "ok")
    message = f"Failed: {'; '.join(failed)}." if failed else ""
    sentence = "This fit names no outcome. Pass one to see an effect."
    return verdict(max(checks, key=wording.severity) | {"message": message}) | {"sentence": sentence}


def verdict(row: Row) -> Row:
    name, meaning = wording.VERDICTS[row["status"]]
    if row["status"] == "imbalanced" and "failed_placebo" in (row.get("reasons") or ()):
        meaning = "The placebo failed: the same method finds an effect where there can be none."
    return {"status": row["status"], "verdict": name, "meaning": meaning, "message": row["message"]}


def _answer(findings: Findings, row: Row) -> Row:
    unit = findings.unit(row["outcome"])
    total = wording.amount(row["total"], "" if unit == "%" else unit, wording.margin(row, "total_"), signed=True)
    figures = [
        ("Lift", wording.percent(row["lift"], signed=True), "lift"),
        ("In total", total, "total"),
    ]
    return {
        "name": wording.comparison(findings, row),
        "status": row["status"],
        "estimate": wording.effect(findings, row, signed=True),
        "interval": row["ci_low"] is not None and wording.effect_span(findings, row),
        "figures": [
            {"name": name, "value": value, "detail": wording.span(row, f"{stem}_")}
            for name, value, stem in figures
            if row[stem] is not None
        ],
        "naive": wording.naive(findings, row),
    }


def _summary(findings: Findings, rows: list[Row]) -> str:
    """Every result has a place in it, so that none is passed over for being unwelcome."""
    clauses = []
    for (verb,), same in grouped([row | {"verb": _verb(findings, row)} for row in rows], "verb").items():
        clauses.append((verb, _listed([_subject(findings, row) for row in same])))
    known = [f"{verb} {names}" for verb, names in clauses if verb]
    cause = wording.treatment(findings, rows[0] if len(findings.fit.arms) == 2 else None)
    sentences = [f"{wording.opening(cause)} {_joined(known, ', and ')}."] if known else []
    sentences += [f"These data cannot tell what {cause} does to {names}." for verb, names in clauses if not verb]
    return " ".join(sentences)


def _subject(findings: Findings, row: Row) -> str:
    arms = f" ({wording.contrast(row)})" if len(findings.fit.arms) > 2 else ""
    return wording.measure(findings, row) + arms


def _verb(findings: Findings, row: Row) -> str:
    if row["ci_low"] is None:
        return ""
    is_supposed = findings.estimand in ("ATE", "ATU")
    if row["ci_low"] <= findings.no_effect <= row["ci_high"]:
        return f"{'would have' if is_supposed else 'had'} no clear effect on"
    base, past = ("raise", "raised") if row["estimate"] > findings.no_effect else ("lower", "lowered")
    # Among several results, one may stand out by chance.
    if row["status"] != "ok" or (row["p_adjusted"] or 0) >= 1 - float(findings.level):
        return f"appears to {base}"
    return f"would {base}" if is_supposed else past


def _listed(names: list[str]) -> str:
    rest = len(names) - MOST_NAMED
    return _joined(names[:MOST_NAMED] + [f"{rest:,} more"] if rest > 1 else names, " and ")


def _joined(parts: list[str], last: str) -> str:
    return last.join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
