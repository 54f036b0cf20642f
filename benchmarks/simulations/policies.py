"""Do the intervals of ipw_policy and ipw_uplift cover? Prints, for each question, the share that hold the truth.

python benchmarks/simulations/policies.py [--studies N] [--rows N] [--only TEXT]
"""

import argparse
import logging

import duckdb
import numpy as np
import pandas as pd

import duckipw

RULE, BINS, BATCH = "x > 0.3", 5, 100
AIPW = {"estimator": "aipw"}
# Each design: how the data differ from the plain ones, the fit's arguments and the call's.
DESIGNS = {
    "plain": ({}, {}, {}),
    "doubly robust": ({}, {"outcome_model": "linear"}, AIPW),
    "large effects": ({"strength": 8}, {"outcome_model": "linear"}, AIPW),
    "entropy": ({}, {"method": "entropy", "estimand": "ATE"}, {}),
    "clusters": ({"size": 10}, {"cluster": "home"}, {}),
    "bootstrap": ({}, {}, {"se": "bootstrap", "replicates": 200}),
    "conversions": ({"binary": True}, {}, {}),
    "never sent": ({"opt_outs": True}, {}, {}),
    "wrong score": ({"curved": True}, {}, {}),
    "wrong score, doubly robust": ({"curved": True}, {"outcome_model": "linear"}, AIPW),
}


def make(rows, seed, strength=1, size=1, binary=False, opt_outs=False, curved=False) -> pd.DataFrame:
    """`net` is what treating a row truly earns. The rule never treats those who opted out."""
    rng = np.random.default_rng(seed)
    home = np.arange(rows) // size
    x = (rng.normal(size=rows) + rng.normal(size=rows)[home]) / 2**0.5
    u, flag = rng.normal(size=rows), rng.integers(0, 2, rows)
    opted_out = opt_outs & (x < 0) & (rng.random(rows) < 0.4)
    logit = -0.3 + 0.5 * x + 0.4 * u + 0.3 * flag + curved * 0.6 * u * np.sign(x - 0.3)
    z = (rng.random(rows) < 1 / (1 + np.exp(-logit))) & ~opted_out
    if binary:
        effect, price = 0.04 + 0.03 * np.tanh(x), 0.02 + 0.02 * flag
        y = rng.random(rows) < 0.06 + 0.03 * np.tanh(u + x) + z * effect
    else:
        effect, price = strength * (0.5 + 0.6 * x + 0.3 * u), 0.3 + 0.4 * flag
        y = 3 + x + u + z * effect + rng.normal(size=rows) + 0.7 * rng.normal(size=rows)[home]
    known = {"x": x, "u": u, "flag": flag, "opted_out": opted_out, "price": price, "home": home}
    return pd.DataFrame(known | {"z": z, "y": y.astype(float), "net": effect - price})


def truths(everyone: pd.DataFrame) -> dict[str, float]:
    treats, place = everyone.eval(RULE), everyone.x.rank(ascending=False, pct=True)
    gained = {"nobody": treats, "everybody": treats - 1, "today": treats.astype(int) - everyone.z}
    gained |= {f"top {k}/{BINS}": place <= k / BINS for k in range(1, BINS + 1)}
    return {name: (change * everyone.net).mean() for name, change in gained.items()}


def answers(frame: pd.DataFrame, request: dict, call: dict) -> pd.DataFrame:
    """Each study is a group of one fit."""
    covariates = ["x", "u", "flag", *["opted_out"] * bool(frame.opted_out.any())]
    with duckdb.connect() as con:
        con.execute("CREATE TABLE t AS FROM frame")
        fit = duckipw.fit(con, "t", treatment="z", covariates=covariates, outcome="y", by="study", **request)
        rules = fit.policy(rule_sql=RULE, cost="price", **call).df()
        curves = fit.uplift(rank_sql="x", bins=BINS, cost="price", **call).df()
    columns = ["estimate", "std_error", "ci_low", "ci_high", "status"]
    found = [rules[columns].assign(question="nobody")]
    for other in ("everybody", "today"):
        own = [f"vs_{other}", *(f"vs_{other}_{name}" for name in columns[1:])]
        found.append(rules[own].set_axis(columns, axis=1).assign(question=other))
    return pd.concat([*found, curves[columns].assign(question=[f"top {k}/{BINS}" for k in curves.bin])])


def summary(same: pd.DataFrame) -> pd.Series:
    covers, ok = (same.ci_low <= same.truth) & (same.truth <= same.ci_high), same.status == "ok"
    return pd.Series(
        {
            "covered": covers[same.estimate.notna()].mean(),
            "ok": ok.mean(),
            "covered if ok": covers[ok].mean(),
            "error / spread": same.std_error.mean() / same.estimate.std(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--rows", type=int, default=2_000)
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    logging.getLogger("duckipw").setLevel(logging.ERROR)
    for name, (data, request, call) in DESIGNS.items():
        if args.only not in name:
            continue
        batches = (range(first, min(first + BATCH, args.studies)) for first in range(0, args.studies, BATCH))
        studies = (pd.concat(make(args.rows, k, **data).assign(study=k) for k in batch) for batch in batches)
        found = pd.concat([answers(frame, request, call) for frame in studies], ignore_index=True)
        found["truth"] = found.question.map(truths(make(4_000_000, 10**6, **data)))
        table = found.groupby("question", sort=False).apply(summary)
        print(f"{name}\n{table.round(3).T.to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
