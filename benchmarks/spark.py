"""duckipw on Spark beside Spark ML's LogisticRegression and the same analysis in Spark SQL.

    python benchmarks/spark.py --rows 10000000 [--floor]

Each side reads one Parquet table, writes it again with scores, and gives the ATT, ATE and ATU with standard errors
that allow for the fit, and the weighted means behind the balance table. Each first runs on 300,000 rows, untimed.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

import numpy as np
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import DataFrame, SparkSession

import duckipw

COVARIATES = [f"x{j}" for j in range(20)]
WARM_UP_ROWS = 300_000
SUMS_PER_SCAN = 48  # past this, Spark's generated code is too long for Java to compile
# Each arm's weight, and its derivative in the log odds.
WEIGHTS = {
    "ATT": {0: ("p / (1 - p)", "p / (1 - p)"), 1: ("1", "0")},
    "ATE": {0: ("1 / (1 - p)", "p / (1 - p)"), 1: ("1 / p", "-(1 - p) / p")},
    "ATU": {0: ("1", "0"), 1: ("(1 - p) / p", "-(1 - p) / p")},
}

Effects = dict[str, tuple[float, float]]
Lap = Callable[[str], None]


def make_table(spark: SparkSession, name: str, rows: int) -> None:
    """Half of the covariates are correlated normals, and half are flags."""
    draws = spark.range(0, rows, numPartitions=8).selectExpr("id", "randn(100) AS common")
    values = [f"randn({j}) + 0.7 * common" if j < 10 else f"int(rand({j}) < 0.3)" for j in range(len(COVARIATES))]
    table = draws.selectExpr("id", *(f"{value} AS {name}" for value, name in zip(values, COVARIATES, strict=True)))
    index = " + ".join(f"{0.2 * (-1) ** j + 0.03}D * {name}" for j, name in enumerate(COVARIATES))
    table = table.selectExpr("*", f"int(rand(101) < 1 / (1 + exp(1 - ({index})))) AS z")
    table.selectExpr("*", f"z + {index} + randn(102) AS y").write.saveAsTable(name)


def with_duckipw(spark: SparkSession, table: str, lap: Lap) -> Effects:
    stages = ["Starting"]

    def progress(stage: str, *_: int) -> None:
        if stage != stages[-1]:
            lap(stages[-1])
            stages.append(stage)

    into = f"{table}_duckipw"
    duckipw.fit(spark, table, into=into, treatment="z", covariates=COVARIATES, outcome="y", progress=progress)
    lap(stages[-1])
    rows = spark.sql(f"SELECT * FROM ipw_effects('{into}')").collect()
    lap("SELECT * FROM ipw_effects(...)")
    return {row.estimand: (row.estimate, row.std_error) for row in rows}


def with_spark_ml(spark: SparkSession, table: str, lap: Lap) -> Effects:
    def sums(values: Sequence[str], arm: int | None = None) -> np.ndarray:
        rows = spark.table(f"{table}_ml").where("true" if arm is None else f"z = {arm}")
        chunks = [values[start : start + SUMS_PER_SCAN] for start in range(0, len(values), SUMS_PER_SCAN)]
        return np.array([total for chunk in chunks for total in rows.selectExpr(*(f"sum({v})" for v in chunk)).head()])

    def combination(coefficients: Sequence[float]) -> str:
        return " + ".join(f"{float(value)!r}D * {term}" for value, term in zip(coefficients, terms, strict=True))

    terms = ["1", *COVARIATES]
    features = VectorAssembler(inputCols=COVARIATES, outputCol="features").transform(spark.table(table))
    model = LogisticRegression(labelCol="z", tol=1e-13, maxIter=200).fit(features)
    lap(f"LogisticRegression, {model.summary.totalIterations} iterations")
    score = f"1 / (1 + exp(-({combination([model.intercept, *model.coefficients])}))) AS p"
    spark.table(table).selectExpr("*", score).write.saveAsTable(f"{table}_ml")
    lap("Writing scores")

    means, masses = {}, {}
    for arm in (0, 1):
        found = sums([f"({weights[arm][0]}) * {value}" for weights in WEIGHTS.values() for value in ("1", "y")], arm)
        for estimand, (mass, total) in zip(WEIGHTS, found.reshape(-1, 2), strict=True):
            masses[estimand, arm], means[estimand, arm] = mass, total / mass
    lap("Point estimates")

    pairs = np.triu_indices(len(terms))
    hessian = np.zeros((len(terms), len(terms)))
    hessian[pairs] = hessian.T[pairs] = sums(
        [f"p * (1 - p) * {terms[j]} * {terms[k]}" for j, k in zip(*pairs, strict=True)]
    )
    gradients = {estimand: np.zeros(len(terms)) for estimand in WEIGHTS}
    shares = {
        key: f"(y - {float(mean)!r}D) / {float(masses[key] * (2 * key[1] - 1))!r}D" for key, mean in means.items()
    }
    for arm in (0, 1):
        moved = [estimand for estimand, weights in WEIGHTS.items() if weights[arm][1] != "0"]
        found = sums([f"({WEIGHTS[e][arm][1]}) * {shares[e, arm]} * {term}" for e in moved for term in terms], arm)
        for estimand, gradient in zip(moved, found.reshape(len(moved), -1), strict=True):
            gradients[estimand] += gradient
    influences = [
        f"IF(z = 1, ({weights[1][0]}) * {shares[e, 1]}, ({weights[0][0]}) * {shares[e, 0]}) "
        f"+ (z - p) * ({combination(np.linalg.solve(hessian, gradients[e]))})"
        for e, weights in WEIGHTS.items()
    ]
    errors = np.sqrt(sums([f"pow({influence}, 2)" for influence in influences]))
    lap("Standard errors")

    for arm, odds in enumerate(("p / (1 - p)", "(1 - p) / p")):
        sums([f"{weight} * {x}{power}" for weight in ("1", odds) for x in COVARIATES for power in ("", f" * {x}")], arm)
    lap("Balance")
    return {e: (means[e, 1] - means[e, 0], error) for e, error in zip(WEIGHTS, errors, strict=True)}


def as_bare_statements(spark: SparkSession, table: str, lap: Lap) -> Effects:
    """The scans that a fit cannot do without, with no checks, no diagnostics and no work in NumPy."""

    def scan(step: str, *values: str, rest: str = "", source: str = f"{table}_bare") -> None:
        spark.sql(f"SELECT {', '.join(values)} FROM {source} {rest}").collect()
        lap(step)

    def stream(step: str, rows: DataFrame) -> None:
        packed = rows.selectExpr(f"array({', '.join(COVARIATES)})", "z")
        packed.mapInArrow(lambda batches: (batch.select([1])[:0] for batch in batches), "z int").collect()
        lap(step)

    index = " + ".join(f"0.1D * {name}" for name in COVARIATES)
    score, odds = f"1 / (1 + exp({index}))", "p / (1 - p)"
    stream("A sample to Python", spark.table(table).sample(0.03, seed=0))
    scan("One gradient", *(f"sum((z - {score}) * {x})" for x in COVARIATES), source=table)
    stream("All rows to Python", spark.table(table))
    spark.table(table).selectExpr("*", f"{score} AS p").write.saveAsTable(f"{table}_bare")
    lap("Writing scores")
    powers = [*COVARIATES, *(f"{x} * {x}" for x in COVARIATES[:10])]
    scan("Balance", *(f"sum({weight} * {x})" for weight in ("1", odds) for x in powers), rest="GROUP BY z")
    scan("Means", f"sum({odds})", f"sum({odds} * y)", "sum(y)", rest="GROUP BY z")
    scan("Gradients", *(f"sum({weight} * y * {x})" for weight in ("p", odds) for x in COVARIATES), rest="GROUP BY z")
    scan("Influence", *(f"sum(pow(y + {k} * p + (z - p) * ({index}), 2))" for k in range(len(WEIGHTS))))
    for step in ("The fit's fingerprint", "The call's fingerprint"):
        scan(step, f"sum(xxhash64({', '.join(COVARIATES)}, z, y, p) & 65535)")
    return {}


def timed(
    name: str, analysis: Callable[[SparkSession, str, Lap], Effects], spark: SparkSession
) -> tuple[float, Effects]:
    analysis(spark, "warm_up", lambda _: None)
    times = [time.perf_counter()]

    def lap(stage: str) -> None:
        times.append(time.perf_counter())
        print(f"  {stage:40}{times[-1] - times[-2]:7.1f} s", flush=True)

    print(name)
    effects = analysis(spark, "events", lap)
    print(f"  {'In all':40}{times[-1] - times[0]:7.1f} s    load average {os.getloadavg()[0]:.1f}")
    return times[-1] - times[0], effects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--master", default="local[2]")
    parser.add_argument("--floor", action="store_true", help="also time duckipw's scans as bare statements")
    arguments = parser.parse_args()
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.driver.memory": "6g",  # Spark ML caches the rows
            "spark.sql.shuffle.partitions": "8",
            "spark.sql.warehouse.dir": folder,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        spark = SparkSession.builder.master(arguments.master).config(map=settings).getOrCreate()
        spark.sparkContext.setLogLevel("ERROR")
        make_table(spark, "warm_up", WARM_UP_ROWS)
        make_table(spark, "events", arguments.rows)
        ours, found = timed("duckipw", with_duckipw, spark)
        theirs, expected = timed("Spark ML and Spark SQL", with_spark_ml, spark)
        if arguments.floor:
            timed("The floor", as_bare_statements, spark)
        spark.stop()
    gaps = np.abs(np.array([found[e] for e in WEIGHTS]) / [expected[e] for e in WEIGHTS] - 1).max(axis=0)
    print(f"Estimates differ by {gaps[0]:.0e} and standard errors by {gaps[1]:.0e}, relatively.")
    print(f"duckipw is {theirs / ours:.2f} times as fast.")


if __name__ == "__main__":
    main()
