"""Create the typed table.

Each column's reading is chosen from the first rows, and every cell is checked against it while the
table is built, so a clean file is scanned once. Cells that do not fit join the examples for another try.
"""

import re
from dataclasses import replace

import duckdb

from duckipw.errors import InputError
from duckipw.files import readings
from duckipw.files.inference import Choice, Examples, choose
from duckipw.files.names import column_names, matches
from duckipw.files.records import Options, Source
from duckipw.files.refusals import refuse_doubt, refuse_half_swapped, refuse_strays
from duckipw.files.totals import refuse_totals
from duckipw.quoting import identifier, name_parts

SAMPLE_ROWS = 2000
MISFITS_KEPT = 50
MISFIT = "duckipw: misfit cell"


def create_table(con: duckdb.DuckDBPyConnection, source: Source, table: str, options: Options) -> list[str]:
    target = identifier(*name_parts(table))
    positions = range(len(source.headers))
    categorical = matches(source.headers, options.categorical)
    named = categorical | matches(source.headers, options.columns or map(identifier, source.headers))
    names = column_names(source.headers, named)
    used = set(named if options.columns else positions)
    examples = first_cells(con, source, [i for i in positions if i not in source.typed])
    kept = {i: Choice(readings.VERBATIM) for i in examples if i in categorical}
    inferred = {i: choose(cells, options) for i, cells in examples.items() if i not in kept}
    checked = False
    while True:
        choices = kept | settle_decimals(inferred, source.usual_decimal)
        doubts = [i for i, choice in choices.items() if choice.rivals]
        if checked:
            for i in sorted(used.intersection(doubts)):
                refuse_doubt(source, i, names[i], choices[i])
            choices |= dict.fromkeys(doubts, Choice(readings.TEXT))
        for i in [i for i, choice in inferred.items() if i in used and choice.reading == readings.TEXT]:
            refuse_strays(examples[i], source, i, names[i], options)
        if (checked or not doubts) and try_create(con, source, target, names, choices):
            break
        if checked:
            raise InputError("The file changed while it was being read. Try again.")
        misfits = find_misfits(con, source, choices)
        checked = not misfits
        for i, cells in misfits.items():
            if set(cells) <= set(examples[i].cells):  # Nothing new to learn from.
                inferred[i] = Choice(readings.TEXT)
                continue
            examples[i] = Examples(con, examples[i].cells + cells)
            inferred[i] = choose(examples[i], options)
    try:
        for i in sorted(used.intersection(choices)):
            if choices[i].has_year_last:
                refuse_half_swapped(con, source, i, names[i])
        if source.is_sheet:
            refuse_totals(con, source, target)
    except InputError:
        con.execute(f"DROP TABLE {target}")
        raise
    notes = [f"Column {names[i]!r}: {choices[i].note}." for i in sorted(choices) if i in used and choices[i].note]
    renamed = [i for i in named if names[i] != source.headers[i]]
    return [f"Took column {source.headers[i]!r} for {names[i]!r}." for i in renamed] + notes


def first_cells(con: duckdb.DuckDBPyConnection, source: Source, columns: list[int]) -> dict[int, Examples]:
    cells = ", ".join([*(on_column(readings.TRIMMED, i) for i in columns), "true"])
    rows = con.execute(f"SELECT {cells} FROM ({source.query}) AS file LIMIT {SAMPLE_ROWS}").fetchall()
    if not rows:
        raise InputError("The file has a header but no data rows. Export it again with its rows.")
    return {i: Examples(con, list(dict.fromkeys(row[at] for row in rows if row[at]))) for at, i in enumerate(columns)}


def settle_decimals(choices: dict[int, Choice], usual: str | None) -> dict[int, Choice]:
    """Read 1.230 by the decimal mark of the other columns and of the format, if they all agree."""
    proven = {choice.decimal for choice in choices.values()} - {""}
    settled = dict(choices)
    for i, choice in choices.items():
        marks = proven | {usual} if usual and (proven or "." in choice.doubtful_cell) else proven
        if len(marks) == 1 and (mark := min(marks)) in choice.rivals:
            obvious = mark == usual and mark in choice.doubtful_cell
            note = f"read {choice.doubtful_cell!r} with {mark!r} as the decimal mark, as in other columns"
            settled[i] = replace(choice, reading=choice.rivals[mark], rivals={}, note=choice.note if obvious else note)
    return settled


def try_create(
    con: duckdb.DuckDBPyConnection, source: Source, table: str, names: list[str], choices: dict[int, Choice]
) -> bool:
    def column(i: int) -> str:
        if i not in choices:
            return f"c{i}"
        reading = choices[i].reading
        guard = f"CASE WHEN cell IS NOT NULL AND NOT {reading.missing} THEN error('{MISFIT}') END"
        return on_column(f"coalesce({reading.value}, {guard})", i)

    columns = ", ".join(f"{column(i)} AS {identifier(name)}" for i, name in enumerate(names))
    try:
        con.execute(f"CREATE TABLE {table} AS SELECT {columns} FROM ({source.query}) AS file")
    except duckdb.InvalidInputException as error:
        if MISFIT not in str(error):
            raise
        return False
    return True


def find_misfits(con: duckdb.DuckDBPyConnection, source: Source, choices: dict[int, Choice]) -> dict[int, list[str]]:
    lists = ", ".join(
        on_column(f"min(CASE WHEN {choice.reading.misfit} THEN {readings.TRIMMED} END, {MISFITS_KEPT})", i)
        for i, choice in choices.items()
    )
    [found] = con.execute(f"SELECT {lists} FROM ({source.query}) AS file").fetchall()
    return {i: cells for i, cells in zip(choices, found, strict=True) if cells}


def on_column(expression: str, column: int) -> str:
    """Put a column in place of `cell`, qualified so that no header can hide it."""
    return re.sub(r"('[^']*')|\bcell\b", lambda found: found[1] or f"file.c{column}", expression)
