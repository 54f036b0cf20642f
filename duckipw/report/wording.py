"""Numbers and results in plain words."""

import math

from duckipw.disclosure import Answers
from duckipw.report.findings import Findings, Row
from duckipw.report.options import is_symbol, look_up
from duckipw.report.text import label
from duckipw.spec.estimands import TRIAL_LABELS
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
    "unadjusted": ("Only if randomised", "Nothing was adjusted for, so any other difference passes for an effect."),
    "unstable": ("Use with caution", "The result rests on few independent rows, so it is less sure than it looks."),
    "weak_overlap": ("Use with caution", "Too little of the data supports the comparison to be sure of it."),
    "imbalanced": ("Do not rely on this yet", "Treated and untreated still differ, which can pass for an effect."),
    "no_overlap": ("No estimate", "Too many rows have no one like them to be compared with."),
    "too_few_rows": ("No estimate", "There are too few rows."),
    "failed": ("No estimate", "The calculation failed."),
}
# What a status means instead in a difference in differences.
OF_CHANGES = {
    "ok": "This holds only if, without the treatment, the treated would have changed as similar controls did.",
    "unadjusted": "Without covariates, this holds only if the treated would have changed as all controls did.",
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


def amount(value: float | None, unit: str, margin: float | None = None, signed: bool = False) -> str:
    """A number with its unit. A rate is in '%', and a difference of rates in 'pp'."""
    if value is None or not unit or not math.isfinite(value):
        return number(value, margin, signed)
    if unit in ("%", "pp"):
        return number(100 * value, margin and 100 * margin, signed) + ("%" if unit == "%" else " pp")
    if not is_symbol(unit):
        return f"{number(value, margin, signed)} {unit}"
    text = number(value, margin, signed)
    text = number(value, 0.5, signed) if text[-2:-1] == "." else text  # money has two decimals or none
    digits = text.lstrip("+−")
    return text.removesuffix(digits) + unit + digits


def difference_unit(findings: Findings, row: Row) -> str:
    unit = findings.unit(row["outcome"])
    return "pp" if unit == "%" else unit


def effect(findings: Findings, row: Row, name: str = "estimate", signed: bool = False, scale: str = "") -> str:
    """A figure on the scale of the row's estimate."""
    is_difference = (scale or findings.scale) == "difference"
    unit = difference_unit(findings, row) if is_difference else ""
    return amount(row[name], unit, margin(row), signed and (is_difference or name == "bias"))


def effect_span(findings: Findings, row: Row, scale: str = "") -> str:
    low, high = (effect(findings, row, f"ci_{end}", scale=scale) for end in ("low", "high"))
    return NOTHING if row["ci_low"] is None else f"{low.partition(' ')[0]} to {high}"


def spelt(text: str) -> str:
    return text.removesuffix(" pp") + " percentage points" if text.endswith(" pp") else text


def method(fit: Answers) -> str:
    return "supplied scores" if fit.request["score"] else label(fit.request["method"], 40)


def interval_name(findings: Findings) -> str:
    return f"{100 * float(findings.level):.10g}% interval"


def term(row: Row, most: int = 80) -> str:
    return label(row["covariate"] if row["level"] is None else f"{row['covariate']} = {row['level']}", most)


def cell(row: Row, most: int = 80) -> str:
    return label(" · ".join(label(value) for value in row["cell"]), most)


def measure(findings: Findings, row: Row, per: bool = True) -> str:
    denominator = per and findings.given.get("per")
    return findings.label(row["outcome"]) + (f" per {findings.label(denominator)}" if denominator else "")


def sides(findings: Findings) -> tuple[str, str]:
    """What the checks of balance and overlap compare."""
    return TRIAL_LABELS if findings.fit.request.get("in_trial") else ("treated", "control")


def contrast(row: Row) -> str:
    return f"{label(row['treated'], 30)} against {label(row['control'], 30)}"


def comparison(findings: Findings, row: Row, per: bool = True) -> str:
    """What tells a row of results from the others of its call; empty if there is one outcome and one contrast."""
    parts = [measure(findings, row, per)] if row.get("outcome") else []
    has_several = len(findings.fit.arms) > 2 or (findings.fit.request.get("in_trial") and "metric" in row)
    if has_several and "treated" in row:
        parts.append(contrast(row))
    return ", ".join(parts)


def treatment(findings: Findings, row: Row | None) -> str:
    """A column's name needs quotes to be read as a noun. The user's label for it does not."""
    column = findings.fit.request["treatment"]
    name = findings.label(column) if look_up(findings.options.labels, column) else f"“{label(column)}”"
    if not row or findings.fit.arms in (["0", "1"], ["false", "true"], ["0.0", "1.0"]):
        return name
    return f"{name} being {label(row['treated'])} rather than {label(row['control'])}"


def opening(words: str) -> str:
    """As a sentence starts. A name such as iPhone keeps its case."""
    return words[0].upper() + words[1:] if words.partition(" ")[0].islower() else words


def population(findings: Findings) -> str:
    request = findings.fit.request
    trimmed = ", within scores from {:g} to {:g}".format(*request["trim"]) if request["trim"] else ""
    pooled = ", over all groups together" if request["by"] else ""
    whom = findings.leading.heading if findings.leading else f"{POPULATIONS[findings.estimand]} ({findings.estimand})"
    whom = "Among the rows outside the trial (ATE)" if request.get("in_trial") else whom
    return f"{whom}{trimmed}{pooled}"


def answer(findings: Findings, row: Row) -> str:
    """The effect in a sentence that claims no more than the interval and the status allow."""
    cause, subject = treatment(findings, row), measure(findings, row)
    if findings.scale == "odds_ratio":
        subject = f"the odds of {subject}"
    elif not findings.given.get("per") and findings.unit(row["outcome"]) != "%":
        subject = f"average {subject}"
    if row["estimate"] is None:
        return f"These data cannot tell what {cause} does to {subject}."
    estimate, none = row["estimate"], findings.no_effect
    size = spelt(effect(findings, row, signed=True))
    size = f"a factor of {size}" if none else size
    if row["ci_low"] is None:
        return f"The effect of {cause} on {subject} is estimated at {size}, with no interval."
    if row["ci_low"] <= none <= row["ci_high"]:
        return f"No clear effect of {cause} on {subject}: the estimate is {size}."
    base, past = ("multiply", "multiplied") if none else ("raise", "raised") if estimate > 0 else ("lower", "lowered")
    verb = f"would {base}" if findings.estimand in ("ATE", "ATU") else past
    verb = verb if row["status"] == "ok" else f"appears to {base}"
    return f"{opening(cause)} {verb} {subject} by {spelt(effect(findings, row)).lstrip('−')}."


def naive(findings: Findings, row: Row) -> str:
    if row["naive_difference"] is None:
        return ""
    precision = margin(row) if findings.scale == "difference" else None
    gap = spelt(amount(row["naive_difference"], difference_unit(findings, row), precision, signed=True))
    compared = "the changes of treated and untreated" if findings.compares_changes else "treated and untreated"
    return f"As they are, {compared} differ by {gap}, which mixes the effect with who was treated."


def fragility(row: Row, whole: str = "estimate") -> str:
    """One row of ipw_sensitivity in words."""
    sentences = []
    if (gamma := row["gamma_to_vanish"]) is not None:
        sentences.append(
            f"Something unmeasured that shifts the odds of treatment by a factor of {fixed(gamma)} could account "
            f"for the whole {whole}."
        )
    if row["e_value"] is not None:
        limit = "" if row["e_value_ci"] is None else f", and {fixed(row['e_value_ci'])} for the interval's nearer end"
        sentences.append(f"The E-value is {fixed(row['e_value'])}{limit}.")
    return " ".join(sentences)


def left_out(shown: int, total: int, things: str) -> str:
    return f"Shows {shown:,} of {total:,} {things}." if shown < total else ""
