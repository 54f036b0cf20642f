"""Coverage of ipw_survival, ipw_hazard_ratio and ipw_quantiles, and whether the status objects to a wrong score.

python benchmarks/simulations/curves.py [--studies N] [--seed N] [--only TEXT]

Each study is one group of a fit. The truth is that of all the studies' treated rows, under both arms.
"""

from typing import Any

import duckdb
import numpy as np
import pandas as pd
from driver import judged, main
from scipy.special import expit

import duckipw

ROWS = 2000
TIMES, SHARES, RATIO = [10, 30], [0.5, 0.9], 0.7
KINDS = ["Survival", "RMST", "Hazard ratio", "Quantiles", "Quantiles with ties"]
LINEAR = ["a", "b", "flag"]
# Each design's data, its fit and its calls.
DESIGNS: dict[str, tuple[dict[str, Any], dict[str, Any], dict[str, Any]]] = {
    "Logit": ({}, {}, {}),
    "Entropy": ({}, {"method": "entropy", "estimand": "ATT"}, {}),
    "Bootstrap": ({}, {}, {"se": "bootstrap", "replicates": 200}),
    "Clusters of 5": ({"size": 5}, {"cluster": "cluster"}, {}),
    "Sampling weights": ({}, {"sample_weight": "survey"}, {}),
    "Wrong: a curve left out": ({"hidden": "curve"}, {}, {}),
    "Wrong: a product left out": ({"hidden": "product"}, {}, {}),
    "Mended with `interact`": ({"hidden": "product"}, {"covariates": [*LINEAR, "interact(b, flag)"]}, {}),
    "The same with `auto`": ({"hidden": "product"}, {"method": "auto", "outcome": "amount"}, {}),
}


def simulate(rng: np.random.Generator, rows: int, size: int = 1, hidden: str = "") -> tuple[pd.DataFrame, list[float]]:
    """The rows, and the truth of each result. The treatment multiplies the marginal hazard of the treated by RATIO."""
    units = rows // size
    a, b, flag = rng.normal(size=units), rng.normal(size=units), rng.integers(0, 2, units)
    more = {"": 0, "curve": np.cos(1.5 * b), "product": b * (2 * flag - 1) * 0.6}[hidden]
    z = rng.random(units) < expit(-0.7 + 0.5 * a + 0.4 * flag + 0.7 * more)
    frame = pd.DataFrame({"a": a, "b": b, "flag": flag, "z": z, "risk": 0.7 * a + 0.3 * b + more})
    frame["risk"] += rng.normal(0, 0.5, units)
    frame = frame.loc[frame.index.repeat(size)].reset_index(names="cluster")
    z, risk = frame.z.to_numpy(), frame.risk.to_numpy() + rng.normal(size=rows)
    untreated = -30 * np.log((np.searchsorted(np.sort(risk[z]), risk) + 0.5) / (z.sum() + 1))
    lasts, watched = np.where(z, untreated / RATIO, untreated), rng.uniform(5, 90, rows)
    amounts = np.exp(risk / 2), 1.2 * np.exp(risk / 2)
    visits = np.floor(3 * np.maximum(risk, 0)), np.floor(3 * np.maximum(risk + 0.3, 0))  # whole, and nearly half are 0
    frame = frame.assign(days=np.minimum(lasts, watched), left=lasts <= watched, survey=rng.uniform(1, 3, rows))
    frame = frame.assign(amount=np.choose(z, amounts), visits=np.choose(z, visits))

    rates = np.array([[RATIO], [1]]) / 30
    alive = np.exp(-rates * TIMES)
    truths = [*np.subtract(*alive), *np.subtract(*((1 - alive) / rates)), RATIO]
    for outcome in (amounts, visits):
        truths += [*np.subtract(*(np.quantile(y[z], SHARES, method="inverted_cdf") for y in reversed(outcome)))]
    return frame, truths


def run(name: str, studies: int, seed: int) -> list[Any]:
    data, fitting, calling = DESIGNS[name]
    frame, truths = simulate(np.random.default_rng(seed), studies * ROWS, **data)
    with duckdb.connect() as con:
        con.from_df(frame.assign(study=frame.index // ROWS)).create("studies")
        fit = duckipw.fit(con, "studies", **{"treatment": "z", "covariates": LINEAR, "by": "study"} | fitting)
        timed = {"duration": "days", "event": "left", **calling}
        quantiles = fit.quantiles(["amount", "visits"], quantiles=SHARES, **calling)
        results = pd.concat([fit.survival(times=TIMES, **timed).df(), fit.hazard_ratio(**timed).df(), quantiles.df()])
    results = results.sort_values("study", kind="stable")
    found = judged(results.assign(bias=np.nan), np.tile(truths, studies))
    found["kind"] = np.tile(np.repeat(range(5), [2, 2, 1, 2, 2]), studies)
    found["wrong"] = found.ok & ~found.covers
    kinds = found.groupby("kind")
    return [name, *(f"{100 * share:.1f}" for share in kinds.covers.mean()), found.ok.mean(), kinds.wrong.mean().max()]


if __name__ == "__main__":
    main(__doc__, DESIGNS, run, [*KINDS, "`ok`", "`ok` and misses, worst"])
