"""Fits on a real Spark cluster of two executor processes give DuckDB's answers."""

import os
import re
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import oracle
import pandas as pd
import pytest
import support
from pytest import approx
from support import COVARIATES, REFERENCE, needs_reference, reference

import duckipw
from duckipw import InputError, StaleError, jobs
from duckipw.compile.templates import Step

pytestmark = [pytest.mark.spark, pytest.mark.filterwarnings("ignore:::pyspark.*")]
ODD = 'it\'s "odd" `x` \\'
CAMPAIGN = {
    "treatment": "z",
    "covariates": [*COVARIATES, ODD, "day", "ln(1 + spend / 2)"],
    "outcome": ["y", "bought"],
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="the Spark tests need pyspark: pip install 'duckipw[spark]'")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("the Spark tests need Java")
    folder = tmp_path_factory.mktemp("spark")
    # These tasks are too short for Java's optimising compiler to pay.
    java = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": java,
        "spark.executor.extraJavaOptions": java,
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.locality.wait": "0",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = sql.SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("OFF")
        yield session
        session.stop()


@pytest.fixture(autouse=True)
def as_on_a_large_table(spark, monkeypatch):
    """Saves four calls in each fit but the one that the tests share, which is made before this."""
    monkeypatch.setattr("duckipw.engines.spark.answers.QUICK_ROWS", 0)


def both(spark, frame, into, partitions=2, **arguments):
    """The same fit on Spark and in DuckDB."""
    con = duckdb.connect()
    support.load(con, frame)
    rows = spark.createDataFrame(con.sql("FROM t").to_arrow_table())
    rows.repartition(partitions).write.saveAsTable(f"{into}_events")
    return duckipw.fit(spark, f"{into}_events", into=into, **arguments), duckipw.fit(con, "t", **arguments)


def agree(found, expected, without=()):
    assert len(found) == len(expected) > 0
    for row, wanted in zip(map(support.without_remedy, found), map(support.without_remedy, expected), strict=True):
        for name in wanted.keys() - set(without):
            is_number = isinstance(wanted[name], float)
            assert row[name] == (approx(wanted[name], rel=1e-8, abs=1e-10) if is_number else wanted[name]), name


def agree_on(fits, macro, **arguments):
    found, expected = (fit.rows(macro, **arguments) for fit in fits)
    assert list(found[0]) == list(expected[0])
    agree(found, expected)


def in_sql(spark, query):
    return [row.asDict() for row in spark.sql(query).collect()]


def agree_in_sql(fits, macro, **arguments):
    on_spark, in_duckdb = fits
    agree(in_sql(on_spark.spark, on_spark.call(macro, **arguments)), in_duckdb.rows(macro, **arguments))


def campaign(rows=1500):
    frame, rng = support.campaign(rows), np.random.default_rng(1)
    frame["x"] = frame.x.mask(frame.id % 50 == 0)
    frame["region"] = frame.region.replace("west", ODD + "${x}").mask(frame.id % 31 == 0)
    return frame.assign(
        **{ODD: rng.random(rows) < 0.3},
        day=(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, rows), "D")).date,
        spend=rng.integers(0, 90, rows),
        bought=frame.y > 6,
        late=frame.y.mask(frame.id % 7 == 0),
        store=frame.id % 3,
    )


@pytest.fixture(scope="module")
def fits(spark):
    stages = []
    handle = open(os.devnull)  # noqa: SIM115 - a callback that holds it cannot be pickled
    found = both(spark, campaign(), "campaign", 3, **CAMPAIGN, progress=lambda *step: stages.append(handle))
    handle.close()
    assert stages
    return found


@pytest.mark.parametrize("macro", ["att", "atu", "ato", "effects", "means", "balance", "diagnostics", "model"])
def test_spark_sql_needs_only_the_fit(fits, macro):
    agree_in_sql(fits, macro)


def test_spark_sql_serves_the_usual_arguments(spark, fits):
    agree_in_sql(fits, "balance", estimand="ATU")
    agree_in_sql(fits, "ate", se="fixed")
    (found,) = in_sql(spark, "SELECT * FROM ipw_att('campaign', outcome => 'y', se => 'bootstrap')")
    exact = support.one(fits[1], outcome="y")
    assert (found["se_method"], found["estimate"]) == ("bootstrap", approx(exact["estimate"], rel=1e-8))
    assert found["std_error"] == approx(exact["std_error"], rel=0.07)  # three times the Monte Carlo error


