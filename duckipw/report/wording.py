"""Numbers and results in plain words."""

import math
import unicodedata
from typing import Any

from duckipw.report.findings import Findings, Row
from duckipw.status import STATUSES

NOTHING = "–"
POPULATIONS = {
    "ATT": "Among those who were treated",
    "ATE": "Treating everyone, against treating no one",
    "ATU": "Among the untreated, had they been treated",
    "ATO": "Where treated and untreated are both common",
    "ATM": "Among those whom one-to-one matching would keep",
}
# What each status is called, and what it means for a decision.
VERDICTS = {
    "ok": ("Checks passed", "This holds only if the covariates cover all that drove both treatment and outcome."),
    "weak_overlap": ("Use with caution", "Too little of the data supports the comparison to be sure of it."),
    "imbalanced": ("Do not rely on this yet", "Treated and untreated still differ, which can pass for an effect."),
    "no_overlap": ("No estimate", "Too many rows have no one like them to be compared with."),
    "too_few_rows": ("No estimate", "There are too few rows."),
    "failed": ("No estimate", "The calculation failed."),
}


def severity(row: Row) -> int:
    return STATUSES.index(row["status"])


def number(value: float | None, margin: float | None = None, signed: bool = False) -> str:
    """Rounded to the second digit of its margin of error; without one, to three digits."""
    if value is None or not math.isfinite(value):
        return NOTHING if value is None or math.isnan(value) else "∞" if value > 0 else "−∞"
    unit = max(margin / 10, abs(value) * 1e-12) if margin and math.isfinite(margin) else abs(value) / 100
    places = max(0, -math.floor(math.log10(unit))) if unit else 0
    text = f"{abs(value):.2e}" if places > 9 or abs(value) >= 1e15 else f"{abs(value):,.{places}f}"
    sign = "" if not text.split("e")[0].strip("0.") else "−" if value < 0 else "+" if signed else ""
    return sign + text


def fixed(value: float | None, places: int = 2) -> str:
    return number(value, 1.5 * 10.0 ** (1 - places))


def count(value: float | None) -> str:
    return fixed(value, 0)


def percent(share: float | None, signed: bool = False) -> str:
    return NOTHING if share is None else number(100 * share, min(1.5, abs(100 * share) or 1), signed) + "%"


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else fixed(value, 3)


def margin(row: Row, prefix: str = "") -> float | None:
    """The shorter side of an interval, which for a ratio is the lower one."""
    low, point = row.get(f"{prefix}ci_low"), row.get(prefix.rstrip("_") or "estimate", row.get("mean"))
    return None if low is None or point is None else point - low


def span(row: Row, prefix: str = "") -> str:
    low, high = row[f"{prefix}ci_low"], row[f"{prefix}ci_high"]
    if low is None:
        return NOTHING
    if prefix == "lift_":
        return f"{percent(low)} to {percent(high)}"
    return f"{number(low, margin(row, prefix))} to {number(high, margin(row, prefix))}"


def interval_name(findings: Findings) -> str:
    return f"{100 * float(findings.level):.10g}% interval"


def label(value: Any, most: int = 80) -> str:
    """A user's name or value on one line. A long one loses its middle, as names tend to differ at their ends."""
    text = "(missing)" if value is None else str(value) or "(empty)"
    text = "".join(
        " " if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or c in "\ufffe\uffff" else c for c in text
    )
    width = sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
    if width <= most:
        return text
    kept = (most - 1) * len(text) // width
    return f"{text[: kept - kept // 2]}…{text[len(text) - kept // 2 :]}"


def term(row: Row, most: int = 80) -> str:
    return label(row["covariate"] if row["level"] is None else f"{row['covariate']} = {row['level']}", most)


def cell(row: Row, most: int = 80) -> str:
    return label(" · ".join(label(value) for value in row["cell"]), most)


def measure(findings: Findings, row: Row) -> str:
    per = findings.given.get("per")
    return label(row["outcome"]) + (f" per {label(per)}" if per else "")


def comparison(findings: Findings, row: Row) -> str:
    """What tells a row of results from the others of its call; empty if there is one outcome and one contrast."""
    parts = [measure(findings, row)] if row.get("outcome") else []
    if len(findings.fit.arms) > 2 and "treated" in row:
        parts.append(f"{label(row['treated'], 30)} against {label(row['control'], 30)}")
    return ", ".join(parts)


def treatment(findings: Findings, row: Row) -> str:
    name = label(findings.fit.request["treatment"])
    if findings.fit.arms in (["0", "1"], ["false", "true"], ["0.0", "1.0"]):
        return f"“{name}”"
    return f"“{name}” being {label(row['treated'])} rather than {label(row['control'])}"


def population(findings: Findings) -> str:
    request = findings.fit.request
    trimmed = ", within scores from {:g} to {:g}".format(*request["trim"]) if request["trim"] else ""
    pooled = ", over all groups together" if request["by"] else ""
    whom = findings.leading.heading if findings.leading else f"{POPULATIONS[findings.estimand]} ({findings.estimand})"
    return f"{whom}{trimmed}{pooled}"


def answer(findings: Findings, row: Row) -> str:
    """The effect in a sentence that claims no more than the interval and the status allow."""
    cause, subject = treatment(findings, row), measure(findings, row)
    if findings.scale == "odds_ratio":
        subject = f"the odds of {subject}"
    elif not findings.given.get("per"):
        subject = f"average {subject}"
    if row["estimate"] is None:
        return f"These data cannot tell what {cause} does to {subject}."
    estimate, none = row["estimate"], findings.no_effect
    size = number(estimate, margin(row), signed=not none)
    size = f"a factor of {size}" if none else size
    if row["ci_low"] is None:
        return f"The effect of {cause} on {subject} is estimated at {size}, with no interval."
    if row["ci_low"] <= none <= row["ci_high"]:
        return f"No clear effect of {cause} on {subject}: the estimate is {size}."
    base, past = ("multiply", "multiplied") if none else ("raise", "raised") if estimate > 0 else ("lower", "lowered")
    verb = f"would {base}" if findings.estimand in ("ATE", "ATU") else past
    verb = verb if row["status"] == "ok" else f"appears to {base}"
    return f"{cause} {verb} {subject} by {number(abs(estimate), margin(row))}."


def naive(findings: Findings, row: Row) -> str:
    if row["naive_difference"] is None:
        return ""
    gap = number(row["naive_difference"], margin(row) if findings.scale == "difference" else None, signed=True)
    return f"As they are, treated and untreated differ by {gap}, which mixes the effect with who was treated."


def fragility(row: Row) -> str:
    """One row of ipw_sensitivity in words."""
    sentences = []
    if (gamma := row["gamma_to_vanish"]) is not None:
        sentences.append(
            f"Something unmeasured that shifts the odds of treatment by a factor of {fixed(gamma)} could account "
            "for the whole estimate."
        )
    if row["e_value"] is not None:
        limit = "" if row["e_value_ci"] is None else f", and {fixed(row['e_value_ci'])} for the interval's nearer end"
        sentences.append(f"The E-value is {fixed(row['e_value'])}{limit}.")
    return " ".join(sentences)


def left_out(shown: int, total: int, things: str) -> str:
    return f"Shows {shown:,} of {total:,} {things}." if shown < total else ""
