"""Did a TV commercial raise the share of people who use an app?

    python examples/tv_commercial.py q_data_x.csv [--plots FOLDER]

The data are Kato and Hoshino's sample for their article in Iwanami Data Science vol. 3 (Iwanami Shoten, 2016),
published as kato&hoshino/q_data_x.csv in https://github.com/iwanami-datascience/vol3. They state no licence, so
download the file from there.

A published tutorial analysis of them reports AUC 0.792, good balance, and an ATT of 0.026 +/- 0.013. This example
reproduces its estimate, shows three places where it differs, and goes on until the arms are balanced.
"""

import argparse
from pathlib import Path

import duckdb

import duckipw
from duckipw.files import load_file

CONFOUNDER = "TVwatch_day"
OTHERS = [
    *["age", "sex", "marry_dummy", "child_dummy", "inc", "pmoney", "area_kanto", "area_tokai", "area_keihanshin"],
    *[f"job_dummy{k}" for k in range(1, 8)],
    *[f"fam_str_dummy{k}" for k in range(1, 5)],
]


def fit_and_show(con: duckdb.DuckDBPyConnection, title: str, confounder: str, **options: str) -> duckipw.Fit:
    covariates = [confounder, *OTHERS]
    fit = duckipw.fit(con, "viewers", treatment="cm_dummy", outcome="gamedummy", covariates=covariates, **options)
    (effect,) = fit.rows("att")
    balance = next(row for row in fit.rows("balance") if row["covariate"] == CONFOUNDER)
    print(f"\n{title}")
    print(
        "  ATT {estimate:.5f}, standard error {std_error:.5f}, interval {ci_low:.4f} to {ci_high:.4f}".format(**effect)
    )
    print(
        f"  {CONFOUNDER}: SMD {balance['smd_before']:.2f} before and {round(balance['smd_after'], 2) + 0:.2f} after, "
        f"variance ratio {balance['variance_ratio_after']:.2f}"
    )
    print("  {status}: {message}".format(**effect))
    return fit


def explain_differences(fit: duckipw.Fit) -> None:
    auc = next(row["value"] for row in fit.rows("diagnostics") if row["metric"] == "auc")
    (fixed,), (sandwich,) = fit.rows("att", se="fixed"), fit.rows("att")
    (bootstrap,) = fit.rows("att", se="bootstrap", replicates=10_000)
    print(f"""  AUC {auc:.3f}

The AUC and the estimate are the published ones. Three things are not:
  1. Balance. The published SMD multiplies each control's covariate by its weight, and takes a plain mean and
     variance of the products. That shows {CONFOUNDER} going to -0.02. Weighted means show that the weights
     overshoot, and that the main confounder is about as far from balanced as before.
  2. Resampling. The published bootstrap draws only as many controls as there are treated rows
     ({fixed["n_treated"]:,} of {fixed["n_control"]:,}), for a standard error of 0.0064.
     With everyone it is {fixed["std_error"]:.4f}.
  3. Fitted scores. Both of those hold the scores fixed. Allowing for the fit gives {sandwich["std_error"]:.4f}, or
     {bootstrap["std_error"]:.4f} from 10,000 bootstrap replicates. Elsewhere the gap can be twofold.""")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="the path of q_data_x.csv")
    parser.add_argument("--plots", type=Path, help="a folder for the love plots and the calibration plot")
    given = parser.parse_args(arguments)

    with duckdb.connect() as con:
        load_file(con, given.data, "viewers")
        logistic = fit_and_show(con, "Logistic weights, as published", CONFOUNDER)
        explain_differences(logistic)

        exactly = {"method": "entropy", "estimand": "ATT"}
        fit_and_show(con, "Means balanced exactly", CONFOUNDER, name="means", **exactly)
        finished = fit_and_show(con, "Its shape balanced too", f"spline({CONFOUNDER})", name="shape", **exactly)
        print("\nOnce the arms watch as much TV, most of the published effect is gone, and the interval holds zero.")

        if given.plots:
            given.plots.mkdir(parents=True, exist_ok=True)
            logistic.plot("calibration").savefig(given.plots / "calibration.png")
            logistic.plot("love").savefig(given.plots / "love_logistic.png")
            finished.plot("love").savefig(given.plots / "love_finished.png")
            print(f"The plots are in {given.plots}.")


if __name__ == "__main__":
    main()
