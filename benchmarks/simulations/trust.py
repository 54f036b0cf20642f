"""Does `ok` mean that the interval covers? Runs simulated studies through the default method and method='auto'.

    python benchmarks/simulations/trust.py [--seed N] [--share X] [--only TEXT] [--designs FILE] [--remedies]
        [--acic FOLDER]

A file of other designs has AUDIT, CORRECT and make, as designs.py and campaigns.py have.
"""

import argparse
import runpy
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from driver import judged, table

import duckipw

ESTIMANDS = ("ATT", "ATE")
ROLES = ("study", "z", "y", "cluster")


def effects(frame: pd.DataFrame, estimands: Iterable[str], splines: bool = False, **options: Any) -> list[pd.DataFrame]:
    """For each estimand, a row for each study."""
    covariates = [name for name in frame if name not in ROLES]
    if splines:
        covariates = [f"spline({name})" if frame[name].nunique() > 20 else name for name in covariates]
    with duckdb.connect() as con:
        con.from_df(frame).create("studies")
        roles = {"by": "study", "cluster": "cluster" if "cluster" in frame else None}
        options = {"outcome": "y", "write_scores": True, **roles, **options}
        fit = duckipw.fit(con, "studies", treatment="z", covariates=covariates, **options)
        return [fit.query(estimand.lower(), outcome="y").order("study").df() for estimand in estimands]


def run(designs: dict[str, Any], name: str, arguments: argparse.Namespace) -> pd.DataFrame:
    studies = max(round(arguments.share * designs["AUDIT"][name][2]), 1)
    frame, *truths = designs["make"](name, seed=arguments.seed, studies=studies)
    found = {"default": effects(frame, ESTIMANDS)}
    found["auto"] = [effects(frame, [estimand], method="auto", estimand=estimand)[0] for estimand in ESTIMANDS]
    if arguments.remedies:
        found["no outcome named"] = effects(frame, ["ATT"], outcome=None)
        found["entropy"] = effects(frame, ["ATT"], method="entropy", estimand="ATT")
        found["splines"] = effects(frame, ["ATT"], splines=True)
        found["cap"] = effects(frame, ["ATT"], cap=0.99)
        if np.isclose(*truths, rtol=1e-9):  # these change the population, so the effect must be the same for all
            found["trim"] = effects(frame, ["ATT"], trim=(0.05, 0.95))
            found["ATO"] = effects(frame, ["ATO"])
    return pd.concat(
        judged(rows, truth, design=name, method=method, estimand=estimand)
        for method, results in found.items()
        for estimand, truth, rows in zip(ESTIMANDS, truths, results, strict=False)
    )


def report(results: pd.DataFrame, correct: list[str]) -> None:
    results["wrong"] = results.ok & ~results.covers
    summary = []
    for (estimand, method), part in results.groupby(["estimand", "method"], sort=False):
        shares = part.groupby("design")[["covers", "wrong"]].mean()
        pooled = [f"{100 * share:.1f}" for share in (part.covers.mean(), part.covers[part.ok].mean())]
        right = part.ok[part.design.isin(correct)].mean()
        summary.append([estimand, method, *pooled, shares.covers.min(), part.ok.mean(), right, shares.wrong.max()])
    figures = [
        "Covers",
        "Covers if `ok`",
        "Covers, worst design",
        "`ok`",
        "`ok`, model right",
        "`ok` and misses, worst",
    ]
    table(["Estimand", "Method", *figures], summary)

    att = results[results.estimand == "ATT"]
    flagged = att[(att.method == "default") & ~att.ok][["design", "study"]]
    followed = att[~att.method.isin(["default", "no outcome named"])].merge(flagged).groupby("method", sort=False)
    table(
        ["After an ATT that is not `ok`", "Studies", "Now `ok`", "Covers if `ok`", "`ok` and misses"],
        ([name, len(part), part.ok.mean(), part.covers[part.ok].mean(), part.wrong.mean()] for name, part in followed),
    )

    for estimand in ESTIMANDS:
        rows = []
        for name, part in results[results.estimand == estimand].groupby("design", sort=False):
            default, auto = (part[part.method == method] for method in ("default", "auto"))
            ratio = np.sqrt((auto.error**2).mean() / (default.error**2).mean())
            shares = [side[figure].mean() for side in (default, auto) for figure in ("covers", "ok", "wrong")]
            rows.append([name, len(default), *shares, f"{ratio:.2f}"])
        figures = [f"{method}{figure}" for method in ("", "auto: ") for figure in ("covers", "`ok`", "`ok` and misses")]
        table([estimand, "Studies", *figures, "RMSE, auto / default"], rows)


def acic(folder: Path) -> None:
    """The ten sets of the ACIC 2016 challenge (Dorie and others 2019) that causallib ships."""
    covariates, parts, truths = pd.read_csv(folder / "x.csv"), [], []
    for study in range(1, 11):
        drawn = pd.read_csv(folder / f"zymu_{study}.csv")
        parts.append(covariates.assign(study=study, z=drawn.z, y=drawn.y0.mask(drawn.z == 1, drawn.y1)))
        effect = drawn.mu1 - drawn.mu0
        truths.append([effect[drawn.z == 1].mean(), effect.mean()])
    rows = []
    for estimand, truth in zip(ESTIMANDS, np.transpose(truths), strict=True):
        for method in ("logit", "auto"):
            found = judged(effects(pd.concat(parts), [estimand], method=method, estimand=estimand)[0], truth)
            counts = found.error.count(), found.covers.sum(), found.ok.sum(), (found.ok & ~found.covers).sum()
            rows.append([estimand, method, *counts, f"{np.sqrt((found.error**2).mean()):.3f}"])
    table(["ACIC 2016", "Method", "Estimates", "Cover", "`ok`", "`ok` and miss", "RMSE"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--share", type=float, default=1, help="of each design's usual number of studies")
    parser.add_argument("--only", default="", help="designs with this in their name")
    parser.add_argument("--designs", default=Path(__file__).with_name("designs.py"))
    parser.add_argument("--remedies", action="store_true", help="also what messages advise, cap, and no outcome named")
    parser.add_argument("--acic", type=Path, help="only causallib's folder datasets/data/acic_challenge_2016")
    arguments = parser.parse_args()
    if arguments.acic:
        return acic(arguments.acic)
    designs, results = runpy.run_path(str(arguments.designs)), []
    for name in designs["AUDIT"]:
        if arguments.only in name:
            print(name, file=sys.stderr)
            results.append(run(designs, name, arguments))
    return report(pd.concat(results, ignore_index=True), designs["CORRECT"])


if __name__ == "__main__":
    main()
