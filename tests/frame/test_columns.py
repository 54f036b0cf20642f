"""Columns as warehouses hold them: every type, any scale, gaps, and those that cannot be used."""

import numpy as np
import oracle
import pytest
from support import COVARIATES, campaign, fit, load, one

import duckipw

FRAME = campaign(600)


def scores(con):
    return con.sql("SELECT ipw_score FROM t ORDER BY id").fetchnumpy()["ipw_score"]


def notes(result):
    return {row["term"]: row["note"] for row in result.rows("model") if row["note"]}


def test_numbers_and_dates_of_every_type_scale_and_offset(con):
    integers = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"]
    stored = [f"CAST({{}} AS {sign}{kind})" for kind in integers for sign in ("", "U")] + [
        "CAST({} / 8 AS DECIMAL(38, 10))",
        "CAST({} / 8 AS FLOAT)",
        "{} * 1e-150",
        "{} * 1e150",
        "{} + 1000000000000000",
        "DATE '2024-01-01' + CAST({} AS INTEGER)",
        "TIMESTAMP '2024-01-01' + to_hours({})",
        "CAST(TIMESTAMP '2024-01-01' + to_hours({}) AS TIMESTAMP_NS)",
        "TIMESTAMPTZ '2024-01-01 00:00:00+00' + to_hours({})",
        "TIME '08:00' + to_minutes({})",
        "to_days({})",
    ]
    names = [f"c{k}" for k in range(len(stored))]
    frame = FRAME.assign(**dict(zip(names, np.random.default_rng(1).integers(0, 100, (len(names), 600)), strict=True)))
    load(con, frame, "raw")
    typed = ", ".join(f"{pattern.format(name)} AS {name}" for name, pattern in zip(names, stored, strict=True))
    con.execute(f"CREATE TABLE t AS SELECT * REPLACE ({typed}, flag = 1 AS flag) FROM raw")
    result = fit(con, covariates=COVARIATES + names)
    assert scores(con) == pytest.approx(oracle.logit_scores(frame, COVARIATES + names), rel=1e-7)
    assert one(result)["estimate"] == pytest.approx(oracle.att(frame, COVARIATES + names), rel=1e-7)


def test_categories_of_every_type(con):
    draws = np.random.default_rng(1).integers(0, 3, (5, 600)).astype(str)
    frame = FRAME.assign(**dict(zip("abcde", draws, strict=True)))
    load(con, frame, "raw")
    con.execute(
        """CREATE TABLE t AS SELECT * REPLACE (
            CAST(a AS ENUM('2', 'unused', '1', '0')) AS a, CAST(md5(b) AS UUID) AS b, CAST(c AS DOUBLE) / 10 AS c,
            ['', ' ', 'NULL'][CAST(d AS INTEGER) + 1] AS d, DATE '2024-01-01' + CAST(e AS INTEGER) AS e) FROM raw"""
    )
    fit(con, covariates=["x", *"abcde"], categorical=["c", "e"])
    assert scores(con) == pytest.approx(oracle.logit_scores(frame, ["x", *"abcde"]), rel=1e-7)


def test_a_collation_merges_no_levels_and_loses_no_rows(con):
    frame = FRAME.assign(region=FRAME.region.replace("north", "EAST"))
    load(con, frame)
    con.execute("ALTER TABLE t ALTER region TYPE VARCHAR COLLATE NOCASE")
    assert one(fit(con))["estimate"] == pytest.approx(oracle.att(frame), rel=1e-7)


def test_the_readers_time_zone_changes_nothing(con):
    load(con, FRAME, "raw")
    con.execute(
        "CREATE TABLE t AS SELECT *, TIMESTAMPTZ '2024-01-01 00:00:00+00' + to_hours(7 * (id % 3)) AS sent FROM raw"
    )
    result = fit(con, covariates=["sent", "x * hour(sent AT TIME ZONE 'UTC')"], categorical="sent")
    here = one(result)
    con.execute("SET TimeZone = 'Asia/Tokyo'")
    assert one(result) == pytest.approx(here)


def test_a_missing_covariate_gets_an_indicator_or_a_level(con):
    load(con, FRAME)
    con.execute("UPDATE t SET x = if(id % 20 = 0, NULL, 'nan'::DOUBLE) WHERE id % 10 = 0")
    con.execute("UPDATE t SET region = NULL WHERE id % 7 = 0")
    result = fit(con)
    gap = FRAME.id % 10 == 0
    filled = FRAME.assign(x=FRAME.x.mask(gap, 0), gap=gap, region=FRAME.region.mask(FRAME.id % 7 == 0, "none"))
    assert one(result)["estimate"] == pytest.approx(oracle.att(filled, [*COVARIATES, "gap"]), rel=1e-7)
    balance = {(row["covariate"], row["level"]): row for row in result.rows("balance")}
    assert balance["x", "(missing)"]["mean_treated_before"] == pytest.approx(gap[FRAME.z == 1].mean())
    assert ("region", "(missing)") in balance


