"""Coverage of in_trial, and whether the status objects to a wrong trial model. Each study is one group of a fit.

python benchmarks/simulations/transport.py [--studies N] [--seed N] [--only TEXT]
"""

from typing import Any

import duckdb
import numpy as np
import pandas as pd
from driver import judged, main
from scipy.special import expit

import duckipw

ROWS = 3000
LINEAR = ["a", "b", "flag"]
# Each design's data, its fit and its call.
DESIGNS: dict[str, tuple[dict[str, Any], dict[str, Any], dict[str, Any]]] = {
    "Randomised": ({}, {}, {}),
    "Randomised, known assignment": ({}, {"score": "half"}, {}),
    "Randomised, entropy": ({}, {"method": "entropy"}, {}),
    "Randomised, doubly robust": ({}, {"outcome_model": "linear"}, {"estimator": "aipw"}),
    "Randomised, bootstrap": ({}, {}, {"se": "bootstrap", "replicates": 200}),
    "Confounded arms": ({"confounding": 0.5}, {}, {}),
    "Trial of 300 rows": ({"log_odds": -2.4}, {}, {}),
    "Clusters of 5": ({"size": 5}, {"cluster": "cluster"}, {}),
    "Poor overlap": ({"shift": 1.5}, {}, {}),
    "Wrong: a curve left out": ({"hidden": "curve"}, {}, {}),
    "Wrong: a curve, outcome not in the fit": ({"hidden": "curve"}, {"outcome": None}, {"outcome": "y"}),
    "Wrong: a product left out": ({"hidden": "product"}, {}, {}),
    "Mended with `interact`": ({"hidden": "product"}, {"covariates": [*LINEAR, "interact(b, flag)"]}, {}),
}


def simulate(
    rng: np.random.Generator,
    rows: int,
    shift: float = 0.5,
    log_odds: float = -0.7,
    confounding: float = 0,
    size: int = 1,
    hidden: str = "",
) -> pd.DataFrame:
    """What brings a row into the trial also changes its effect. A cluster is in the trial, and treated, as a whole."""
    units = rows // size
    a, b, flag = rng.normal(size=units), rng.normal(size=units), rng.integers(0, 2, units)
    more = {"": 0, "curve": np.cos(1.5 * b), "product": b * (2 * flag - 1) * 0.6}[hidden]
    tested = rng.random(units) < expit(log_odds + shift * a + 0.4 * flag - 0.2 + 0.8 * more)
    z = rng.random(units) < expit(confounding * (b + flag - 0.5))
    effect = 1 + 0.5 * a + 0.5 * flag + more
    frame = pd.DataFrame({"a": a, "b": b, "flag": flag, "tested": tested, "z": z, "effect": effect, "half": 0.5})
    frame["y"] = a + 0.5 * b + z * effect + rng.normal(size=units)
    frame = frame.loc[frame.index.repeat(size)].reset_index(names="cluster")
    return frame.assign(y=(frame.y + rng.normal(size=rows)).where(frame.tested))


def run(name: str, studies: int, seed: int) -> list[Any]:
    data, fitting, calling = DESIGNS[name]
    frame = simulate(np.random.default_rng(seed), studies * ROWS, **data)
    frame["study"] = frame.index // ROWS
    roles = {"treatment": "z", "outcome": "y", "covariates": LINEAR, "in_trial": "tested", "by": "study"}
    with duckdb.connect() as con:
        con.from_df(frame).create("studies")
        rows = duckipw.fit(con, "studies", **roles | fitting).ate(**calling).df()
    found = judged(rows, frame.effect[~frame.tested].mean())
    return [name, f"{100 * found.covers.mean():.1f}", found.ok.mean(), (found.ok & ~found.covers).mean()]


if __name__ == "__main__":
    main(__doc__, DESIGNS, run, ["Covers", "`ok`", "`ok` and misses"])
