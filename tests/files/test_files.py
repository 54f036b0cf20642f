"""A file loads as its clean form would, or is refused with the cause."""

import gzip
import json
from datetime import date, datetime

import duckdb
import openpyxl
import pytest

from duckipw.errors import InputError
from duckipw.files import load_file
from duckipw.files.table import SAMPLE_ROWS

HEADER = ["treated", "spend", "plan", "signup"]
ROWS = [
    (True, 1230.5, "café", date(2024, 1, 31)),
    (False, -2.25, "basic", date(2024, 2, 1)),
    (True, None, "pro", date(2024, 3, 2)),
]
CLEAN = """treated,spend,plan,signup
true,1230.5,café,2024-01-31
false,-2.25,basic,2024-02-01
true,,pro,2024-03-02
"""
GERMAN = """treated;spend;plan;signup
ja;1.230,5;café;31.01.2024
nein;-2,25;basic;01.02.2024
ja;;pro;02.03.2024
"""


@pytest.fixture
def con():
    with duckdb.connect(config={"threads": 2}) as connection:
        yield connection


@pytest.fixture
def load(con, tmp_path):
    def load(content, name="data.csv", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        con.execute("DROP TABLE IF EXISTS t")
        notes = load_file(con, path, "t", **options)
        return con.execute("FROM t").fetchall(), " ".join(notes)

    return load


def column(*cells):
    return "id;x\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))


def save_workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "german": GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "titles": '"Report,\nQ1",,,\n\n# Source: CRM\n' + CLEAN,
    "empty rows": CLEAN.replace("\nfalse", "\n\n,,,\n  \nfalse") + ",,,\n\n",
    "footer": CLEAN + "Total,1228.25,,\n\nSource: CRM, March\n(3 rows)\n",
    "padding": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "NaN": CLEAN.replace(",,", ",nan,"),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "NO"),
    "accounting": CLEAN.replace("1230.5", '"$1,230.50"').replace("-2.25", "($2.25)"),
    "json lines": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True)), default=str) for row in ROWS),
    "json array": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], default=str, indent=1),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_forms_load_as_the_clean_file(load, con, form):
    assert load(SAME_AS_CLEAN[form], columns=HEADER)[0] == ROWS
    assert [row[1] for row in con.execute("DESCRIBE t").fetchall()] == [
        "BOOLEAN",
        "DOUBLE",
        "VARCHAR",
        "DATE",
    ]


def test_skipped_lines_are_reported(load):
    rows, notes = load("Spring report\n\n" + CLEAN + "Total,1228.25,,\n")
    assert rows == ROWS
    assert "above the header: 'Spring report'" in notes and "below the data: 'Total, 1228.25'" in notes


def test_sparse_last_rows_are_data(load):
    assert load("arm,y\nno email,1\nemail,2\nno email,\n")[0][-1] == ("no email", None)
    assert load('y,remark\n1,fine\n2,"first\nSource: me"\n')[0][-1] == (2, "first\nSource: me")


def test_shift_jis(load):
    rows, notes = load("処置,地域\nはい,東京都\nいいえ,大阪府\n".encode("cp932"), columns=["処置"])
    assert rows == [(True, "東京都"), (False, "大阪府")] and "cp932" in notes


