"""Time this checkout against another, turn by turn in one run.

git worktree add ../before 07417ce && python benchmarks/releases.py ../before [CASE ...]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TERMS = [f"x{j}" for j in range(20)]
# name: rows, more arguments of the fit, the call (None times the fit itself), repeats
CASES = {
    "att-10k": (10_000, {}, "ipw_att('t')", 15),
    "att-1m": (1_000_000, {}, "ipw_att('t')", 7),
    "100-segments-1m": (1_000_000, {}, "ipw_att('t', segment := 'of_100')", 2),
    "fit-10k": (10_000, {}, None, 7),
    "job-10m": (10_000_000, {}, None, 1),
    "20-arms": (20_000, {"treatment": "of_20", "control": 0, "covariates": TERMS[:3]}, "ipw_att('t')", 1),
    "500-outcomes": (200_000, {}, f"ipw_att('t', outcome := {[f'y{k}' for k in range(500)]})", 1),
    "300-segments-test": (50_000, {}, "ipw_heterogeneity('t', segment := 'of_300')", 1),
    "10000-groups-bootstrap": (
        500_000,
        {"by": "of_10000", "covariates": TERMS[:2]},
        "ipw_att('t', se := 'bootstrap')",
        1,
    ),
}
ROUNDS = 2


def make_table(path: str, case: str) -> None:
    import duckdb

    columns = [f"{j} + random() + random() AS {name}" for j, name in enumerate(TERMS)]
    columns += [f"CAST(hash(i, {k}) % {k} AS INTEGER) AS of_{k}" for k in (20, 100, 300, 10_000)]
    outcomes = "".join(f", x0 + random() AS y{k}" for k in range(500 if case == "500-outcomes" else 0))
    with duckdb.connect(path) as con:
        con.execute(
            f"""CREATE TABLE t AS SELECT *, z::INTEGER + x0 + x1 + random() AS y{outcomes} FROM (
                SELECT *, random() < 1 / (1 + exp(1 - x0 + x1 - x2)) AS z
                FROM (SELECT {", ".join(columns)} FROM range({CASES[case][0]}) AS numbers (i)))"""
        )


def measure(case: str, path: str) -> float:
    """The best of the repeats. A fit is timed on a fresh copy of the file; the large one with its first two calls."""
    import shutil

    import duckdb

    import duckipw

    _, options, call, repeats = CASES[case]
    arguments = {"treatment": "z", "outcome": "y", "covariates": TERMS} | options
    times = []
    for repeat in range(1 if call else repeats):
        with duckdb.connect(shutil.copy(path, f"{path}.{repeat}.db")) as con:
            start = time.perf_counter()
            duckipw.fit(con, "t", **arguments)
            for macro in ("att", "balance") if case == "job-10m" else ():
                con.execute(f"FROM ipw_{macro}('t')").fetchall()
            times += [] if call else [time.perf_counter() - start]
            for _ in range(repeats if call else 0):
                start = time.perf_counter()
                con.execute(f"FROM {call}").fetchall()
                times.append(time.perf_counter() - start)
    return min(times)


def main(other: str, *cases: str) -> None:
    print("| Case | Other, s | This, s | Ratio | Other, MB | This, MB |\n|---|---|---|---|---|---|")
    for case in cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/table.duckdb"
            subprocess.run([sys.executable, __file__, "--make", path, case], check=True)
            runs: dict[str, list] = {other: [], str(Path(__file__).parents[1]): []}
            for checkout in list(runs) * ROUNDS:
                command, env = (
                    [sys.executable, __file__, "--measure", case, path],
                    os.environ | {"PYTHONPATH": checkout},
                )
                runs[checkout].append(json.loads(subprocess.check_output(command, env=env)))
        (before, held), (now, holds) = map(min, runs.values())
        print(f"| {case} | {before:.3f} | {now:.3f} | {before / now:.2f} | {held} | {holds} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--make":
        make_table(*sys.argv[2:])
    elif sys.argv[1] == "--measure":
        print([measure(*sys.argv[2:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024])
    else:
        main(*sys.argv[1:])
