"""Whether the treatment paid. One margin suits one outcome, so this is about the first."""

from duckipw.report import tables, wording
from duckipw.report.findings import Findings, Row
from duckipw.report.options import is_currency, look_up
from duckipw.report.tables import Column


def currency(findings: Findings, outcome: str) -> str:
    given = findings.options.unit
    stated = given if isinstance(given, str) else findings.unit(outcome)
    return look_up(given, "cost") or (stated if is_currency(stated) else "")


def returns(findings: Findings) -> Row:
    overall = findings.overall("roi")
    cells = findings.breakdown("roi") if findings.cell_names else []
    money = currency(findings, overall[0]["outcome"])

    def cash(row: Row, name: str) -> str:
        return wording.amount(row[name], money, wording.margin(row, "profit_"))

    def cash_span(row: Row) -> str:
        ends = (cash(row, f"profit_ci_{end}") for end in ("low", "high"))
        return wording.NOTHING if row["profit_ci_low"] is None else " to ".join(ends)

    columns = [
        *tables.cell_column(findings),
        *tables.comparison_column(findings, overall),
        tables.STATUS,
        Column("Cost", lambda row: cash(row, "cost")),
        Column("Profit", lambda row: cash(row, "profit")),
        Column(wording.interval_name(findings), cash_span),
        Column("ROI", lambda row: _share(row, "roi")),
        Column("ROAS", lambda row: wording.number(row["roas"], wording.margin(row, "roas_"))),
    ]
    rows = overall + cells
    basis = f"On {wording.measure(findings, overall[0])}, at a margin of {overall[0]['margin']:g}."
    note = f"{basis} {wording.left_out(tables.MOST_ROWS, len(rows), 'results')}"
    said = {row["message"] for row in findings.effects()}
    answers = [
        {
            "sentence": _sentence(findings, row),
            "status": row["status"],
            "figures": [
                {"name": "Cost", "value": cash(row, "cost")},
                {"name": "Profit", "value": cash(row, "profit"), "detail": cash_span(row)},
                {
                    "name": "ROI",
                    "value": _share(row, "roi"),
                    "detail": " to ".join(_share(row, f"roi_ci_{end}") for end in ("low", "high")),
                },
            ]
            * (row["profit"] is not None),
            # A sum over groups has a status and a message of its own.
            "note": f"{basis} {row['message']}" if row["message"] not in said else basis,
        }
        for row in overall
    ]
    return {"answers": answers, "table": tables.table(rows[: tables.MOST_ROWS], columns, note)}


def _share(row: Row, name: str) -> str:
    return wording.amount(row[name], "%", wording.margin(row, "roi_"))


def _sentence(findings: Findings, row: Row) -> str:
    subject = wording.contrast(row) if len(findings.fit.arms) > 2 else "it"
    is_supposed = findings.estimand != "ATT"
    if row["profit_ci_low"] is None or row["profit_ci_low"] <= 0 <= row["profit_ci_high"]:
        return f"These data cannot tell whether {subject} {'would pay' if is_supposed else 'paid'}."
    doubted, supposed, past = (
        ("appears to pay", "would pay", "paid")
        if row["profit"] > 0
        else ("appears not to pay", "would not pay", "did not pay")
    )
    verb = doubted if row["status"] != "ok" else supposed if is_supposed else past
    return f"{'It' if subject == 'it' else subject} {verb}."
