"""Past each stated limit comes a refusal that names it. Within them, memory stays bounded."""

import duckdb
import pytest
from support import campaign, fit

import duckipw
from duckipw import limits


@pytest.fixture(scope="module")
def wide():
    with duckdb.connect() as con:
        con.execute("CREATE TABLE t AS SELECT range AS i, hash(i) % 2 AS z, sin(i) AS x, i % 3 AS y FROM range(50000)")
        yield con


@pytest.fixture(scope="module")
def fitted():
    with duckdb.connect() as con:
        yield fit(con, campaign(limits.MAX_SEGMENTS + 1))


@pytest.mark.parametrize(
    ("limit", "arguments"),
    [
        (limits.MAX_NUMERIC_TERMS, {"covariates": [f"x + {k}" for k in range(limits.MAX_NUMERIC_TERMS + 1)]}),
        (limits.MAX_LEVELS, {"covariates": [f"'a' || i % {limits.MAX_LEVELS + 1}"]}),
        (limits.MAX_LEVELS, {"covariates": [f"'{name}' || i % {limits.MAX_LEVELS // 2 + 1}" for name in "ab"]}),
        (limits.MAX_GROUPS, {"covariates": ["x"], "by": "i"}),
        (limits.MAX_STORED_CELLS, {"covariates": ["'a' || i % 4500"], "by": "y", "outcome": None}),
        (limits.MAX_ARMS, {"covariates": ["x"], "treatment": "i", "control": 0}),
    ],
    ids=["terms", "levels", "levels in all", "groups", "stored cells", "arms"],
)
def test_a_fit_past_a_limit_is_refused_before_solving(wide, limit, arguments):
    stages = []
    with pytest.raises(duckipw.InputError, match=f"limit of {limit:,}"):
        fit(wide, progress=lambda stage, *_: stages.append(stage), **arguments)
    assert stages == ["Reading the columns"]


@pytest.mark.parametrize(
    ("limit", "macro", "arguments"),
    [
        (f"{limits.MAX_REPLICATES:,}", "bootstrap", {"replicates": limits.MAX_REPLICATES + 1}),
        (f"{limits.MAX_BINS:,}", "overlap", {"bins": limits.MAX_BINS + 1}),
        (f"{limits.MAX_OUTCOMES}", "att", {"outcome": ["y"] * (limits.MAX_OUTCOMES + 1)}),
        (f"{limits.MAX_SEGMENTS}", "att", {"segment": "id"}),
    ],
    ids=["replicates", "bins", "outcomes", "segments"],
)
def test_a_call_past_a_limit_is_refused(fitted, limit, macro, arguments):
    with pytest.raises(duckipw.InputError, match=limit):
        fitted.rows(macro, **arguments)


def test_300_campaigns_in_a_table_several_times_the_memory_limit(tmp_path):
    with duckdb.connect(tmp_path / "big.duckdb", config={"threads": 1}) as con:
        con.execute(
            """CREATE TABLE t AS SELECT range % 300 AS wave, sin(range) AS x,
                hash(range) % 1000 < 400 + 200 * x AS z, z::INT + x + cos(3 * range) AS y,
                repeat(md5(range::VARCHAR), 32) AS notes
            FROM range(300000)"""
        )
        con.execute("CHECKPOINT; SET memory_limit = '100MB'")
        found = fit(con, covariates=["x"], by="wave").att(se="bootstrap", replicates=20).df()
    assert list(found.wave) == list(range(300))
    assert found.std_error.notna().all()
    assert found.estimate.mean() == pytest.approx(1, abs=0.02)
