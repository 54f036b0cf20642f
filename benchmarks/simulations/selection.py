"""Does select_covariates keep the confounders, and beat using every column?

python benchmarks/simulations/selection.py [--sets 100] [--rows 2000] [--design few|many]
"""

import argparse
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa

import duckipw

EFFECT = 1.0
# Each kind's columns, by their coefficients in the treatment's log odds and in the outcome.
DESIGNS = {
    "few": {
        "confounder": [(0.5, 1.0), (-0.4, -0.6), (0.3, 0.5), (0.3, 0.25)],
        "predictor": [(0.0, 0.8), (0.0, 0.4)],
        "instrument": [(0.9, 0.0), (-0.8, 0.0), (0.7, 0.0)],
        "noise": [(0.0, 0.0)] * 20,
    },
    "many": {
        "confounder": [(0.12, 0.03), (-0.12, -0.03)] * 25,
        "instrument": [(0.9, 0.0)],
        "noise": [(0.0, 0.0)] * 20,
    },
}


def data_set(columns: dict[str, tuple[float, float]], rows: int, seed: int) -> pa.Table:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(len(columns), rows))
    log_odds, mean = np.array(list(columns.values())).T @ x
    z = rng.logistic(size=rows) < log_odds - 0.4
    return pa.table({"z": z, "y": EFFECT * z + mean + rng.normal(size=rows), **dict(zip(columns, x, strict=True))})


def simulate(sets: int, rows: int, design: str = "few") -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """The share of each kind of column that is kept, and how each choice of covariates does on the ATT."""
    kinds = DESIGNS[design]
    columns = {f"{kind}_{k}": pair for kind, pairs in kinds.items() for k, pair in enumerate(pairs)}
    kept: Counter[str] = Counter()
    effects: dict[str, list[dict]] = {"selected": []}
    roles = {"treatment": "z", "outcome": "y"}
    tables = [data_set(columns, rows, seed) for seed in range(sets)]
    for table in tables:
        with duckdb.connect() as con:
            con.from_arrow(table).create("t")
            chosen = duckipw.select_covariates(con, "t", **roles)
            kept.update(row["candidate"].split("_")[0] for row in chosen.rows if row["decision"] == "keep")
            effects["selected"] += duckipw.fit(con, "t", covariates=chosen, **roles).rows("att")
    with duckdb.connect() as con:
        con.from_arrow(pa.concat_tables(tables).append_column("seed", [np.arange(sets).repeat(rows)])).create("t")
        predictors = [name for name, (_, on_outcome) in columns.items() if on_outcome]
        for name, covariates in (("every column", list(columns)), ("the true predictors", predictors)):
            effects[name] = duckipw.fit(con, "t", covariates=covariates, by="seed", **roles).rows("att")
    shares = {kind: kept[kind] / sets / len(pairs) for kind, pairs in kinds.items()}
    return shares, {name: summary(found) for name, found in effects.items()}


def summary(effects: list[dict]) -> dict[str, float]:
    answered = [row for row in effects if row["estimate"] is not None]
    errors = np.array([row["estimate"] - EFFECT for row in answered])
    return {
        "bias": errors.mean(),
        "rmse": np.sqrt(np.mean(errors**2)),
        "coverage": np.mean([row["ci_low"] < EFFECT < row["ci_high"] for row in answered]),
        "answered": len(answered) / len(effects),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--design", choices=DESIGNS, default="few")
    shares, results = simulate(**vars(parser.parse_args()))
    print("Kept:", ", ".join(f"{share:.1%} of {kind} columns" for kind, share in shares.items()))
    print("\n| Covariates | Bias | RMSE | 95% intervals that cover | Estimated |\n|---|---|---|---|---|")
    for name, result in results.items():
        print("| {} | {bias:.3f} | {rmse:.3f} | {coverage:.1%} | {answered:.0%} |".format(name, **result))


if __name__ == "__main__":
    main()
