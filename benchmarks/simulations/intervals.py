"""How often 95% intervals hold the truth, and how often the status is ok, over seeded simulated studies.

    python benchmarks/simulations/intervals.py [--studies 1000] [--only DESIGN ...]

The studies of a design share one table and are fitted with by='study', which gives each its own model.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

import duckipw

Columns = dict[str, np.ndarray]  # z, the covariates, y1 and y0, and whatever else a design needs
TRUTH_ROWS = 4_000_000


def treated(rng: np.random.Generator, logit: np.ndarray) -> np.ndarray:
    return rng.random(len(logit)) < 1 / (1 + np.exp(-logit))


def continuous(rng: np.random.Generator, rows: int) -> Columns:
    """Confounders that strongly predict the outcome, and an effect that varies with one."""
    a, b, c = rng.normal(size=rows), rng.normal(size=rows), rng.integers(0, 2, rows)
    y0 = 5 + 2 * a + b + c + rng.normal(size=rows)
    z = treated(rng, -0.5 + 0.6 * a - 0.3 * b + 0.4 * c)
    return {"z": z, "a": a, "b": b, "c": c, "y0": y0, "y1": y0 + 1 + a, "segment": rng.integers(0, 3, rows)}


def binary(rng: np.random.Generator, rows: int) -> Columns:
    a, b, c = (rng.random((3, rows)) < [[0.5], [0.3], [0.6]]).astype(int)
    base, noise = -1.5 + 1.5 * a + b - 0.5 * c, rng.logistic(size=rows)
    z = treated(rng, -0.8 + a + 0.6 * b - 0.4 * c)
    return {"z": z, "a": a, "b": b, "c": c, "y0": 1.0 * (noise < base), "y1": 1.0 * (noise < base + 0.3 + 0.4 * a)}


def u_shaped(rng: np.random.Generator, rows: int) -> Columns:
    """Treatment and outcome both follow the square of a, which the model lacks. There is no effect."""
    columns = continuous(rng, rows)
    y = columns["a"] ** 2 + rng.normal(size=rows)
    return columns | {"z": treated(rng, -1 + 0.7 * columns["a"] ** 2), "y0": y, "y1": y}


def curved_outcome(rng: np.random.Generator, rows: int) -> Columns:
    columns = continuous(rng, rows)
    bend = 2 * np.abs(columns["a"]) + np.sin(2 * columns["b"])
    return columns | {"y0": columns["y0"] + bend, "y1": columns["y1"] + bend}


def curved_treatment(rng: np.random.Generator, rows: int) -> Columns:
    columns = continuous(rng, rows)
    return columns | {"z": treated(rng, -1 + 1.5 * (columns["a"] > 0.3) + 0.5 * np.tanh(columns["a"] * columns["b"]))}


def curved_both(rng: np.random.Generator, rows: int) -> Columns:
    columns = curved_outcome(rng, rows)
    return columns | {"z": treated(rng, -1 + 0.8 * np.abs(columns["a"]) + 0.4 * np.sin(2 * columns["b"]))}


def clustered(rng: np.random.Generator, rows: int) -> Columns:
    """Customers with ten rows each, who share their treatment, a covariate and a shock."""
    shared = {name: values.repeat(10) for name, values in continuous(rng, rows // 10).items()}
    noise = rng.normal(size=rows)
    return shared | {"y0": shared["y0"] + noise, "y1": shared["y1"] + noise, "customer": np.arange(rows) // 10}


def ratio(rng: np.random.Generator, rows: int) -> Columns:
    """Revenue per order, with many customers who order nothing."""
    columns = continuous(rng, rows)
    orders = rng.poisson(np.exp(0.3 * columns["a"]))
    revenue = orders * (30 + 4 * columns["a"] + rng.normal(0, 5, rows))
    return columns | {"orders": orders, "y0": revenue, "y1": revenue + orders * (2 + columns["a"])}


def sparse(base_logit: float) -> Callable[[np.random.Generator, int], Columns]:
    """Revenue that is 97% zeros, with a lognormal tail."""

    def draw(rng: np.random.Generator, rows: int) -> Columns:
        columns = continuous(rng, rows)
        revenue = (rng.random(rows) < 0.028 * np.exp(0.4 * columns["a"])) * rng.lognormal(3, 1.5, rows)
        return columns | {"z": treated(rng, base_logit + 0.6 * columns["a"]), "y0": revenue, "y1": 1.2 * revenue}

    return draw


def conversions(base_logit: float) -> Callable[[np.random.Generator, int], Columns]:
    """A 0/1 outcome that is 1 in 1.5% of the untreated."""

    def draw(rng: np.random.Generator, rows: int) -> Columns:
        columns = continuous(rng, rows)
        luck = rng.random(rows) / (0.014 * np.exp(0.4 * columns["a"]))
        z = treated(rng, base_logit + 0.6 * columns["a"])
        return columns | {"z": z, "y0": 1.0 * (luck < 1), "y1": 1.0 * (luck < 1.5)}

    return draw


@dataclass(frozen=True)
class Design:
    title: str
    draw: Callable[[np.random.Generator, int], Columns]
    errors: tuple[str | None, ...] = (None,)
    fit: dict[str, Any] = field(default_factory=dict)
    call: dict[str, Any] = field(default_factory=dict)
    rows: int = 2_000
    share_of_studies: float = 1.0


BOTH = (None, "bootstrap")
AIPW = {"fit": {"outcome_model": "linear"}, "call": {"estimator": "aipw"}}
ENTROPY = {"method": "entropy", "estimand": "ATT"}
SPLINED = {"covariates": ["spline(a)", "b", "c"]}
DESIGNS = {
    "continuous": Design("Continuous", continuous, (*BOTH, "fixed")),
    "binary": Design("All binary", binary, BOTH),
    "u-shaped": Design("U-shaped confounder left out", u_shaped),
    "thin-tails": Design("The same, with a spline", u_shaped, fit=SPLINED),
    "thin-tails-entropy": Design("The same, with a spline and entropy balancing", u_shaped, fit=SPLINED | ENTROPY),
    "entropy": Design("Entropy balancing", continuous, BOTH, ENTROPY),
    "clusters": Design("200 clusters of 10", clustered, BOTH, {"cluster": "customer"}),
    "segments": Design("Three segments", continuous, call={"segment": "segment"}),
    "ratio": Design("Revenue per order", ratio, BOTH, call={"per": "orders"}),
    "sparse": Design("97% zeros, 39% treated", sparse(-0.5), BOTH),
    "sparse-rare": Design("97% zeros, 13% treated", sparse(-2), BOTH),
    "conversions": Design("1.5% convert, 39% treated", conversions(-0.5)),
    "conversions-rare": Design("1.5% convert, 13% treated", conversions(-2)),
    "aipw-outcome": Design("AIPW, outcome model wrong", curved_outcome, **AIPW),
    "aipw-score": Design("AIPW, score model wrong", curved_treatment, **AIPW),
    "boosting": Design("Boosting, both curved", curved_both, fit={"method": "boosting"}, share_of_studies=0.3),
}


def truths(design: Design, seed: int) -> dict[str, float]:
    rng, sums = np.random.default_rng([seed, 1]), np.zeros((2, 2))
    for _ in range(4):
        columns = design.draw(rng, TRUTH_ROWS)
        for k, values in enumerate([columns["y1"] - columns["y0"], columns.get("orders", np.ones(TRUTH_ROWS))]):
            sums[k] += np.bincount(columns["z"], values)
    (untreated, treated_), both = sums[0] / sums[1], sums[0].sum() / sums[1].sum()
    return {"ATT": treated_, "ATE": both, "ATU": untreated}


def run(design: Design, studies: int, seed: int, replicates: int) -> list[str]:
    studies = max(1, round(studies * design.share_of_studies))
    columns = design.draw(np.random.default_rng(seed), studies * design.rows)
    columns["y"] = np.where(columns["z"], columns["y1"], columns["y0"])
    columns["study"] = np.arange(studies).repeat(design.rows)
    con = duckdb.connect()
    con.from_arrow(pa.table(columns)).create("studies")
    arguments = {"covariates": ["a", "b", "c"]} | design.fit
    fit = duckipw.fit(con, "studies", treatment="z", outcome="y", by="study", **arguments)
    truth, lines = truths(design, seed), []
    for se in design.errors:
        results = fit.rows("effects", se=se, replicates=replicates, **design.call)
        cells: dict[str, list[str]] = {"coverage": [], "bias": [], "ok": []}
        for estimand in dict.fromkeys(row["estimand"] for row in results):
            rows = [row for row in results if row["estimand"] == estimand]
            held = [row["ci_low"] is not None and row["ci_low"] <= truth[estimand] <= row["ci_high"] for row in rows]
            errors = np.array([row["estimate"] - truth[estimand] for row in rows if row["estimate"] is not None])
            cells["coverage"].append(f"{100 * np.mean(held):.1f}")
            cells["bias"].append(f"{errors.mean() / errors.std():.2f}")
            cells["ok"].append(f"{100 * np.mean([row['status'] == 'ok' for row in rows]):.0f}")
        figures = " | ".join(" / ".join(values) for values in cells.values())
        lines.append(f"| {design.title} | {studies:,} | {results[0]['se_method']} | {figures} |")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    options = parser.parse_args()
    print("Each figure is for the ATT / ATE / ATU. Bias is in standard deviations of the estimate.\n")
    print("| Design | Studies | Standard error | Coverage, % | Bias | Status ok, % |\n|---|---|---|---|---|---|")
    for name in options.only:
        print(*run(DESIGNS[name], options.studies, options.seed, options.replicates), sep="\n", flush=True)


if __name__ == "__main__":
    main()