@pytest.mark.parametrize(
    "macro, arguments",
    [
        ("ato", {"outcome": "bought", "scale": "odds_ratio", "level": 0.9}),
        ("atm", {"outcome": "late", "missing_outcome": "drop", "per": "spend", "se": "fixed"}),
        ("calibration", {"bins": 5}),
        ("balance", {"ks": True}),
    ],
)
def test_python_calls_are_live(fits, macro, arguments):
    agree_on(fits, macro, **arguments)


def test_weights_stay_a_data_frame(fits):
    on_spark, in_duckdb = fits
    found = dict(on_spark.weights(estimand="ate").select("id", "ipw_weight").collect())
    assert found == approx({row["id"]: row["ipw_weight"] for row in in_duckdb.rows("weights", estimand="ate")})


def test_registered_segments_are_text_in_sql(spark, fits):
    on_spark, in_duckdb = fits
    query = "SELECT * FROM ipw_att('campaign', segment => 'store', outcome => 'y', level => 0.95)"
    with pytest.raises(Exception, match="not registered"):
        in_sql(spark, query)
    on_spark.register("att", outcome="y", segment="store")
    found, expected = in_sql(spark, query), in_duckdb.rows("att", outcome="y", segment="store")
    assert [row["segment"] for row in found] == ["0", "1", "2"]
    agree(found, expected, without=["store"])


def test_bootstrap_agrees_with_the_sandwich(spark, fits):
    loaded = duckipw.load(spark, "default.CAMPAIGN")
    (found,) = loaded.att("y", se="bootstrap", replicates=1000).collect()
    exact = support.one(fits[1], outcome="y")
    assert found.estimate == approx(exact["estimate"], rel=1e-8)
    assert found.std_error == approx(exact["std_error"], rel=0.07)  # three times the Monte Carlo error


def test_the_whole_query_runs_as_one_statement(spark, fits):
    on_spark, in_duckdb = fits
    agree(in_sql(spark, on_spark.sql("att", outcome="y", se="fixed")), in_duckdb.rows("att", outcome="y", se="fixed"))


def test_bad_calls(spark, fits):
    for macro, arguments, message in [
        ("att", {"outcome": "late"}, "NULL in 215 rows"),
        ("att", {"outcome": "nope"}, "nope"),
        ("influence", {}, "not available on Spark"),
        ("roi", {"cost": 1}, "ipw_roi is not available on Spark"),
        ("att", {"baseline": "spend"}, "baseline is not available on Spark"),
        ("att", {"outcome_sql": "y > 6"}, "outcome_sql is not available on Spark"),
        ("balance", {"covariates": "store"}, "not available on Spark"),
    ]:
        with pytest.raises(InputError, match=message):
            fits[0].rows(macro, **arguments)
    with pytest.raises(Exception, match="There is no fit on nope"):
        in_sql(spark, "SELECT count(*) FROM ipw_att('nope') WHERE estimate > 0")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"method": "probit"}, "'probit' is not available on Spark"),
        ({"trim": (0.1, 0.9)}, "trim is not available on Spark"),
        ({"outcome_model": "linear"}, "outcome_model is not available on Spark"),
        ({"missing_outcome": "weight"}, "'weight' is not available on Spark"),
        ({"method": "auto"}, "'auto' is not available on Spark"),
        ({"frequency": "spend"}, "frequency is not available on Spark"),
        ({"baseline": ["spend", "store"]}, "baseline is not available on Spark"),
        ({"design": "rollout", "unit": "store", "time": "spend"}, "design='rollout' is not available on Spark"),
        ({"outcome": "y > 6"}, "only a covariate can be an expression"),
        ({"name": "second"}, "name is not available on Spark"),
        ({"into": None}, "Pass into"),
        ({"into": "campaign_events"}, "did not create"),
        ({"covariates": ["regoin"]}, "Did you mean 'region'"),
        ({"covariates": ["1 / spend"]}, "infinite"),
        ({"covariates": ["ln(spend)"]}, "infinite"),
        ({"covariates": ["sqrt(x)"]}, "infinite"),
    ],
)
def test_refusals(spark, fits, arguments, message):
    with pytest.raises(InputError, match=message):
        duckipw.fit(spark, "campaign_events", **CAMPAIGN | {"into": "campaign"} | arguments)


