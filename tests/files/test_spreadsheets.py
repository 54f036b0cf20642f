"""What spreadsheets add to a table: merged cells, formulas, formats, times and totals."""

import zipfile
from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from duckipw.errors import InputError
from duckipw.files import load_file


@pytest.fixture
def sheet(con, tmp_path):
    def sheet(rows, merged=(), formats=None, stored=None, **options):
        book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        for cell, code in (formats or {}).items():
            book.active[cell].number_format = code
        book.save(path)
        if stored:  # as another program would have saved the formulas
            with zipfile.ZipFile(path) as package:
                parts = {name: package.read(name).replace(b"<v />", b"<v></v>") for name in package.namelist()}
            with zipfile.ZipFile(path, "w") as package:
                for name, part in parts.items():
                    package.writestr(name, part.replace(b"><f>1+1</f><v></v>", stored))
        con.execute("DROP TABLE IF EXISTS t")
        load_file(con, path, "t", **options)
        return con.execute("FROM t").fetchall()

    return sheet


def test_merged_cells_have_their_ranges_value(sheet):
    rows = [["Spring"], ["region", "Scores"], [None, "x", "u"], ["north", 1, 2], [None, 3], ["south", 5, 6], ["By: me"]]
    found = sheet(rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5", "A7:C7"], columns=["region", "x", "u"])
    assert found == [("north", 1, 2), ("north", 3, 3), ("south", 5, 6)]


@pytest.mark.parametrize("stored", [None, b"><f>1+1</f>", b"><f>1+1</f><v>0</v>"])
def test_formulas_without_values_are_refused_where_they_matter(sheet, stored):
    rows = [["x", "y"], [1, 5], [2, "=1+1"]]
    with pytest.raises(InputError, match="'y' has formulas whose values are not stored, first in B3"):
        sheet(rows, stored=stored)
    assert len(sheet(rows, stored=stored, columns=["x"])) == 2


def test_calculated_formulas_and_those_of_a_total_are_no_obstacle(sheet):
    rows = [["x", "y"], [1, 5], [2, "=1+1"], ["Total", "=SUM(B2:B3)"]]
    assert sheet(rows, stored=b"><f>1+1</f><v>2</v>") == [(1, 5), (2, 2)]
    assert sheet(rows, stored=b' t="str"><f>1+1</f><v></v>') == [(1, 5), (2, None)]


def test_times_and_durations_are_hours(sheet):
    rows = [["at", "took"], [time(13, 30), timedelta(days=1, hours=2, minutes=15)], [time(0), timedelta(seconds=4.5)]]
    assert sheet(rows) == [(13.5, 26.25), (0, pytest.approx(4.5 / 3600))]


@pytest.mark.parametrize(
    ("second", "codes", "is_mixed"),
    [
        (0.5, ['"$"#,##0.00', "#,##0.00 [$€-407]"], True),
        (45, ["0%", "General"], True),
        (0.5, ["0%", "General"], False),
        (45, ['"$"0', "General"], False),
        (45, ['0.00 "€"', "[$€-407] 0"], False),
    ],
)
def test_number_formats_must_show_one_unit(sheet, second, codes, is_mixed):
    arguments = [["id", "x"], [1, 0.45], [2, second]], (), dict(zip(["B2", "B3"], codes, strict=True))
    if is_mixed:
        with pytest.raises(InputError, match="'x' mixes units: B2 is shown with"):
            sheet(*arguments)
    else:
        assert sheet(*arguments) == [(1, 0.45), (2, second)]


def customers(rng, rows=60):
    columns = {"name": [f"n{k}" for k in range(rows)], "rowid": range(rows), "z": np.arange(rows) * 2 // rows}
    return pd.DataFrame(columns | {"year": 2024, "orders": rng.poisson(1, rows), "y": rng.normal(3, 2, rows).round(2)})


@pytest.mark.parametrize(
    ("label", "figure", "above", "named"),
    [
        ("Subtotal", "median", False, "'Subtotal' on line 32"),
        ("North Total", "sum", False, "'North Total' on line 32"),
        ("Total", "sum", True, "'Total' on line 2"),
        ("Average", "mean", False, "'Average' on line 32"),
        (None, "sum", False, "Data row 31"),
    ],
)
def test_totals_among_the_rows_are_refused(con, tmp_path, label, figure, above, named):
    parts = []
    for z, rows in customers(np.random.default_rng(0)).groupby("z"):
        total = pd.DataFrame([{"name": label, "z": z, "y": rows.y.agg(figure)}])
        parts += [total, rows] if above else [rows, total]
    pd.concat(parts).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=f"{named} sums up.*Delete the totals"):
        load_file(con, tmp_path / "a.csv", "t", columns=["z", "y"])
    assert not con.execute("SHOW TABLES").fetchall()


@pytest.mark.parametrize("seed", range(12))
def test_names_like_totals_and_empty_cells_are_data(con, tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame = customers(rng).assign(plan=rng.choice(["Basic", "Total", "Total Care"], 60, p=[0.8, 0.1, 0.1]))
    frame.loc[seed, "name"], frame.loc[10 + seed, "y"] = "Total SA", None
    frame.to_csv(tmp_path / "a.csv", index=False)
    load_file(con, tmp_path / "a.csv", "t")
    assert len(con.execute("FROM t").fetchall()) == 60
