"""Placeholders, repeated rows and codes are found, and honest data raises no alarm."""

import numpy as np
import pandas as pd
import pytest
from support import COVARIATES, REFERENCE, campaign, load, needs_reference

import duckipw
from duckipw.engines.duckdb.catalog import require_table
from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.frame import profile, repeats
from duckipw.frame.bind import read_roles
from duckipw.frame.codes import find_codes
from duckipw.frame.covariates import read_covariates
from duckipw.frame.outliers import find_outliers
from duckipw.frame.terms import build_design
from duckipw.spec.request import make_request

ROWS = 3000


def designed(con, frame, covariates=None):
    load(con, frame)
    engine = DuckEngine(con, require_table(con, "t"))
    request = make_request(treatment="z", covariates=covariates or [f'"{name}"' for name in frame])
    profiler = profile.Profiler(engine, len(frame), "rowid")
    return profiler, build_design(profiler, read_covariates(engine, engine.columns("FROM t"), request), None)


def outliers(con, frame, covariates=None):
    found = find_outliers(*designed(con, frame, covariates))
    for outlier in found:
        assert con.sql(f"SELECT count_if({outlier.condition}) FROM t").fetchall() == [(outlier.rows,)]
    return [(outlier.covariate, outlier.shown, outlier.rows) for outlier in found]


def honest(rng, rows=ROWS):
    spends = rng.random(rows) < 0.2
    return {
        "normal": rng.normal(size=rows),
        "lognormal": rng.lognormal(3, 1, rows),
        "very lognormal": rng.lognormal(4, 2.5, rows),
        "pareto": rng.pareto(1.1, rows),
        "cauchy": rng.standard_cauchy(rows),
        "poisson": rng.poisson(0.3, rows),
        "visits": rng.negative_binomial(0.2, 0.02, rows),
        "zipf": rng.zipf(2, rows),
        "spend": spends * rng.lognormal(3, 1.5, rows),
        "fee": spends * rng.uniform(100, 120, rows),
        "price": rng.choice([9, 19, 29, 99], rows),
        "quota": rng.choice([1, 10, 100, 1000], rows),
        "floor space": rng.choice(rng.lognormal(6, 1, 30), rows),
        "two humps": rng.normal(100 * spends, 1),
        "age": rng.integers(18, 100, rows),
        "born": pd.Timestamp("1970-01-01") + pd.to_timedelta(rng.integers(0, 9000, rows), "D"),
    }


def spoiled(values, *changes):
    values, start = pd.Series(values).copy(), 0
    for value, rows in changes:
        values.iloc[start : start + rows], start = value, start + rows
    return values


@pytest.mark.parametrize("sample_rows", [100_000, 1_000])
def test_placeholders_and_huge_values_are_found(con, monkeypatch, sample_rows):
    monkeypatch.setattr(profile, "SAMPLE_ROWS", sample_rows)
    rng = np.random.default_rng(0)
    age, days = rng.integers(18, 80, ROWS), pd.to_timedelta(rng.integers(0, 3000, ROWS), "D")
    frame = pd.DataFrame(
        {
            "age": spoiled(age, (-999, 90)),
            "mostly": spoiled(age, (999, 2700)),
            "both": spoiled(age, (-99, 5), (9999, 40), (9998, 2)),
            "rating": spoiled(age % 5 + 1, (99, 30)),
            "flag": spoiled(age % 2, (-9, 30)),
            "income": spoiled(rng.normal(50_000, 12_000, ROWS), (99_999_999, 1), (np.nan, 9)),
            "typed": spoiled(rng.lognormal(3, 1, ROWS), (4_512_345.5, 1), (7e6, 2)),
            "year": spoiled(1990 + age % 30, (0, 100)),
            "joined": spoiled(pd.Timestamp("2015-01-01") + days, (pd.Timestamp("1970-01-01"), 50)),
            "born": spoiled(pd.Timestamp("1945-01-01") + 7 * days, (pd.Timestamp("1900-01-01"), 60)).dt.date,
        }
    ).sample(frac=1, random_state=0)
    assert outliers(con, frame) == [
        ("age", "-999", 90), ("mostly", "999", 2700), ("both", "-99", 5), ("both", "9999", 42), ("rating", "99", 30),
        ("flag", "-9", 30), ("income", "99999999", 1), ("typed", "7000000", 3), ("year", "0", 100),
        ("joined", "1970-01-01", 50), ("born", "1900-01-01", 60),
    ]  # fmt: skip