def operands(number):
    """Rows of awkward values for the names in COMPARED."""
    from duckipw.engines.spark.expressions import OPERANDS

    numbers = [0, 1, -1, 2.5, -2.5, 3.5, 0.5, 2.675, 0.25, 1.45, 7, -13, 100, None]
    times = ["2024-02-29 23:59:59.5", "2023-12-31 00:00:00", "2024-01-01 12:30:00", "2024-03-10 02:30:00", "1969-07-20"]
    values = {
        "DOUBLE": numbers + ["nan", "inf"] * (number == "DOUBLE"),
        "BIGINT": [0, 1, -1, 2, -7, 12, None],
        "BOOLEAN": [True, False, None],
        "VARCHAR": ["", "a", "A", " ab ", "\ta", "a_%", "a\\b", "\u00c9t\u00e9", "\U0001f600z", None],
    }
    rng, con = np.random.default_rng(0), duckdb.connect()
    drawn = {
        name: [None if v is None else str(v) for v in rng.choice(np.array(values.get(kind, [*times, None])), 400)]
        for name, kind in OPERANDS.items()
    }
    support.load(con, pd.DataFrame(drawn, dtype=object).assign(id=range(400)), "texts")
    kinds = OPERANDS | dict.fromkeys("xy", number)
    listed = ", ".join(f"{name}::{kind} AS {name}" for name, kind in kinds.items())
    con.execute(f"CREATE TABLE _ipw_table AS SELECT id, {listed} FROM texts")
    return con


@pytest.mark.parametrize("number", ["DOUBLE", "INTEGER", "DECIMAL(9, 3)"])
def test_each_allowed_operation_means_what_it_does_in_duckdb(spark, number):
    """The guards leave out the rows for which Spark refuses a fit."""
    from duckipw.engines.spark.expressions import COMPARED
    from duckipw.engines.spark.steps import Steps

    con = operands(number)
    chosen = [each for each in COMPARED if number == "DOUBLE" or re.search(r"\b[xy]\b", each)]
    guards = {"i // j": "j <> 0", "i % j": "j <> 0"}
    guards |= {f"{name}(x)": "x >= 0" for name in ("sqrt", "ln", "log", "log2", "log10")}
    values = []
    for each in chosen:
        guard = "abs(x) < 1e9" if re.match("x::(INT|BIG)", each) else guards.get(each, "true")
        values.append(f"CASE WHEN {guard} THEN {each} END")
    rows = spark.createDataFrame(con.sql("FROM _ipw_table").to_arrow_table(), timestamps(con))
    listed = ", ".join(f"{value} AS v{k}" for k, value in enumerate(values))
    found = Steps(spark, con, rows).table([Step("", f"SELECT {listed} FROM _ipw_table ORDER BY id")])
    differing = {}
    for each, value, column in zip(chosen, values, found.columns, strict=True):
        expected = con.sql(f"SELECT TRY({value}), TRY(({value}) IS NULL) FROM _ipw_table ORDER BY id").fetchall()
        for got, (wanted, is_null) in zip(column.to_pylist(), expected, strict=True):
            if isinstance(wanted, float | Decimal):
                got, wanted = got and float(got), approx(float(wanted), rel=1e-12, nan_ok=True)
            if is_null is not None and got != wanted:
                differing[each] = (got, wanted)
    assert differing == {}


def timestamps(con):
    """The schema, in which a TIMESTAMP has no zone."""
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(con.sql("FROM _ipw_table").to_arrow_table().schema, prefer_timestamp_ntz=True)


@pytest.mark.parametrize(
    "covariate, named",
    [
        ("ln(1 + date_part('dow', day))", "dow"),
        ("spline(day - DATE '2024-01-01')", "Write date_diff"),
        ("interact(x, dayname(day))", "dayname"),
        ("regexp_replace(region, 'e', '')", "regexp_replace"),
        ("date_diff('week', day, day)", "week"),
        ("x // 2", "x // 2"),
        ("x::VARCHAR", "CAST"),
    ],
)
def test_any_other_operation_is_refused_by_name(spark, fits, covariate, named):
    with pytest.raises(InputError, match=f"(?i){named}.*not available on Spark|not available on Spark.*{named}"):
        duckipw.fit(spark, "campaign_events", into="other", treatment="z", covariates=covariate)


