"""Time a roll-out from a Parquet file to its event study, here and in diff-diff. Each runs in a process of its own.

Usage: python benchmarks/rollout.py [UNITS] [PYTHON_WITH_DIFF_DIFF]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def generate(path: Path, units: int) -> None:
    """Ten periods and two covariates. Cohorts start in 4, 6 and 8, and about 40% of the units never do."""
    import duckdb

    def uniform(*keys: object) -> str:
        return f"((hash(hash({', '.join(map(str, keys))})) >> 11) / 2e0 ^ 53)"

    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute(
        f"""COPY (
            SELECT unit, t, a, b, start, CAST(start > 0 AND t >= start AS INTEGER) AS z,
                a * t / 2 + b + z + 3 * {uniform("unit", "t", 0)} AS y
            FROM (
                SELECT range AS unit, 2 * {uniform("unit", 1)} - 1 AS a, 2 * {uniform("unit", 2)} - 1 AS b,
                    CASE WHEN {uniform("unit", 3)} < 1 / (1 + exp(-0.4 - a / 2)) THEN 4 + 2 * (unit % 3) ELSE 0 END
                        AS start
                FROM range({units})
            ), range(1, 11) AS periods (t) ORDER BY unit, t
        ) TO '{path}'"""
    )


def ours(path: str) -> list[float]:
    import duckdb

    import duckipw

    fit = duckipw.fit(
        duckdb.connect(),
        path,
        treatment="z",
        covariates=["a", "b"],
        outcome="y",
        design="rollout",
        unit="unit",
        time="t",
    )
    (row,) = [row for row in fit.rows("event_study") if row["event_time"] == 0]
    return [row["estimate"], row["std_error"]]


def theirs(path: str) -> list[float]:
    import pandas as pd
    from diff_diff import CallawaySantAnna

    model = CallawaySantAnna(control_group="not_yet_treated", estimation_method="ipw", base_period="universal")
    found = model.fit(pd.read_parquet(path), "y", "unit", "t", "start", covariates=["a", "b"])
    rows = found.aggregate("event_study").to_dataframe()
    return rows.loc[rows.event_time == 0, ["att", "se"]].to_numpy()[0].tolist()


def main(first: str = "1000000", second: str = sys.executable) -> None:
    if first in ("ours", "theirs"):
        start = time.perf_counter()
        answer = globals()[first](second)
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"seconds": seconds, "cpu": time.process_time(), "MB": peak, "answer": answer}))
        return
    with tempfile.TemporaryDirectory() as folder:
        generate(path := Path(folder) / "panel.parquet", int(first))
        own, peer = (
            json.loads(subprocess.check_output([python, __file__, who, str(path)], text=True).splitlines()[-1])
            for python, who in ((sys.executable, "ours"), (second, "theirs"))
        )
    for name in ("seconds", "cpu", "MB"):
        print(f"{name:<8} duckipw {own[name]:8.1f}   diff-diff {peer[name]:8.1f}   ratio {peer[name] / own[name]:.2f}")
    print("The first period's estimate and standard error:", own["answer"], peer["answer"])


if __name__ == "__main__":
    main(*sys.argv[1:])