def test_headers_take_the_names_in_use(load, con):
    load(",TREATED ,Prior Spend,c0,c0\n0,1,2,3,4\n", columns=["treated", "ln(prior_spend + 1)"])
    names = [row[0] for row in con.execute("DESCRIBE t").fetchall()]
    assert names == ["column1", "TREATED", "prior_spend", "c0", "c0_5"]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.230", "2.5"], {}, [1.23, 2.5]),
        (["1.230", "2,5"], {}, [1230, 2.5]),
        (["1.230", "7"], {"decimal": ","}, [1230, 7]),
        (["1\u00a0230,5", "−1", "3-", "１２"], {}, [1230.5, -1, -3, 12]),
        (["12%", "7.5 %", "0"], {}, [12, 7.5, 0]),
        (["02134", "94110", "NA"], {}, ["02134", "94110", None]),
        (["0", "10", "-05"], {}, [0, 10, -5]),
        (["007", "2.5"], {}, [7, 2.5]),
        (["1:30:00", "26:00:36", "-0:15:00", "NA"], {}, [1.5, 26.01, -0.25, None]),
        ([f"{hour}:30" for hour in range(12)], {}, [hour + 0.5 for hour in range(12)]),
        (["09:00", "18:00"], {}, ["09:00", "18:00"]),
        (["2022-07-20", "2022-07-01", "13-07-2022"], {}, [date(2022, 7, day) for day in (20, 1, 13)]),
        (["2022-07-01", "02-07-2022", "13-07-2022"], {}, [date(2022, 7, day) for day in (1, 2, 13)]),
        (["12345678901234567890123", "1"], {}, [12345678901234567890123, 1]),
        (["18_24", "25_34"], {}, ["18_24", "25_34"]),
        (["1.2.10", "1.3.11"], {}, ["1.2.10", "1.3.11"]),
        (["None", "NA", "gold"], {}, ["None", None, "gold"]),
        (["yes", "no", "maybe"], {}, ["yes", "no", "maybe"]),
        (["01", "NA", "3+", ""], {"categorical": ["X"]}, ["01", "NA", "3+", None]),
        (["1", "2", "oops"], {"columns": ["id"]}, ["1", "2", "oops"]),
        (["1.230"], {"columns": ["id"]}, ["1.230"]),
        (["1/2/2024", "1/31/2024"], {}, [date(2024, 1, 2), date(2024, 1, 31)]),
        (["01/02/24"], {"date_format": "%d/%m/%y"}, [date(2024, 2, 1)]),
        (["01/02/2024 13:05"], {"date_format": "%d/%m/%Y"}, [datetime(2024, 2, 1, 13, 5)]),
        (["31 Jan 2024", "2024/2/1"], {}, [date(2024, 1, 31), date(2024, 2, 1)]),
        (
            ["2024-01-31T10:00:00+05:30", "2024-02-01"],
            {},
            [datetime(2024, 1, 31, 4, 30), datetime(2024, 2, 1)],
        ),
    ],
)
def test_cells(load, cells, options, expected):
    assert [row[1] for row in load(column(*cells), **options)[0]] == expected


def test_other_columns_settle_the_decimal_mark(load):
    rows, notes = load("a;b\n1.230;2,5\n")
    assert rows == [(1230, 2.5)] and "',' as the decimal mark" in notes
    assert load("a,b\n1.230,2\n") == ([(1.23, 2)], "")


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("1", "2.6", (1, 2.6)),
        ("", "gold", (None, "gold")),
        ("1.230", "2,5", (1230, 2.5)),
        ("01/02/2024", "13/02/2024", (date(2024, 2, 1), date(2024, 2, 13))),
        ("2024-01-01", "2024-01-01 10:30:00", (datetime(2024, 1, 1), datetime(2024, 1, 1, 10, 30))),
        ("gold", "7", ("gold", "7")),
        ("94110", "02134", ("94110", "02134")),
    ],
)
def test_late_cells_count(load, early, late, expected):
    rows, _ = load(column(*[early] * SAMPLE_ROWS, late))
    assert (rows[0][1], rows[-1][1]) == expected and len(rows) == SAMPLE_ROWS + 1


