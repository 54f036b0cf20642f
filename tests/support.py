"""Data and small conveniences that the tests share."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import duckipw
from duckipw.quoting import literal
from duckipw.spec.calls import effects

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"
needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="R's reference answers are not here")
COVARIATES = ["x", "flag", "region"]
# The macros that a plain fit of `campaign` answers, with the arguments that each needs.
CALLS = {name: {} for name in effects.MACROS} | {
    "heterogeneity": {"segment": "region"},
    "placebo": {"outcome": "id"},
    "policy": {"rule_sql": "x > 0"},
    "uplift": {"rank_sql": "x", "bins": 2},
    "quantiles": {},
    "roi": {"cost": 0.5},
}


def sql_call(macro, table="t"):
    named = "".join(f", {name} := {literal(value)}" for name, value in CALLS[macro].items())
    return f"ipw_{macro}('{table}'{named})"


def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def campaign(rows=2000, seed=0):
    """A confounded campaign whose logistic model on COVARIATES is right, with an effect of 1 for everyone."""
    rng = np.random.default_rng(seed)
    x, flag = rng.normal(size=rows), rng.integers(0, 2, rows)
    region = rng.choice(["east", "north", "west"], rows)
    z = rng.random(rows) < 1 / (1 + np.exp(0.4 - 0.6 * x - 0.4 * flag + 0.5 * (region == "west")))
    y = 5 + z + 1.5 * x + flag + (region == "west") + rng.normal(size=rows)
    return pd.DataFrame({"id": range(rows), "z": z.astype(int), "x": x, "flag": flag, "region": region, "y": y})


def load(con, frame, table="t"):
    con.register("_frame", frame)
    con.execute(f"CREATE OR REPLACE TABLE {table} AS FROM _frame")
    con.unregister("_frame")


def fit(con, frame=None, table="t", **arguments):
    """Load `frame`, if given, and fit with the names that `campaign` uses."""
    if frame is not None:
        load(con, frame, table)
    return duckipw.fit(con, table, **{"treatment": "z", "covariates": COVARIATES, "outcome": "y", **arguments})


def one(fitted, macro="att", **arguments):
    (row,) = fitted.rows(macro, **arguments)
    return flat(row)


def flat(row):
    """With its reasons as one text, since approx takes no list."""
    return {name: " ".join(value) if isinstance(value, list) else value for name, value in row.items()}


def without_remedy(row):
    """The last remedy is method='auto' only where that method can be used, and says what it needs there."""
    if not row.get("message"):
        return row
    remedies = " Refit with method='auto'| Add what is named| Add rows, refit with trim"
    codes = row.get("reasons") or ()
    codes = [code for code in (codes.split() if isinstance(codes, str) else codes) if code != "advice"]
    return row | {"message": re.split(remedies, row["message"])[0], "reasons": " ".join(codes)}