def test_a_copy_is_replaced_or_deleted_only_if_nothing_is_lost(spark, monkeypatch):
    monkeypatch.setattr("duckipw.engines.spark.answers.usual_calls", lambda model: [("diagnostics", {})])
    spark.sql("CREATE SCHEMA copied")
    arguments = {"treatment": "z", "covariates": "x", "outcome": "y"}
    both(spark, support.campaign(400), "copied.t", **arguments)
    spark.sql("INSERT INTO copied.t_events SELECT * FROM copied.t_events WHERE id < 10")
    assert [finding.status for finding in jobs.check(spark, "copied.t")] == ["stale"]
    duckipw.refit(spark, "copied.t")
    assert spark.table("copied.t").count() == 410

    spark.sql("INSERT INTO copied.t SELECT * FROM copied.t WHERE id = 399")
    with pytest.raises(InputError, match="was not copied again"):
        duckipw.fit(spark, "copied.t_events", into="copied.t", **arguments)
    with pytest.warns(UserWarning, match="as it stands"):
        duckipw.refit(spark, "copied.t")
    with pytest.warns(UserWarning, match="was kept"):
        duckipw.drop(spark, "copied.t")
    assert spark.table("copied.t").count() == 411
    with pytest.raises(InputError, match="did not create"):
        duckipw.fit(spark, "copied.t_events", into="copied.t", **arguments)


def test_bias_large_categories_and_the_bootstrap(spark, monkeypatch):
    """The treatment and the outcome follow a curve that the model lacks."""
    monkeypatch.setattr("duckipw.engines.spark.answers.usual_calls", lambda model: [("att", {})])
    frame, rng = support.campaign(2000), np.random.default_rng(2)
    frame["z"] = (rng.random(2000) < 1 / (1 + np.exp(1 - 0.8 * frame.x**2))).astype(int)
    frame = frame.assign(y=frame.y + 3 * frame.x**2, town="t" + (frame.id % 9).astype(str))
    fits = both(spark, frame, "curved", treatment="z", covariates=["x", "town"], outcome="y")
    expected = fits[1].rows("att")
    assert "biased" in expected[0]["reasons"]
    agree(in_sql(spark, fits[0].call("att")), expected, without=["message"])
    agree(in_sql(spark, fits[0].sql("att")), expected, without=["message"])
    assert spark.sql(fits[0].sql("att", segment="flag")).columns == list(fits[1].rows("att", segment="flag")[0])
    (found,) = in_sql(spark, fits[0].sql("att", se="bootstrap"))
    assert found["std_error"] == approx(expected[0]["std_error"], rel=0.07)  # three times the Monte Carlo error


def test_report_and_publish(spark, tmp_path):
    spark.sql("CREATE SCHEMA shop")
    on_spark, in_duckdb = both(spark, support.campaign(500), "shop.mail", treatment="z", covariates="x", outcome="y")
    expected = support.one(in_duckdb)
    on_spark.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"{expected['estimate']:.2f}" in page and "Not available" not in page
    duckipw.publish(spark, tmp_path / "out.duckdb", "shop.mail", estimand="ATT")
    with duckdb.connect(tmp_path / "out.duckdb") as con:
        assert con.sql("SELECT estimate FROM effects").fetchall() == [(approx(expected["estimate"], rel=1e-8),)]


