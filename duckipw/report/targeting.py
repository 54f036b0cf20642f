"""Whom to treat, in words. As for the profit, this is about the first outcome."""

from duckipw.report import returns, wording
from duckipw.report.findings import Findings, Row

MOST_RULES = 3


def sentences(findings: Findings) -> dict[str, str]:
    """By macro, for those of the two that the user asked for."""
    told = {"policy": _rules, "uplift": _peak}
    return {
        section.macro: told[section.macro](findings, _first(findings.overall(section.macro)))
        for section in findings.sections
        if section.macro in told
    }


def _first(rows: list[Row]) -> list[Row]:
    return [row for row in rows if all(row[name] == rows[0][name] for name in ("outcome", "treated"))]


def _rules(findings: Findings, rows: list[Row]) -> str:
    """Each against the last of its benchmarks that has an estimate, which is today's policy if it can be."""
    by_rule = {row["rule"]: row for row in rows} | {row["rule"]: row for row in rows if row["ci_low"] is not None}
    said = [
        f"Treating where {wording.label(rule)} {_gain(findings, row)}, against {row['against']}."
        for rule, row in list(by_rule.items())[:MOST_RULES]
    ]
    return " ".join([*said, wording.left_out(MOST_RULES, len(by_rule), "rules")]).strip()


def _peak(findings: Findings, rows: list[Row]) -> str:
    if not (estimated := [row for row in rows if row["ci_low"] is not None]):
        return "No share of the ranking has an estimate."
    best = max(estimated, key=lambda row: row["estimate"])
    if best["estimate"] <= 0:
        return "No share of the ranking is estimated to earn more than it costs."
    return (
        f"The curve peaks at the top {best['share_treated']:.0%}, and treating them {_gain(findings, best)}, "
        "against treating nobody. A peak owes something to chance."
    )


def _gain(findings: Findings, row: Row) -> str:
    if row["ci_low"] is None:
        return "has no estimate to show"
    is_priced = bool(findings.given.keys() & {"cost", "margin"})
    unit = returns.currency(findings, row["outcome"]) if is_priced else findings.unit(row["outcome"])
    gain, low, high = (
        wording.amount(row[name], unit, wording.margin(row)) for name in ("estimate", "ci_low", "ci_high")
    )
    whom = {"ATT": "treated row", "ATU": "untreated row"}.get(row["estimand"], "row")
    doubt = f"; {row['status'].replace('_', ' ')}" * (row["status"] != "ok")
    of_arm = f" with {wording.label(row['treated'])}" * (len(findings.fit.arms) > 2)
    return f"would gain {gain} for each {whom}{of_arm} ({low} to {high}{doubt})"
