"""How much weight do people gain by giving up smoking, when some were lost to follow-up?

    python examples/nhefs_censoring.py nhefs.csv

The data are the extract of the NHANES I Epidemiologic Follow-up Study (US National Center for Health Statistics)
that Hernan and Robins publish with their book Causal Inference: What If (2020). The Python package causallib ships
it as NHEFS.csv. Chapter 12 finds 3.44 kg among the people who were weighed again, and 3.50 kg with censoring weights.
"""

import argparse

import duckdb

import duckipw
from duckipw.files import load_file

CURVED = ["age", "smokeintensity", "smokeyrs", "wt71"]
CATEGORIES = ["education", "exercise", "active"]
MODEL = {
    "treatment": "qsmk",
    "outcome": "wt82_71",
    "covariates": ["sex", "race", *CATEGORIES, *CURVED, *(f"{name} * {name}" for name in CURVED)],
    "categorical": CATEGORIES,
}


def show(title: str, fit: duckipw.Fit) -> None:
    (effect,) = fit.rows("ate")
    print(f"{title}: {effect['estimate']:.2f} kg ({effect['ci_low']:.2f} to {effect['ci_high']:.2f})")
    print(f"  {effect['status']}: {effect['message']}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="the path of the CSV file, with all 1,629 people")
    with duckdb.connect() as con:
        load_file(con, parser.parse_args(arguments).data, "people")

        # The effect among those who stayed, who may not be like those who left.
        con.execute("CREATE TABLE followed AS FROM people WHERE wt82_71 IS NOT NULL")
        show("Without censoring weights", duckipw.fit(con, "followed", **MODEL))

        # A second model gives each person's chance of staying, and those who stayed stand in for those like them.
        show("With censoring weights", duckipw.fit(con, "people", missing_outcome="weight", **MODEL))


if __name__ == "__main__":
    main()
