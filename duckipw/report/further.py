"""The tables of the sections that duckipw.sections declares."""

from duckipw.report import tables, wording
from duckipw.report.findings import Findings, Row, grouped
from duckipw.report.tables import Column
from duckipw.sections.section import Section


def heading(section: Section, name: str) -> str:
    return section.figures.get(name) or name.replace("_", " ").capitalize()


def table(findings: Findings, section: Section) -> Row:
    rows = findings.breakdown(section.macro)

    def key(name: str) -> Column:
        return Column(heading(section, name), lambda row: _key(row[name]), "text")

    def figure(name: str) -> Column:
        if name.endswith("ci_low"):
            return Column(wording.interval_name(findings), lambda row: wording.span(row, name.removesuffix("ci_low")))
        if name.startswith("share_"):
            return Column(section.figures[name], lambda row: wording.amount(row[name], "%", 0.01))
        if name.startswith("n_"):
            return Column(section.figures[name], lambda row: wording.count(row[name]))
        prefix = "" if name in ("estimate", "mean") else f"{name}_"
        return Column(section.figures[name], lambda row: wording.number(row[name], wording.margin(row, prefix)))

    keys = [name for name in section.keys if any(row[name] is not None for row in rows)]
    names = [*tables.cell_column(findings), *tables.comparison_column(findings, rows), *map(key, keys)]
    shown = rows[: tables.MOST_ROWS]
    columns = [*names, tables.STATUS, *(figure(name) for name, title in section.figures.items() if title)]
    troubles = tables.troubles([same[0] for same in grouped(shown, "message").values()], names)
    return tables.table(shown, columns, wording.left_out(len(shown), len(rows), "results")) | {"troubles": troubles}


def _key(value: object) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else wording.label(value)
