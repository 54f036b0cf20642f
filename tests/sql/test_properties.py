"""What must not change an answer: names, row order, units, and which arm is called treated."""

from functools import cache

import duckdb
import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from support import campaign, fit, load, one

import duckipw
from duckipw.quoting import identifier, literal, name_parts

FRAME = campaign(300).eval("wave = id % 2").eval("part = id % 4 // 2")
NUMBERS = ["estimate", "std_error", "ess_control", "max_abs_smd"]
PIECES = [
    *"\"'`\\.,;:/%$?*{}[]() \n",
    "--",
    "/*",
    "{0}",
    "{{",
    "{%",
    "$level",
    "%s",
    "売上",
    "É",
    "ß",
    "İ",
    "select",
    "A",
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join).filter(str.strip)


def examples(count):
    phases = [Phase.explicit, Phase.generate]
    return settings(max_examples=count, derandomize=True, database=None, deadline=None, phases=phases)


def numbers(rows):
    return np.array([[row[name] for name in NUMBERS] for row in rows])


@cache
def plain_effects():
    with duckdb.connect() as con:
        return numbers(fit(con, FRAME).rows("effects"))


@cache
def plain_cells():
    with duckdb.connect() as con:
        return numbers(fit(con, FRAME, by="wave", key="id").rows("att", segment="part"))


@examples(50)
@given(st.lists(texts | st.text(st.characters(codec="utf-8"), min_size=1), min_size=1, max_size=3))
def test_quoted_text_comes_back_as_it_went_in(parts):
    assert duckdb.execute(f"SELECT {literal(parts)}").fetchall() == [(parts,)]
    if "\0" not in "".join(parts):
        assert name_parts(identifier(*parts)) == parts


@examples(2)
@given(st.lists(texts, min_size=11, max_size=11, unique_by=str.lower))
@example(["rowid", "arm", "score", "unit", "x_1", "y_1", "group_id", "source", "main", "units", "fit"])
@example(["n", "value", "level", "position", "coefficients", "outcome", "by_0", "segment", "Sales", "source", "0"])
@example(["a'b", 'a"b', "a.b", "a;--", "{x}", "$x %s", "地域", " y ", "売上 'x'", 'My "t".v2; --', 'It\'s {1} "É"'])
def test_names_change_nothing(names):
    *columns, schema, table, name = names
    key, z, x, flag, region, y, wave, part = columns
    qualified = identifier(schema, table)
    with duckdb.connect() as con:
        load(con, FRAME.assign(region=FRAME.region + name, z=FRAME.z.map({0: x, 1: z})), "raw")
        con.execute(f"CREATE SCHEMA IF NOT EXISTS {identifier(schema)}")
        con.execute(f"CREATE TABLE {qualified} ({', '.join(map(identifier, columns))}) AS FROM raw")
        result = duckipw.fit(
            con, qualified, treatment=z, treated=z, covariates=[x, flag, region], outcome=y, by=wave, key=key, name=name
        )
        rows = con.execute("FROM ipw_att(?, outcome := [?], segment := ?, fit := ?)", [qualified, y, part, name])
        rows = rows.df().to_dict("records")
        assert numbers(rows) == pytest.approx(plain_cells(), rel=1e-7)
        assert {(row["outcome"], row["treated"]) for row in rows} == {(y, z)}
        assert {row["covariate"] for row in result.rows("balance")} == {x, flag, region}
        assert result.weights().columns[:8] == columns
        duckipw.drop(con, qualified, name)
        assert con.sql(f"FROM {qualified}").columns == columns


@examples(2)
@given(st.integers(1, 2**32 - 1))
def test_row_order_changes_nothing(seed):
    with duckdb.connect() as con:
        shuffled = fit(con, FRAME.sample(frac=1, random_state=seed))
        assert numbers(shuffled.rows("effects")) == pytest.approx(plain_effects(), rel=1e-8)


@examples(2)
@given(st.integers(-60, 60), st.floats(-1e6, 1e6), st.integers(-30, 30), st.floats(-1e6, 1e6))
@example(-40, 1e6, 25, -1e6)
def test_units_change_only_the_outcomes_scale(x_power, x_offset, y_power, y_offset):
    frame = FRAME.assign(x=(FRAME.x + x_offset) * -(10.0**x_power), y=(FRAME.y + y_offset) * 10.0**y_power)
    with duckdb.connect() as con:
        found = numbers(fit(con, frame).rows("effects")) / [10.0**y_power, 10.0**y_power, 1, 1]
    assert found == pytest.approx(plain_effects(), rel=1e-6)


@examples(2)
@given(st.lists(texts | st.just(""), min_size=2, max_size=2, unique=True))
def test_swapping_the_labels_mirrors_the_effects(labels):
    with duckdb.connect() as con:
        swapped = fit(con, FRAME.assign(z=FRAME.z.map(dict(enumerate(labels)))), treated=labels[0])
        mirrored = numbers(swapped.rows("effects"))[::-1, :2] * [-1, 1]
        assert one(swapped)["control"] == labels[1]
    assert mirrored == pytest.approx(plain_effects()[:, :2], rel=1e-8)