def test_null_outcomes_need_a_policy_and_dropped_rows_leave_the_balance_too(con):
    frame = FRAME.assign(y=FRAME.y.mask((FRAME.x > 0) & (FRAME.z == 0)))
    result = fit(con, frame)
    with pytest.raises(duckipw.InputError, match="missing_outcome.*zero.*drop"):
        result.rows("att")
    assert one(result, missing_outcome="zero")["estimate"] == pytest.approx(oracle.att(frame.fillna(0)))

    kept = frame.y.notna().to_numpy()
    weights = oracle.att_weights(frame, oracle.logit_scores(frame))[kept]
    dropped = one(result, missing_outcome="drop")
    assert (dropped["status"], dropped["n_excluded"]) == ("imbalanced", (~kept).sum())
    x = result.rows("balance", missing_outcome="drop")[0]
    assert x["difference_after"] == pytest.approx(oracle.weighted_gap(frame[kept], weights, "x"))


def test_constant_empty_and_redundant_terms_are_dropped_and_named(con):
    frame = FRAME.assign(zero=0, same="a", empty=np.nan, total=FRAME.x + FRAME.flag, west=FRAME.region == "west")
    result = fit(con, frame, covariates=[*COVARIATES, "zero", "same", "empty", "total", "west"])
    assert scores(con) == pytest.approx(oracle.logit_scores(FRAME), rel=1e-7)
    dropped = notes(result)
    assert all("constant" in dropped[term] for term in ("zero", "empty"))
    assert "redundant" in dropped["total"]
    assert any("west" in term for term in dropped)
    assert any("same" in term for term in dropped)
    assert one(result)["status"] == "ok"


def test_no_covariates_give_the_plain_difference(con):
    row = one(fit(con, FRAME, covariates=[]))
    treated, control = FRAME.y[FRAME.z == 1], FRAME.y[FRAME.z == 0]
    assert row["estimate"] == pytest.approx(treated.mean() - control.mean())
    variance = treated.var(ddof=0) / len(treated) + control.var(ddof=0) / len(control)
    assert row["std_error"] == pytest.approx(variance**0.5)


def test_a_column_named_like_a_result_does_not_hide_it_and_a_typo_gets_a_hint(con):
    result = fit(con, FRAME.assign(std_error=FRAME.id % 2), by="std_error")
    rows = result.rows("att")
    assert [row["by_std_error"] for row in rows] == [0, 1]
    assert all(0 < row["std_error"] < 1 for row in rows)
    with pytest.raises(duckipw.InputError, match="Did you mean 'region'"):
        result.rows("att", segment="regoin")


def test_expressions_may_hold_any_text(con):
    covariates = ["x * x -- a comment", "region LIKE '%{0}$x''%' OR region = 'west'", "{'a': x}.a"]
    frame = FRAME.assign(square=FRAME.x**2, west=FRAME.region == "west")
    expected = oracle.att(frame, ["square", "west", "x"])
    assert one(fit(con, FRAME, covariates=covariates))["estimate"] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"covariates": ["regoin"]}, "Did you mean 'region'"),
        ({"covariates": ["ln(falg + 1)"]}, "Did you mean 'flag'"),
        ({"covariates": "x, flag"}, "list"),
        ({"treatment": "zz"}, "Did you mean 'z'"),
        ({"outcome": "region"}, "'region' is VARCHAR"),
        ({"covariates": ["x", "id"]}, "'id'.*identifier"),
        ({"covariates": ["x", "y"]}, "outcome 'y' is among the covariates"),
        ({"covariates": ["x * Z"]}, "treatment 'z' is among the covariates"),
        ({"covariates": ["tags"]}, r"'tags' is BIGINT\[\]"),
        ({"covariates": ["infinite"]}, "'infinite' is infinite in 1 row"),
        ({"covariates": ["never"]}, "'never' is infinite in 1 row"),
        ({"covariates": ["x - avg(x) OVER ()"]}, "more than its own row"),
        ({"covariates": ["x + random()"]}, "changes from one run"),
        ({"covariates": ["epoch(age(never))"]}, "changes from one run"),
        ({"covariates": ["x); DROP TABLE t; SELECT (1"]}, "one SQL expression"),
        ({"covariates": ["region = '\0'"]}, "NUL"),
        ({"covariates": ["CAST(region AS INTEGER)"]}, "convert"),
        ({"covariates": ["spline(region)"]}, "numeric covariate"),
        ({"categorical": ["id"]}, "not among the covariates"),
        ({"key": "flag", "covariates": ["x"]}, "duplicate.*cluster"),
        ({"cluster": "gap {} {total}"}, r"'gap \{\} \{total\}' is NULL in 1 row\."),
        ({"sample_weight": "x"}, "'x' is NULL, negative or not finite"),
        ({"sample_weight": "zero"}, "'zero' is 0 in every row"),
        ({"by": "z"}, "cannot also define the groups"),
        ({"trim": (0.9, 0.1)}, "low < high"),
        ({"method": "logti"}, "Did you mean 'logit'"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(con, arguments, message):
    load(con, FRAME, "raw")
    con.execute(
        """CREATE TABLE t AS SELECT *, [flag] AS tags, if(id = 3, 'inf'::DOUBLE, x) AS infinite, 0 AS zero,
        if(id = 3, DATE 'infinity', DATE '2024-01-01') AS never, nullif(id, 3) AS "gap {} {total}" FROM raw"""
    )
    with pytest.raises(duckipw.InputError, match=message):
        fit(con, **arguments)
    assert con.sql("FROM duckdb_schemas() WHERE schema_name = '_ipw'").fetchall() == []
