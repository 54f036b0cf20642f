"""design='sequence' against zEpid and against NumPy written for the job. Each side loads a Parquet file and gives the
cumulative model's slope with its standard error, in a process of its own.

python benchmarks/sequence_speed.py [--rows N] [--zepid PYTHON] [--memory-limit SIZE]

zEpid needs setuptools<80, so it takes an interpreter of its own, with pyarrow. Its error takes the weights as known.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from tempfile import TemporaryDirectory

import numpy as np

PERIODS = 5
COVARIATES = ["x", "flag", *(f"noise_{k}" for k in range(6))]
Side = Callable[[str, str], tuple[float, float]]


def ours() -> Side:
    import duckdb

    import duckipw

    def run(path: str, memory: str) -> tuple[float, float]:
        with duckdb.connect(config={"memory_limit": memory, "temp_directory": f"{path}.spill"}) as con:
            roles = {"unit": "unit", "time": "period", "treatment": "z", "outcome": "y"}
            fitted = duckipw.fit(con, path, design="sequence", covariates=["period", *COVARIATES], **roles)
            row = fitted.rows("regimes", model="cumulative", regimes="0" * PERIODS)[2]
        return row["estimate"], row["std_error"]

    return run


def by_hand() -> Side:
    import pyarrow.parquet as pq

    def run(path: str, memory: str) -> tuple[float, float]:
        table = pq.read_table(path)
        order = np.lexsort((table["period"].to_numpy(), table["unit"].to_numpy()))
        wide = {name: table[name].to_numpy()[order].reshape(-1, PERIODS) for name in table.column_names}
        z = wide["z"]
        past = [np.ones(z.shape), wide["period"], np.c_[np.zeros(len(z)), z[:, :-1]]]
        w, fits = np.ones(len(z)), []
        for sign, terms in ((1, past), (-1, past + [wide[name] for name in COVARIATES])):
            x = np.reshape(terms, (len(terms), -1))
            beta, step = np.zeros(len(x)), np.ones(1)
            while np.abs(step).max() > 1e-8:
                p = 1 / (1 + np.exp(-beta @ x))
                hessian = (x * (p * (1 - p))) @ x.T
                beta += (step := np.linalg.solve(hessian, x @ (z.ravel() - p)))
            w *= np.where(z.ravel(), p, 1 - p).reshape(z.shape).prod(axis=1) ** sign
            fits.append((sign, (x * (z.ravel() - p)).reshape(len(x), *z.shape).sum(axis=2), hessian))
        dose, y = np.array([np.ones(len(z)), z.sum(axis=1)]), wide["y"][:, -1]
        levers = np.linalg.solve((dose * w) @ dose.T, dose * w)
        phi = levers[1] * (y - levers @ y @ dose)
        psi = phi + sum(sign * np.linalg.solve(hessian, s @ phi) @ s for sign, s, hessian in fits)
        return levers[1] @ y, np.sqrt(psi @ psi)

    return run


def zepid() -> Side:
    import pandas as pd
    import statsmodels.formula.api as smf
    from zepid.causal.ipw import IPTW

    def run(path: str, memory: str) -> tuple[float, float]:
        frame = pd.read_parquet(path).sort_values(["unit", "period"], ignore_index=True)
        frame["before"] = frame.groupby("unit").z.shift(fill_value=0)
        weights = IPTW(frame.fillna({"y": 0}), treatment="z", outcome="y")
        weights.treatment_model(" + ".join(["period", "before", *COVARIATES]), "period + before", print_results=False)
        units = frame.assign(w=weights.iptw).groupby("unit").agg(w=("w", "prod"), dose=("z", "sum"), y=("y", "last"))
        found = smf.wls("y ~ dose", units, weights=units.w).fit(cov_type="HC0")  # far quicker than its own GEE
        return found.params["dose"], found.bse["dose"]

    return run


def measure(side: str, path: str, memory: str) -> None:
    run = globals()[side]()
    wall, processor = time.perf_counter(), time.process_time()
    answer = run(path, memory)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps([time.perf_counter() - wall, time.process_time() - processor, peak, *answer]))


def write(path: str, rows: str) -> None:
    from sequence import simulate

    rng = np.random.default_rng(0)
    frame = simulate(rng, int(rows) // PERIODS, PERIODS).drop(columns="cluster")
    frame.assign(**{name: rng.normal(size=len(frame)) for name in COVARIATES[2:]}).to_parquet(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="1000000")
    parser.add_argument("--zepid", help="a Python that has it")
    parser.add_argument("--memory-limit", default="4GB", help="DuckDB's")
    given = parser.parse_args()
    sides = {"ours": sys.executable, "by_hand": sys.executable} | ({"zepid": given.zepid} if given.zepid else {})
    with TemporaryDirectory() as folder:
        path, found = f"{folder}/weeks.parquet", {}
        subprocess.run([sys.executable, __file__, "write", path, given.rows], check=True)
        for side, python in sides.items():
            output = subprocess.check_output([python, __file__, "measure", side, path, given.memory_limit], text=True)
            wall, processor, peak, estimate, error = found[side] = json.loads(output.splitlines()[-1])
            ratios = f"{wall / found['ours'][0]:.2f} and {processor / found['ours'][1]:.2f} of ours"
            print(
                f"{side}: {wall:.1f} s, {processor:.1f} CPU s ({ratios}), {peak:.2f} GB; {estimate:.7f} ± {error:.7f}"
            )
            assert abs(estimate - found["ours"][3]) < 1e-3 * error, "The sides disagree."


if __name__ == "__main__":
    if sys.argv[1:2] in (["write"], ["measure"]):
        globals()[sys.argv[1]](*sys.argv[2:])
    else:
        main()
