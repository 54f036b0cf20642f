"""Excel workbooks. The sheet is written out as CSV, so that both follow the same rules."""

import csv
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from duckipw.errors import InputError, did_you_mean, listing
from duckipw.files.delimited import delimited_source
from duckipw.files.layout import HEAD_ROWS, Row, filled, header_index, is_total, names_found
from duckipw.files.markup import refuse_unseen
from duckipw.files.names import matches
from duckipw.files.records import Options, Source


def workbook_source(path: Path, copy: Path, options: Options) -> Source:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        name = choose_sheet(book, options)
        notes = [f"Read sheet {name!r}."] if len(book.sheet_names) > 1 else []
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        values = sheet.to_python(skip_empty_area=False)
    rows = [[cell_text(cell, options.decimal or ".") for cell in row] for row in values]
    if rows:
        notes += unmerge(rows, sheet.merged_cell_ranges, header_index(rows[:HEAD_ROWS], options.columns))
        top = header_index(rows[:HEAD_ROWS], options.columns)
        headers = [" ".join(cell.split()) for cell in rows[top]]
        used = matches(headers, options.columns) if options.columns else range(len(headers))
        data = {k for k in range(top + 1, len(rows)) if not is_total(rows[k])}
        refuse_unseen(path, name, values, data, {i: headers[i] for i in used})
    with copy.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, lineterminator="\n").writerows(rows)
    return delimited_source(copy, replace(options, delimiter=","), notes, unit="row")


def unmerge(rows: list[Row], ranges: list[tuple[tuple[int, int], tuple[int, int]]], header: int) -> list[str]:
    """A merged range stores its value in its first cell alone, and shows it for all."""
    spread = 0
    for (top, left), (bottom, right) in ranges:
        spanned = rows[top : bottom + 1]
        if not spanned or left >= len(spanned[0]) or not (value := spanned[0][left]):
            continue
        if top <= header:  # a header of two rows is read from the lower one
            spanned[0][left], spanned[-1][left] = "", value
        elif len(filled(spanned[0])) > 1:  # or it is a heading or a remark
            spread += 1
            for row in filter(filled, spanned):
                row[left : right + 1] = [value] * len(row[left : right + 1])
    return [f"Gave every cell of {spread:,} merged range(s) the range's value."] if spread else []


def choose_sheet(book: CalamineWorkbook, options: Options) -> str:
    """The sheet asked for, or else the only visible one that has the most wanted names."""
    if options.sheet is not None:
        for name in book.sheet_names:
            if name.strip().lower() == options.sheet.strip().lower():
                return name
        raise InputError(
            f"The workbook has no sheet {options.sheet!r}. {did_you_mean(options.sheet, book.sheet_names)}"
        )
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    ranks = {}
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            rows = [list(map(str, row)) for row in sheet.to_python(nrows=HEAD_ROWS)] or [[]]
            ranks[about.name] = max((names_found(row, options.columns), len(filled(row)) > 1) for row in rows)
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) != 1:
        raise InputError(f"The data could be on sheets {listing(best or book.sheet_names)}. Pass --sheet.")
    return best[0]


def cell_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):  # in hours, however many days
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours}{str(rest)[1:]}"
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")