def test_newton_passes_over_partitions(spark, monkeypatch):
    """Two large groups in streamed passes, beside one that is solved whole and one that cannot be."""
    monkeypatch.setattr("duckipw.fitting.stream.SAMPLE_ROWS", 400)
    # Standard errors use the Hessian from before the last step, and the two engines start from other samples.
    monkeypatch.setattr("duckipw.fitting.passes.LAST_STEP_STREAMED", 1e-9)
    # The bias check would take a sample too, and each engine draws its own.
    monkeypatch.setattr("duckipw.fitting.studies.keep_rates", lambda stream, counts: 1.0 + 0 * counts)
    frame = support.campaign(3000)
    frame["shop"] = pd.cut(frame.id, [-1, 1400, 2700, 2996, 3000], labels=["a", "b", "c", "d"]).astype(object)
    frame["shop"] = frame.shop.mask(frame.shop == "b")
    fits = both(spark, frame, "shops", 5, treatment="z", covariates=COVARIATES, outcome="y", by="shop", key="id")
    found, expected = in_sql(spark, "SELECT * FROM ipw_att('shops')"), fits[1].rows("att")
    assert [(row["by_group"], row["status"] == "too_few_rows") for row in found] == [
        ("a", False), ("c", False), ("d", True), ("NULL", False),
    ]  # fmt: skip
    agree(found, expected, without=["shop"])
    agree_on(fits, "ate", across_groups=True)


def test_a_large_fit_is_nudged_and_streamed(spark, monkeypatch):
    monkeypatch.setattr("duckipw.fitting.stream.SAMPLE_ROWS", 3000)
    frame = support.campaign(9000)
    on_spark, _ = both(spark, frame, "large", 3, treatment="z", covariates=COVARIATES, outcome="y")
    assert in_sql(spark, on_spark.call("att"))[0]["estimate"] == approx(oracle.att(frame), rel=1e-7)


@pytest.mark.parametrize(
    "kept", sorted((Path(__file__).parents[1] / "data").glob("spark_format_*")), ids=lambda p: p.name
)
def test_a_fit_of_each_stored_format_answers(spark, kept):
    spark.sql(f"CREATE SCHEMA {kept.name}")
    token = next(kept.glob("ipw_model_*")).stem.removeprefix("ipw_model_")
    for path in kept.iterdir():
        rows = spark.read.parquet(str(path)).writeTo(f"{kept.name}.{path.stem}").using("parquet")
        rows.tableProperty("duckipw.model", token).create()
    fit, expected = duckipw.load(spark, f"{kept.name}.kept"), approx(oracle.att(support.campaign(400)), rel=1e-7)
    assert in_sql(spark, fit.call("att"))[0]["estimate"] == expected
    if fit.stored.is_outdated:
        with pytest.raises(StaleError, match="refit"):
            fit.rows("att")
        (fit,) = duckipw.refit(spark, f"{kept.name}.kept")
        assert in_sql(spark, fit.call("att"))[0]["reasons"] == []
    assert fit.rows("att")[0]["estimate"] == expected
    assert len(fit.rows("balance")) == 5


def test_a_fit_from_start_to_end(spark, monkeypatch):
    spark.sql("CREATE SCHEMA life")
    frame, arguments = support.campaign(400), {"treatment": "z", "covariates": "x", "outcome": "y"}
    fit, in_duckdb = both(spark, frame, "life.t", **arguments)
    query, before = "SELECT estimate FROM life.ipw_att('t')", support.one(in_duckdb)["estimate"]

    def tables():
        return {row.tableName for row in spark.sql("SHOW TABLES IN life").collect() if not row.isTemporary}

    def overwrite(**columns):
        rows = spark.table("life.t").toPandas().assign(**columns)
        spark.createDataFrame(rows).repartition(3).write.insertInto("life.t", overwrite=True)

    # A refit that fails at its very last step.
    present = tables()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("duckipw.engines.spark.functions.install", lambda *_: 1 / 0)
        duckipw.fit(spark, "life.t", **arguments | {"covariates": "flag", "outcome": None})
    assert tables() == present
    assert in_sql(spark, query) == [{"estimate": approx(before)}]

    overwrite(y=lambda rows: 2 * rows.y)
    with pytest.raises(Exception, match="is stale"):
        in_sql(spark, "SELECT count(*) FROM life.ipw_att('t')")
    fit.register()
    assert in_sql(spark, query) == [{"estimate": approx(2 * before)}]

    overwrite(z=lambda rows: rows.z.to_numpy()[::-1])
    with pytest.raises(Exception, match="is stale"):
        in_sql(spark, query)
    for use in (fit.register, fit.att, fit.weights):
        with pytest.raises(StaleError, match="refit"):
            use()

    duckipw.fit(spark, "life.t", **arguments)
    expected = support.one(support.fit(duckdb.connect(), spark.table("life.t").toPandas()[list(frame)], **arguments))
    assert in_sql(spark, query) == [{"estimate": approx(expected["estimate"])}]
    assert support.one(fit, se="fixed")["estimate"] == approx(expected["estimate"])  # the old object follows
    assert len(tables()) == len(present)

    with pytest.warns(UserWarning, match="its rows differ"):
        duckipw.drop(spark, "life.t")
    spark.sql("DROP TABLE life.t")
    assert tables() == {"t_events"}
    assert not spark.sql("SHOW USER FUNCTIONS IN life").collect()
    with pytest.raises(InputError, match="no fit"):
        duckipw.load(spark, "life.t")