def test_a_large_view_is_profiled_on_a_sample_that_is_not_kept(con, monkeypatch):
    load(con, campaign(6000).assign(x=lambda f: f.x.mask(f.index == 3000, -999), visits=lambda f: f.id**0.5))
    con.execute("CREATE VIEW v AS FROM t")
    arguments = {"treatment": "z", "outcome": "y", "covariates": ["x", "spline(visits)", "(flag * 2)"]}
    (whole,) = duckipw.fit(con, "v", **arguments).rows("att")
    monkeypatch.setattr(profile, "SAMPLE_ROWS", 1_000)
    (sampled,) = duckipw.fit(con, "v", **arguments).rows("att")
    assert "x is extreme in 1 row" in sampled["message"] and sampled["reasons"] == whole["reasons"]
    assert sampled["estimate"] == pytest.approx(whole["estimate"], rel=1e-9)
    assert not con.sql("FROM duckdb_tables() WHERE table_name LIKE '%sample'").fetchall()


def test_a_covariate_is_named_once_and_not_after_it_is_mended(con):
    frame = campaign().assign(x=lambda f: spoiled(f.x, (-999, 20)))
    assert outliers(con, frame, ["spline(x)", "interact(x, flag)"]) == [("x", "-999", 20)]
    assert outliers(con, frame, ["nullif(x, -999)"]) == []


@pytest.mark.parametrize("seed, rows", [(0, 100), (1, ROWS), (2, ROWS), (3, 20_000)])
def test_honest_columns_have_no_outliers(con, monkeypatch, seed, rows):
    monkeypatch.setattr(profile, "SAMPLE_ROWS", 4_000)
    assert outliers(con, pd.DataFrame(honest(np.random.default_rng(seed), rows))) == []


@needs_reference
@pytest.mark.parametrize("name", ["nhefs", "lalonde", "rhc", "iwanami_cm"])
def test_public_data_has_no_outliers(con, name):
    assert outliers(con, pd.read_csv(REFERENCE / f"{name}.csv").iloc[:, 1:].select_dtypes("number")) == []


def test_codes_are_told_from_quantities(con):
    values = np.arange(600) % 30 * 7
    codes = ["zip", "store_id", "region_code", "StoreID", "Postal Code", "region", "plan_type", "store_nbr"]
    quantities = ["age", "paid", "n_store", "lines_of_code", "visits_per_category", "store_size", "barcode_scans"]
    frame = pd.DataFrame(dict.fromkeys(codes + quantities, values)).assign(sex_code=values % 2, market=values / 4)
    found = find_codes(*designed(con, frame.assign(zip=frame.zip.where(frame.index > 0))))
    assert [code.covariate for code in found] == codes


def repeated(con, frame, **arguments):
    load(con, frame)
    engine = DuckEngine(con, require_table(con, "t"))
    request = make_request(**{"treatment": "z", "outcome": "y", "covariates": COVARIATES, **arguments})
    found = repeats.find_repeats(engine, read_roles(engine, request)[0], len(frame))
    return found and (found.column, found.copies)


CUSTOMERS = campaign(1000).assign(store_id=lambda f: f.id % 40, household_id=lambda f: f.id // 2)
COARSE = CUSTOMERS.assign(x=CUSTOMERS.x > 0, y=CUSTOMERS.y > 9, region="east")


@pytest.mark.parametrize("sampled_rows", [20_000, 500])
def test_rows_repeated_by_a_join(con, monkeypatch, sampled_rows):
    monkeypatch.setattr(repeats, "SAMPLED_ROWS", sampled_rows)
    stacked = pd.concat([CUSTOMERS] * 5).assign(order_id=range(5000))
    assert repeated(con, stacked) == repeated(con, stacked, key="order_id") == ("id", 5)
    assert repeated(con, stacked.sort_values("id"), outcome=None) == ("id", 5)
    assert repeated(con, stacked, cluster="store_id") == repeated(con, stacked, cluster="order_id") == ("id", 5)
    assert repeated(con, stacked, covariates=["x", "id"]) == ("id", 5)
    assert repeated(con, pd.concat([COARSE] * 2)) == ("id", 2)
    some = pd.concat([CUSTOMERS, CUSTOMERS[:300]]).assign(email=lambda f: "u" + f.id.astype(str))
    assert repeated(con, some.drop(columns="id")) == ("email", 1.3)


def test_ordinary_repeats_are_no_alarm(con):
    stacked = pd.concat([CUSTOMERS] * 3).assign(email=lambda f: "u" + f.id.astype(str), wave=np.arange(3000) // 1000)
    assert repeated(con, CUSTOMERS) is None
    assert repeated(con, COARSE) is None
    assert repeated(con, COARSE.assign(cell_id=COARSE.groupby(["z", "x", "y", "flag"]).ngroup())) is None
    assert repeated(con, stacked, cluster="id") is None
    assert repeated(con, stacked, cluster="email") is None
    assert repeated(con, stacked, by="wave") is None
    assert repeated(con, stacked.assign(y=stacked.y + stacked.wave)) is None
    assert repeated(con, CUSTOMERS.assign(z=CUSTOMERS.store_id % 2), covariates=[], outcome=None) is None