REFUSALS = [
    (column(1, 2, "about 3"), {}, "'x' looks like numbers, but 'about 3' on line 4"),
    (column(1, 2, "oops"), {"columns": ["ln(x)"]}, "'oops' on line 4"),
    (column(*[1] * 3000, "oops"), {}, "'oops' on line 3,002"),
    (column(*["oops"] * 2000, *range(3000)), {}, "'oops' on line 2"),
    (column(*["unknown"] * 50, *range(20)), {}, "'unknown' on line 2"),
    (column("3 kg", "4 kg"), {}, "'3 kg' on line 2"),
    (column("$3", "$4", "€5"), {}, "mixes units: '€5' on line 4 and '.3' on line 2"),
    (column("45%", "0.45"), {}, "mixes units: '0.45' on line 3 and '45%'"),
    (column(*["0.45"] * 3000, "45%"), {}, "mixes units: '45%' on line 3,002"),
    (column("2022-01-07", "13-07-2022"), {}, "'2022-01-07' on line 2.*swapped"),
    (column(*["7/13/2022"] * 3000, "2022-01-07"), {}, "'2022-01-07' on line 3,002.*swapped"),
    (column("1.5", "2.5", "3,5"), {}, "'3,5' on line 4"),
    (column(7, "1.230"), {}, "'1.230' on line 3.*--decimal"),
    ('a,b\n1,"1,230"\n', {}, "'1,230' on line 2.*--decimal"),
    (column("01/02/2024"), {}, "'01/02/2024' on line 2.*--date-format %d/%m/%Y"),
    (column("31/01/24"), {}, "'31/01/24' on line 2.*--date-format"),
    (column("2024-01-31", "2024-02-30"), {}, "'2024-02-30' on line 3"),
    ('{"x": 1}\n{"x": 2}\n{"x": "oops"}\n', {}, "'oops' on line 3"),
    ('{"x": 1}\n{"x": \n', {}, "JSON is malformed on line 2"),
    ('a,b\n1,"x"y\n2,z\n', {}, "quotes on line 2 are misplaced"),
    ("a,b\n1,2\n3,4,5\n6,7\n", {}, "Line 3 has 3 field"),
    ("a,b,c\n1,2,3\n4,5", {}, "Line 3 has 2 field"),
    ('a,b\n1,2\n"3,4\n5,6\n', {}, "Line 3 .*quote"),
    ("a,a\n1,2\n", {"columns": ["a"]}, "Columns 1 and 2 .* both named 'a'"),
    ("a,b\n", {}, "no data rows"),
    ("", {}, "empty"),
    (None, {}, "No such file"),
    (b"PAR1 cut short", {}, "Cannot read"),
    (b"PK\x03\x04 cut short", {}, "Cannot read"),
    (gzip.compress(CLEAN.encode())[:-12], {}, "Cannot read"),
    (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
    (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
    (CLEAN, {"date_format": "%Q"}, "not a date format"),
    (CLEAN, {"decimal": ";"}, "--decimal must be"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSALS, ids=[case[2] for case in REFUSALS])
def test_refusals(load, con, content, options, message):
    with pytest.raises(InputError, match=message):
        load(content, **options)
    assert con.execute("SHOW TABLES").fetchall() == []


def test_text_in_parquet_stays_text(load, con, tmp_path):
    con.sql("SELECT '94110' AS zip, 'NA' AS country, 3 AS n").write_parquet(str(tmp_path / "a.parquet"))
    assert load(None, "a.parquet")[0] == [("94110", "NA", 3)]


def test_workbook(load, tmp_path):
    save_workbook(tmp_path / "a.xlsx", About=[["Read me"]], Data=[["Report"], [], HEADER, *ROWS])
    rows, notes = load(None, "a.xlsx", columns=HEADER)
    assert rows == ROWS and "sheet 'Data'" in notes


def test_workbook_refusals(load, tmp_path):
    save_workbook(tmp_path / "a.xlsx", May=[[], ["x", "y"], [1, "a\nb"], [2, "c"], ["?!", "d"]], June=[["x", "y"]])
    with pytest.raises(InputError, match="'May', 'June'. Pass --sheet"):
        load(None, "a.xlsx", columns=["x"])
    with pytest.raises(InputError, match="Did you mean 'June'"):
        load(None, "a.xlsx", sheet="Jun")
    with pytest.raises(InputError, match="on row 5"):
        load(None, "a.xlsx", sheet="may")


@pytest.mark.parametrize("name", ["a*.parquet", "a[1].parquet", "a?.parquet", "it's.parquet"])
def test_parquet_is_read_by_its_literal_name(load, con, tmp_path, name):
    load(CLEAN)
    con.table("t").write_parquet(str(tmp_path / "rows"))
    con.table("t").limit(1).write_parquet(str(tmp_path / "a1.parquet"))
    assert load((tmp_path / "rows").read_bytes(), name) == (ROWS, "")


@pytest.mark.parametrize("spelling", ["CAFÉ", "cafe\u0301", "\uff43af\u00e9", "café."])
def test_near_spellings_of_a_level_are_noted(load, spelling):
    assert "separate levels" in str(load(CLEAN.replace("pro", spelling)))