CASES = [
    ("iwanami_cm", "glm", None, {}, 1),
    ("lalonde", "glm", None, {"sampling_weights": "sw", "cluster": "cluster"}, 7),
    ("nhefs", "ebal", "ATT", {}, 2),
    ("lalonde", "cbps", "ATE", {}, 3),
    ("lalonde", "ipt", "ATU", {}, 4),
]


def reference_fits():
    """With DUCKIPW_SPARK_ALL set, every fit behind a reference case that Spark covers."""
    if not (os.environ.get("DUCKIPW_SPARK_ALL") and REFERENCE.is_dir()):
        return CASES
    found = {
        str((name, case["method"], case["options"], case["method"] == "glm" or case["estimand"])): (name, case)
        for name in ("iwanami_cm", "lalonde", "nhefs")
        for case in reference(name)["cases"]
        if case["kind"] == "effect" and case["status"] == "ok" and case["method"] in ("glm", "ebal", "cbps", "ipt")
        if case["options"].keys() <= {"sampling_weights", "cluster"}
    }
    return [
        (name, case["method"], None if case["method"] == "glm" else case["estimand"], case["options"], k % 7 + 1)
        for k, (name, case) in enumerate(found.values())
    ]


@needs_reference
@pytest.mark.parametrize("name, method, estimand, options, partitions", reference_fits())
def test_reference_cases(spark, name, method, estimand, options, partitions):
    spec, table = reference(name)["spec"], "_".join([name, method, str(estimand), *options])
    fits = both(
        spark,
        pd.read_csv(REFERENCE / f"{name}.csv"),
        table,
        partitions,
        treatment=spec["treatment"],
        covariates=spec["covariates"],
        outcome=spec["outcomes"],
        method={"glm": "logit", "ebal": "entropy"}.get(method, method),
        estimand=estimand,
        sample_weight=options.get("sampling_weights"),
        cluster=options.get("cluster"),
    )
    found = in_sql(spark, f"SELECT * FROM ipw_effects('{table}')")
    agree(found, fits[1].rows("effects"))
    agree_in_sql(fits, "balance")
    from_r = {
        (case["estimand"], case["outcome"]): case["results"]
        for case in reference(name)["cases"]
        if (case["kind"], case["method"], case["options"]) == ("effect", method, options)
    }
    for row in found:
        assert row["estimate"] == approx(from_r[row["estimand"], row["outcome"]]["estimate"], rel=1e-8)
    if "cluster" in options:
        resampled, expected = (support.one(fit, se="bootstrap", replicates=2000)["std_error"] for fit in fits)
        assert resampled == approx(expected, rel=0.07)  # three times the Monte Carlo error of their ratio
    duckipw.drop(spark, table)
    assert not spark.catalog.tableExists(table)


@pytest.mark.slow
def test_flaws_in_the_table_are_named(spark):
    frame = support.campaign(600).assign(x=lambda f: f.x.mask(f.id % 20 == 0, -999), zip=lambda f: f.id % 4)
    frame = frame.assign(clicks=frame.id % 3, wave=frame.id % 2, z=frame.z * (1 + (frame.id % 8 < 4)))
    arguments = {"treatment": "z", "control": 0, "outcome": "y", "covariates": ["x", "zip", "clicks"], "by": "wave"}
    fitted, _ = both(spark, pd.concat([frame] * 2), "flawed", **arguments)
    message = fitted.rows("ate")[0]["message"]
    assert all(words in message for words in ("x is -999 in 60 rows", "one row for each id", "zip is fitted as"))
