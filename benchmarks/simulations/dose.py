"""How often a dose's intervals hold the true curve, and whether the status objects when they do not.

python benchmarks/simulations/dose.py [--rows 2000] [--studies 200] [--designs NAME ...] [--weights NAME ...]
"""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import pandas as pd

import duckipw

Array = np.ndarray
WEIGHTS: dict[str, dict[str, Any]] = {
    "default": {},
    **{f"moments={k}": {"moments": k} for k in (1, 2, 3)},
    "normal": {"method": "normal"},
}
# Each gives a dose from a normal index of the covariates, and normal noise.
DOSES: dict[str, Callable[[Array, Array, np.random.Generator], Array]] = {
    "normal": lambda index, noise, rng: index + noise,
    "skewed": lambda index, noise, rng: np.exp((index + noise) / 2),
    "zeros": lambda index, noise, rng: (rng.logistic(size=len(index)) < 2 * index) * np.exp((index + noise) / 3),
    "steps": lambda index, noise, rng: np.round(index + noise).clip(-2, 2),
}
DESIGNS = (
    *DOSES,
    "straight",
    "modified",
    "clustered",
    "wide",
    "missed_square",
    "missed_product",
    "mended_square",
    "wrong_degree",
)


def simulate(design: str, rows: int, studies: int) -> tuple[pd.DataFrame, Callable[[Array], Array]]:
    """All studies in one table, and the true curve."""
    rng, n = np.random.default_rng(DESIGNS.index(design)), rows * studies
    a, b, flag, noise, error = *rng.normal(size=(2, n)), rng.integers(0, 2, n), *rng.normal(size=(2, n))
    store = np.arange(n) // 10
    if design == "clustered":
        noise, error = ((own + rng.normal(size=n // 10 + 1)[store]) / 2**0.5 for own in (noise, error))
    hidden = {"missed_square": a * a - 1, "mended_square": a * a - 1, "missed_product": a * b}.get(design, 0)
    index = 0.3 * a + 0.2 * b + 0.3 * (flag - 0.5) + 0.2 * hidden
    dose = DOSES.get(design, DOSES["normal"])(index, noise, rng)

    def curve(dose: Array) -> Array:
        if design == "straight":
            return 1 + dose
        return 1 + 2 * np.tanh(dose / 2) + (design == "zeros") * (dose > 0)

    y = curve(dose) + 2 * a + b + (flag - 0.5) + hidden + (design == "modified") * dose * a + error
    columns = {"study": np.arange(n) // rows, "store": store, "dose": dose, "y": y, "a": a, "b": b, "flag": flag}
    more = {f"c{k}": rng.normal(size=n) for k in range(17 * (design == "wide"))}
    return pd.DataFrame(columns | more), curve


def measure(design: str, weights: str, rows: int, studies: int) -> str:
    frame, curve = simulate(design, rows, studies)
    doses = np.unique(frame["dose"].quantile([0.1, 0.3, 0.6, 0.75, 0.9], interpolation="nearest")).tolist()
    con = duckdb.connect()
    con.from_df(frame).create("studies")
    fit = duckipw.fit(
        con,
        "studies",
        design="dose",
        treatment="dose",
        outcome="y",
        covariates=["spline(a)" if design == "mended_square" else "a", *frame.columns[5:]],
        by="study",
        cluster="store" if design == "clustered" else None,
        write_scores=True,
        **WEIGHTS[weights],
    )
    found = fit.dose_response(doses=doses, degree=1 if design in ("straight", "wrong_degree") else None).df()
    at, ok = found["dose"].to_numpy(), found["status"] == "ok"
    truth, slope = curve(at), (curve(at + 1e-6) - curve(at - 1e-6)) / 2e-6
    covers = (found["ci_low"] <= truth) & (truth <= found["ci_high"])
    slopes = ((found["slope_ci_low"] <= slope) & (slope <= found["slope_ci_high"]))[found["slope"].notna()]
    reasons = Counter(code for codes in found["reasons"] for code in codes if code != "dose_advice").most_common(2)
    shares = (covers.mean(), slopes.mean(), ok.mean(), covers[ok].mean(), (ok & ~covers).mean())
    figures = "".join(f"{100 * share:9.1f}" for share in shares) + f"{found['std_error'].median():9.3f}"
    return f"{design:15}{weights:10}{figures}  " + ", ".join(f"{code} {n / len(found):.0%}" for code, n in reasons)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--designs", nargs="+", default=DESIGNS, choices=DESIGNS)
    parser.add_argument("--weights", nargs="+", default=list(WEIGHTS), choices=WEIGHTS)
    args = parser.parse_args()
    print(" " * 25 + "".join(f"{name:>9}" for name in ("mean %", "slope %", "ok %", "if ok %", "ok, miss", "error")))
    for design in args.designs:
        for weights in args.weights:
            print(measure(design, weights, args.rows, args.studies), flush=True)


if __name__ == "__main__":
    main()
