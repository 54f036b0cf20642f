"""Coverage of ipw_regimes, and whether the status objects to a wrong model. Each study is one group of a fit.

python benchmarks/simulations/sequence.py [--studies N] [--seed N] [--only TEXT]
"""

from typing import Any

import duckdb
import numpy as np
import pandas as pd
from driver import main
from scipy.special import expit

import duckipw

EFFECT = 0.75  # of each treated period: 1 directly, less what it takes from the next period's x
CUMULATIVE = {"model": "cumulative"}
LONG = {"periods": 10, "pull": 0.8}
# Each design's data, its fit and its call.
DESIGNS: dict[str, tuple[dict[str, Any], dict[str, Any], dict[str, Any]]] = {
    "3 periods": ({}, {}, {}),
    "3 periods, bootstrap": ({}, {}, {"se": "bootstrap", "replicates": 100}),
    "3 periods, additive": ({}, {}, {"model": "additive"}),
    "3 periods, strong confounding": ({"pull": 1.0}, {}, {}),
    "5 periods": ({"periods": 5}, {}, {}),
    "5 periods, cumulative": ({"periods": 5}, {}, CUMULATIVE),
    "A third drop out": ({"leaving": -1.8}, {}, {}),
    "Treatment never stops, cumulative": ({"absorbing": True}, {}, CUMULATIVE),
    "Clusters of 10": ({"size": 10}, {"cluster": "cluster"}, {}),
    "10 periods": (LONG, {}, {}),
    "10 periods, cumulative": (LONG, {}, CUMULATIVE),
    "10 periods, `horizon=2`": (LONG, {"horizon": 2}, {}),
    "Wrong: a curve left out": ({"hidden": "curve"}, {}, {}),
    "Wrong: a lag left out": ({"hidden": "lag"}, {}, {}),
    "Mended with `lag(x)`": ({"hidden": "lag"}, {"covariates": ["x", "flag", "lag(x)"]}, {}),
    "Wrong: targeting changes with time": ({"hidden": "time"}, {}, {}),
    "Wrong: cumulative, where one period is enough": ({"hidden": "plateau"}, {}, CUMULATIVE),
}


def simulate(
    rng: np.random.Generator,
    units: int,
    periods: int = 3,
    pull: float = 0.5,
    leaving: float = -np.inf,
    absorbing: bool = False,
    size: int = 1,
    hidden: str = "",
) -> pd.DataFrame:
    """x raises both the chance of treatment and the outcome, and a treatment lowers the next x."""
    cluster, flag = np.arange(units) // size, rng.integers(0, 2, units)
    latent, z, earlier, doses = rng.normal(size=units), np.zeros(units), np.zeros(units), np.zeros(units)
    y = flag / 2 + rng.normal(size=units) + rng.normal(size=units)[cluster] * (size > 1)
    present, parts = np.ones(units, bool), []
    for period in range(1, periods + 1):
        x = latent - z / 2
        missed = {"curve": 0.3 * (x * x - 1), "lag": 0.4 * earlier, "time": 0.4 * x * (period - 2)}.get(hidden, 0)
        drawn = rng.random(units) < expit(pull * x + 0.6 * z + 0.3 * flag + missed - 0.5)
        z = np.maximum(z * absorbing, drawn)
        y, doses = y + z - z / 4 + latent / 2 + (latent * latent / 2 if hidden == "curve" else 0), doses + z
        columns = {"unit": np.arange(units), "cluster": cluster, "period": period, "z": z, "x": x, "flag": flag}
        parts.append(pd.DataFrame(columns)[present])
        present = present & (rng.random(units) >= expit(leaving + 0.6 * x - 0.3 * z))
        latent, earlier = 0.5 * latent + 0.75**0.5 * rng.normal(size=units), x
    if hidden == "plateau":
        y += EFFECT * (periods * (doses > 0) - doses)
    frame = pd.concat(parts, ignore_index=True)
    return frame.assign(y=np.where(frame.period == periods, y[frame.unit], np.nan))


def results(name: str, studies: int, units: int, seed: int) -> tuple[pd.DataFrame, float]:
    """Always against never in each study, and its true value."""
    data, fitting, calling = DESIGNS[name]
    frame = simulate(np.random.default_rng(seed), studies * units, **data)
    frame["study"] = frame.unit // units
    roles = {"unit": "unit", "time": "period", "treatment": "z", "outcome": "y", "covariates": ["x", "flag"]}
    truth = EFFECT * fitting.get("horizon", frame.period.max())
    with duckdb.connect() as con:
        con.from_df(frame).create("studies")
        fitted = duckipw.fit(con, "studies", design="sequence", by="study", **roles | fitting)
        never = "0" * round(truth / EFFECT)
        return fitted.regimes(regimes=[never], **calling).filter("regime = 'always'").df(), truth


def run(name: str, studies: int, units: int, seed: int) -> list[Any]:
    rows, truth = results(name, studies, units, seed)
    covers, ok = (rows.ci_low <= truth) & (truth <= rows.ci_high), rows.status == "ok"
    return [name, f"{100 * covers.mean():.1f}", ok.mean(), (ok & ~covers).mean()]


if __name__ == "__main__":
    main(__doc__, DESIGNS, run, ["Covers", "`ok`", "`ok` and misses"], studies=300, units=2000)
