"""What the whole job's steps cost as bare statements, with no checks, templates or planning to speak of.

    python benchmarks/floors.py --rows 10000000
    python benchmarks/floors.py --rows 2000000 --groups 1000

Their sum is a floor for any design that makes these steps in DuckDB and NumPy.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
from threadpoolctl import threadpool_limits
from timing.data import generate
from timing.task import TABLE, Data

BATCH_ROWS = 16_384
GROUP_STEPS = 4  # the fewest in which Newton's method solves a small group


def measure(path: Path, data: Data) -> dict[str, float]:
    seconds: dict[str, float] = {}
    grouped = data.groups > 1

    def timed(step: str, work: Callable[[], object], share: float = 1) -> None:
        started = time.perf_counter()
        work()
        seconds[step] = (time.perf_counter() - started) * share

    def query(step: str, *values: str, where: str = "true", by: str = "()") -> None:
        rest = f"WHERE {where} GROUP BY {by}" + ", wave" * grouped
        timed(step, lambda: con.execute(f"SELECT {', '.join(values)} FROM {TABLE} {rest}").fetchall())

    def gram() -> None:
        rows, weights = np.ones((1 + data.width, BATCH_ROWS)), np.ones(BATCH_ROWS)
        for _ in range(data.rows // BATCH_ROWS):
            scaled = rows * weights
            np.dot(scaled, scaled.T)

    terms = [f"{name}::DOUBLE" for name in data.numeric]
    squares = [f"({x} * {x})" for x in terms if not x.startswith("flag")]
    predictor, odds = " + ".join(f"1e-3 * {x}" for x in terms), "(ipw_score / (1 - ipw_score))"
    fingerprint = f"sum(hash(hash(arm, ipw_score, {', '.join(data.numeric)})))"
    con = duckdb.connect(path)
    residual = f"(arm - 1 / (1 + exp({predictor})))"
    if not grouped:
        query("Read the file, and sum one gradient", *(f"sum({residual} * {x})" for x in terms))
    stored = ", ".join(f"{name}::TINYINT" if name.startswith("flag") else name for name in data.numeric)
    streamed = con.sql(f"SELECT arm, {stored} FROM {TABLE}")
    timed("Stream the rows to Python once", lambda: sum(map(len, streamed.to_arrow_reader(BATCH_ROWS // 2))))
    with threadpool_limits(1):
        steps = GROUP_STEPS if grouped else 1
        timed(f"Hessians ({steps}), shared perfectly among the cores", gram, steps / (os.cpu_count() or 1))
    write = f"ALTER TABLE {TABLE} ADD ipw_score DOUBLE DEFAULT 0; "
    write += f"UPDATE {TABLE} SET ipw_score = 1 / (1 + exp({predictor}))"
    timed("Write and commit the scores", lambda: con.execute(f"BEGIN; {write}; COMMIT; CHECKPOINT"))
    moments = [f"sum({weight}{x})" for weight in ("", f"{odds} * ") for x in terms + squares]
    query("Means and variances by arm, and the fingerprint", fingerprint, *moments, by="arm")
    query("`ipw_att`: the means", f"sum({odds})", f"sum({odds} * revenue)", "sum(revenue)", by="arm")
    query("`ipw_att`: the gradient", *(f"sum({odds} * revenue * {x})" for x in terms), where="arm = 0")
    influence = f"({odds} * revenue + (arm - ipw_score) * ({predictor}))"
    query("`ipw_att`: the influence, and the fingerprint", fingerprint, f"sum({influence} * {influence})")
    if not grouped:
        query("`ipw_balance`: the fingerprint", fingerprint)
    con.close()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--groups", type=int, default=1, help="with more than 1, the job is a fit with by, and the ATT")
    data = Data(**vars(parser.parse_args()))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.duckdb"
        generate(data, path)
        os.sync()
        seconds = measure(path, data)
    for step, spent in (seconds | {"In all": sum(seconds.values())}).items():
        print(f"| {step} | {spent:.2f} |")


if __name__ == "__main__":
    main()
