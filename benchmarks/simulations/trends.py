"""Differences in differences over seeded simulated studies: how often 95% intervals and bands hold the truth, and how
often the status is ok.

    python benchmarks/simulations/trends.py [STUDIES] [DESIGN ...]

The studies of a design share one table and are fitted with by='study', which gives each its own models.
"""

import sys
from typing import Any

import duckdb
import numpy as np
import pandas as pd

import duckipw

UNITS, PERIODS, STARTS = 1000, 6, (4, 5)
DESIGNS: dict[str, dict[str, float]] = {
    "parallel given x": {},
    "shocks by cluster": {"shock": 0.5},
    "diverging trends": {"drift": 0.15},
    "misspecified score": {"curve": 0.5},
}


def panels(studies: int, shock: float = 0, drift: float = 0, curve: float = 0) -> pd.DataFrame:
    """The effect is 1 in the first period and grows by 1 in each. The treated start from a higher level."""
    rng, shape = np.random.default_rng(0), (studies * UNITS, 1)
    x, t, unit = rng.normal(size=shape), np.arange(1, PERIODS + 1), np.arange(shape[0])[:, None]
    treated = rng.random(shape) < 1 / (1 + np.exp(0.2 - 0.5 * x - curve * (x * x - 1)))
    cluster = unit // 10
    start = np.where(treated, STARTS[0] + cluster % 2, 99)
    y = 50 + 5 * rng.normal(size=shape) + 3 * treated + t * (0.3 * x + 0.5 * curve * x * x + drift * treated)
    y += rng.normal(size=y.shape) + shock * rng.normal(size=(shape[0] // 10, PERIODS))[cluster[:, 0]]
    y += np.maximum(t - start + 1, 0)
    columns = {"study": unit // UNITS, "unit": unit, "cluster": cluster, "t": t, "x": x, "start": start, "y": y}
    frame = pd.DataFrame({name: np.broadcast_to(values, y.shape).ravel() for name, values in columns.items()})
    return frame.assign(z=frame.t >= frame.start, before=frame.y.shift(2))


def show(design: str, label: str, rows: pd.DataFrame, truth: Any, ends: str = "ci") -> None:
    held = ((rows[f"{ends}_low"] <= truth) & (truth <= rows[f"{ends}_high"])).groupby(rows.study).all()
    reasons = rows.reasons.explode().value_counts().head(3) / len(rows)
    print(
        f"{design:<20}{label:<26}covers {held.mean():6.1%}   ok {(rows.status == 'ok').mean():6.1%}  ",
        ", ".join(f"{reason} {share:.0%}" for reason, share in reasons.items()),
        flush=True,
    )


def main(studies: str = "500", *designs: str) -> None:
    for design in designs or DESIGNS:
        faults = DESIGNS[design]
        con, frame = duckdb.connect(), panels(int(studies), **faults)
        con.from_df(frame).create("panel")
        con.from_df(frame[(frame.t == STARTS[1]) & (frame.start > STARTS[0])]).create("two")
        common: dict[str, Any] = {"treatment": "z", "covariates": "x", "outcome": "y", "by": "study"}
        common |= {"cluster": "cluster" if "shock" in faults else None, "outcome_model": "linear"}
        two = duckipw.fit(con, "two", baseline="before", write_scores=False, **common)
        rollout = duckipw.fit(con, "panel", design="rollout", unit="unit", time="t", **common)
        for estimator in ("ipw", "aipw"):
            show(design, f"baseline, {estimator}", two.att(estimator=estimator).df(), 1)
            show(
                design, f"roll-out, {estimator}", rollout.att(estimator=estimator).df(), 1.8
            )  # the mean of 1, 2, 3, 1, 2
        rows = rollout.event_study().df().dropna(subset="std_error")
        show(design, "event study, whole band", rows, np.maximum(rows.event_time + 1, 0), "band")


if __name__ == "__main__":
    main(*sys.argv[1:])
