"""Excel workbooks. The sheet is written out as CSV, so that both follow the same rules."""

import csv
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from duckipw.errors import InputError, did_you_mean, listing
from duckipw.files.delimited import delimited_source
from duckipw.files.layout import HEAD_ROWS, filled, names_found
from duckipw.files.records import Options, Source


def workbook_source(path: Path, copy: Path, options: Options) -> Source:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        name = choose_sheet(book, options)
        notes = [f"Read sheet {name!r}."] if len(book.sheet_names) > 1 else []
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    with copy.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        writer.writerows([cell_text(cell, options.decimal or ".") for cell in row] for row in rows)
    return delimited_source(copy, replace(options, delimiter=","), notes, unit="row")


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
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")
