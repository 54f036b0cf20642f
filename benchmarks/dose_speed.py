"""A dose's curve with its errors, from a Parquet file: duckipw, NumPy written for the job, and causal-curve.

python benchmarks/dose_speed.py [--rows 1000000] [--covariates 10] [--peer-python PATH] [--jobs NAME ...]

Each job runs in a process of its own. NumPy solves the same problem as the duckipw job before it, and checks nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

DOSES = np.linspace(-1.5, 1.5, 7)
JOBS = ("duckipw", "numpy", "causal_curve", "duckipw_moments_2", "numpy_moments_2")


def write(path: str, rows: int, covariates: int) -> None:
    import duckdb

    normal = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"
    names = [f"x{j}" for j in range(covariates)]
    con = duckdb.connect()
    con.execute(
        f"""SELECT setseed(0.5); COPY (
            SELECT *, 1 + dose - 0.1 * dose * dose + signal + {normal} AS y FROM (
                SELECT *, ({" + ".join(names)}) / sqrt({covariates}) AS signal, 0.3 * signal + {normal} AS dose
                FROM (SELECT {", ".join(f"{normal} + 0 * range * {j} AS {name}" for j, name in enumerate(names))}
                      FROM range({rows})))
        ) TO '{path}'"""
    )


def ours(path: str, names: list[str], moments: int | None) -> tuple[float, float]:
    import duckdb

    import duckipw

    con = duckdb.connect(path + f".{moments}.duckdb", config={"memory_limit": "1GB"})
    request = {"treatment": "dose", "outcome": "y", "covariates": names, "moments": moments}
    fit = duckipw.fit(con, path, into="t", design="dose", **request)
    row = fit.rows("dose_response", doses=DOSES)[-1]
    return row["mean"], row["std_error"]


def by_numpy(path: str, names: list[str], moments: int | None) -> tuple[float, float]:
    import pyarrow.parquet as pq

    table = pq.read_table(path)
    dose, y, *columns = (table[name].to_numpy() for name in ("dose", "y", *names))
    knots = np.quantile(dose, [0.01, 0.17, 0.5, 0.83, 0.99])

    def spline(t: np.ndarray) -> np.ndarray:
        cubes = (t - knots[:, None]).clip(0) ** 3
        cubics = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
        return np.vstack([np.ones_like(t), t, cubics[:-1] - cubics[-1]])

    basis, x = spline(dose), np.array(columns)
    own = np.array([dose, dose**2]) if moments else basis[1:]
    kept = np.vstack([own, x, x * x])
    kept -= kept.mean(axis=1, keepdims=True)
    products = [term * kept[len(own) : len(own) + len(x)] for term in kept[: 1 if moments else len(own)]]
    c = np.vstack([np.ones_like(dose), kept, *products])
    gamma = np.zeros(len(c))
    while True:
        w = np.exp(gamma @ c)
        rooted = c * np.sqrt(w)
        hessian = rooted @ rooted.T
        step = np.linalg.solve(hessian, len(w) * (np.arange(len(c)) == 0) - c @ w)
        if np.abs(step).max() < 1e-6:
            break
        gamma += step
    inverse = np.linalg.inv((basis * w) @ basis.T)
    beta = inverse @ (basis @ (w * y))
    phi = basis * (w * (y - beta @ basis))
    direction, count = np.linalg.solve(hessian, c @ phi.T).T, 1 + len(kept)
    psi = inverse @ (phi + direction[:, :count] @ c[:count] - (direction @ c) * w)
    at = spline(DOSES)[:, -1]
    return beta @ at, np.sqrt(at @ (psi @ psi.T) @ at)


def causal_curve(path: str, names: list[str]) -> tuple[float, float]:
    import pandas as pd
    from causal_curve import GPS_Regressor

    frame = pd.read_parquet(path)
    model = GPS_Regressor(gps_family="normal", treatment_grid_num=10, n_splines=6)
    model.fit(T=frame["dose"], X=frame[names], y=frame["y"])
    return model.calculate_CDRC(0.95)["Causal_Dose_Response"].iloc[-1], float("nan")


def run(job: str, path: str, rows: int, covariates: int) -> None:
    if job == "write":
        write(path, rows, covariates)
        return
    names = [f"x{j}" for j in range(covariates)]
    solve, moments = ours if job.startswith("duckipw") else by_numpy, 2 if job.endswith("2") else None
    found = causal_curve(path, names) if job == "causal_curve" else solve(path, names, moments)
    print("mean {:.5f}, error {:.5f}".format(*found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--covariates", type=int, default=10)
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has causal-curve")
    parser.add_argument("--jobs", nargs="+", default=JOBS, choices=JOBS)
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run:
        run(*args.run, args.rows, args.covariates)
        return
    with tempfile.TemporaryDirectory() as folder:
        path, sizes = str(Path(folder, "doses.parquet")), [f"--rows={args.rows}", f"--covariates={args.covariates}"]
        subprocess.run([sys.executable, __file__, *sizes, "--run", "write", path], check=True)
        ours_took = float("nan")
        for job in args.jobs:
            python, start = args.peer_python if job == "causal_curve" else sys.executable, time.perf_counter()
            process = subprocess.Popen(
                [python, __file__, *sizes, "--run", job, path], stdout=subprocess.PIPE, text=True
            )
            _, code, usage = os.wait4(process.pid, 0)
            took, said = time.perf_counter() - start, process.communicate()[0].strip()
            ours_took = took if job.startswith("duckipw") else ours_took
            cost = f"{took:7.1f} s {usage.ru_utime + usage.ru_stime:7.1f} CPU s {usage.ru_maxrss / 1024:7.0f} MB"
            print(f"{job:18}{cost} {took / ours_took:6.2f}x  {'failed' if code else said}", flush=True)


if __name__ == "__main__":
    main()
