"""The rows of the table: the work, and who does it on which data."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from timing.task import Data

SMALL = 10_000  # rows; --scale shrinks no table below this
GROUP_ROWS = 2_000
MIN_LEVEL_ROWS = 200
BY_HAND = "By hand"
# Each library's name, and the module that is imported before the clock starts.
LIBRARIES = {
    "causal-curve": "causal_curve",
    "causallib": "causallib.estimation",
    "diff-diff": "diff_diff",
    "DoubleML": "doubleml",
    "lifelines": "lifelines",
    "statsmodels": "statsmodels.api",
    "StatsPAI": "statspai",
    "survival": "survival",
    "zEpid": "zepid",
}
SUMMARY = [
    *("job-10k", "job-1m", "job-10m", "no-scores-10m", "in-place-10m", "att-10m", "cli-job", "cli-analyze"),
    *("causallib", "statsmodels", "auto", "boosting", "levels-2000", "groups", "select", "sensitivity", "roi"),
    *("policy", "uplift", "survival-days", "survival-seconds", "quantiles", "trial-statspai", "rollout", "dose"),
    *("sequence", "cohort"),
]


@dataclass(frozen=True)
class Side:
    function: str  # as module.name, in this package
    data: Data
    options: dict[str, Any] = field(default_factory=dict)
    library: str | None = None


@dataclass(frozen=True)
class Case:
    title: str
    against: str
    ours: Side
    peer: Side
    tolerances: dict[str, float] = field(default_factory=dict)  # where the sides draw or search differently
    imports: bool = False  # whether they are timed


def paired(work: str, data: Data, ours: str, peer: str, against: str = BY_HAND, given: Any = None, **rest: Any) -> Case:
    """Both sides on the same data, each `given` the same options."""
    library = LIBRARIES.get(against)
    function = peer if "." in peer else f"{'libraries' if library else 'peers'}.{peer}"
    sides = Side(f"ours.{ours}", data, given or {}), Side(function, data, given or {}, library)
    return Case(work.format(size=size(data)), against, *sides, **rest)


def job(work: str, data: Data, peer: str = "job", **given: Any) -> Case:
    return paired(f"Whole job, {{size}}{work and ', '}{work}", data, "job", peer, given=given)


def size(data: Data) -> str:
    rows = f"{data.rows / 1e6:g}M" if data.rows >= 1e6 else f"{data.rows / 1e3:g}k"
    return f"{rows} × {len(data.numeric)}" if data.width else rows


def cases(scale: float, tv: Path | None) -> dict[str, Case]:
    medium, large, huge = (Data(max(SMALL, round(rows * scale))) for rows in (1e6, 1e7, 1e8))
    found = jobs(scale, medium, large, huge) | calls(scale, medium, large, tv) | designs(medium, large, huge)
    return {name: case for name, case in found.items() if tv or name != "tv"}


def jobs(scale: float, medium: Data, large: Data, huge: Data) -> dict[str, Case]:
    groups, levels = max(2, round(1_000 * scale)), min(2_000, medium.rows // MIN_LEVEL_ROWS)
    grouped, by_group = Data(groups * GROUP_ROWS, groups=groups), f"Fit and ATT in {groups:,} groups, {{size}}"
    learned = {"estimate": 2, "std_error": 0.25}
    return {
        "job-10k": job("", Data(SMALL)),
        "job-1m": job("", medium),
        "job-10m": job("", large),
        "no-scores-10m": job("`write_scores=False`", large, write_scores=False),
        "in-place-1m": job("Parquet in place", replace(medium, format="parquet"), write_scores=False),
        "in-place-10m": job("Parquet in place", replace(large, format="parquet"), write_scores=False),
        "parquet": job("from Parquet into a new table", replace(medium, format="parquet")),
        "causallib": paired(
            "ATT and balance, {size}; the peer gives no error", medium, "job", "causallib", "causallib",
            {"write_scores": False},
        ),
        "statsmodels": paired(
            "ATT, {size}; the peer gives no error or balance", medium, "job", "statsmodels", "statsmodels",
            {"write_scores": False},
        ),
        "auto": paired(
            "`method='auto'` against boosting, {size}", medium, "job", "doubleml", "DoubleML",
            {"method": "auto", "estimand": "ATT"}, tolerances=learned,
        ),
        "boosting": paired(
            "Cross-fitted boosting and AIPW, {size}, both training on samples of one size", medium, "job", "boosting",
            given={"method": "boosting"}, tolerances=learned,
        ),
        "covariates-5": job("", replace(medium, width=5)),
        "covariates-200": job("", replace(medium, width=200)),
        "levels-10": job("and text of 10 levels", replace(medium, levels=10)),
        "levels-2000": job(f"and text of {levels:,} levels", replace(medium, levels=levels)),
        "rare": job("1% treated", replace(medium, log_odds=-4.85)),
        "sorted": job("sorted by treatment and a covariate", replace(medium, ordered=True)),
        "entropy-1m": job("entropy balancing", medium, method="entropy", estimand="ATT"),
        "entropy-10m": job("entropy balancing", large, method="entropy", estimand="ATT"),
        "aipw-1m": job("AIPW", medium, outcome_model="linear"),
        "aipw-10m": job("AIPW", large, outcome_model="linear"),
        "probit": job("probit", medium, method="probit"),
        "clusters": job("clusters of about 5 rows", medium, cluster="customer"),
        "sample-weights": job("sampling weights", medium, sample_weight="survey_weight"),
        "three-arms": job("three arms, ATE", replace(medium, arms=3), "several_arms", control=0),
        "trim": job("trimmed and refitted", medium, trim=(0.15, 0.85)),
        "groups": paired(by_group, grouped, "groups", "scikit_learn_loop", "A scikit-learn loop"),
        "groups-numpy": paired(by_group, grouped, "groups", "numpy_loop", "A NumPy loop"),
        "select": paired(
            "`select_covariates`, {size}; the peer ranks by straight lines only", medium, "select", "select",
            tolerances={"outcome_r2": 0.05, "treatment_r2": 0.05},
        ),
        "cli-job": paired(
            "CLI: `fit`, `effect` and `balance`, {size}, with imports", medium, "cli_job", "job", imports=True
        ),
        "cli-analyze": paired(
            "CLI: `analyze` on a CSV file, {size}, with imports", replace(medium, format="csv"), "cli_analyze",
            "analyze", imports=True,
        ),
        "help": startup("`duckipw --help`", "-m", "duckipw", "--help"),
        "import": startup("`import duckipw`", "-c", "import duckipw"),
        # The two tables hold different rows, and share only the true effect.
        "100m": Case(
            f"Fit, ATT, bootstrap and balance with `memory_limit='1GB'`, {size(huge)}", f"The same at {size(large)}",
            Side("ours.within_memory", huge), Side("ours.within_memory", large), {"estimate": 4, "std_error": 1},
        ),
    }  # fmt: skip


def calls(scale: float, medium: Data, large: Data, tv: Path | None) -> dict[str, Case]:
    """SQL on a table that is fitted already. The peer reads the stored scores too."""
    small, medium, large = (replace(data, fits=1) for data in (Data(SMALL), medium, large))
    crowded, priced = replace(small, fits=max(2, round(200 * scale))), {"cost": 0.5, "margin": 0.4}
    return {
        "att-10k": paired("SQL: `ipw_att`, {size}", small, "warm_att", "statsmodels_fit", "statsmodels' fit"),
        "att-10m": paired("SQL: `ipw_att`, {size}", large, "att", "att"),
        "att-scan": paired("SQL: `ipw_att`, {size}", large, "warm_att", "scan", "A plain scan of its columns"),
        "att-200-fits": Case(
            f"SQL: `ipw_att` with {crowded.fits} fits in the file", "The same with 1 fit",
            Side("ours.warm_att", crowded), Side("ours.warm_att", small),
        ),
        "bootstrap": paired(
            "SQL: 1,000 replicates, {size}", large, "bootstrap", "poisson_bootstrap", "By hand, scaled from 20",
            {"replicates": 1_000}, tolerances={"std_error": 0.1, "replicate_sd": 1.0},
        ),
        "tv": paired(
            "SQL: 10,000 replicates on the TV-commercial data", replace(small, tv=tv and tv.resolve()), "bootstrap",
            "resampling_loop", "A pandas loop", {"replicates": 10_000},
            tolerances={"std_error": 0.05, "replicate_sd": 0.05},
        ),
        "balance": paired("SQL: `ipw_balance`, {size}", large, "balance", "balance"),
        "ks": paired("SQL: `ipw_balance` with KS, {size}", medium, "balance", "balance", given={"ks": True}),
        "diagnostics": paired("SQL: `ipw_diagnostics`, {size}", large, "diagnostics", "diagnostics"),
        "segments": paired("SQL: ATT in 10 segments, {size}", medium, "att", "segments", given={"segment": "region"}),
        "per": paired("SQL: ATT on a ratio of totals, {size}", medium, "att", "att", given={"per": "orders"}),
        "outcomes-20": paired("SQL: ATT on 20 outcomes, {size}", replace(medium, outcomes=20), "att", "att"),
        "sensitivity": paired(
            "SQL: `ipw_sensitivity`, {size}", medium, "sensitivity", "sensitivity",
            given={"gamma": [1.1, 1.25, 2, 3]}, tolerances={"gamma_to_vanish": 1e-3},
        ),
        "roi": paired("SQL: `ipw_roi`, {size}", medium, "roi", "roi", given=priced),
        "policy": paired(
            "SQL: `ipw_policy`, {size}", medium, "policy", "policy", given=priced | {"rule_sql": "spend_1 > 60"}
        ),
        "uplift": paired(
            "SQL: `ipw_uplift` in 10 bins, {size}", medium, "uplift", "uplift", given=priced | {"rank_sql": "index_0"},
            tolerances={"estimate": 0.01, "std_error": 0.02},
        ),
    }  # fmt: skip


def designs(medium: Data, large: Data, huge: Data) -> dict[str, Case]:
    """Each side loads the rows and fits its models too."""
    times, shares = {"times": [30.0 * k for k in range(1, 13)]}, {"quantiles": [0.1, 0.25, 0.5, 0.75, 0.9]}
    days, seconds = replace(medium, time_step=1), replace(medium, time_step=1 / 86_400)
    trial, doses = replace(medium, trial_share=0.1), replace(medium, width=10, design="dose")
    weeks = replace(medium, width=8, design="sequence", periods=5)
    panel = replace(large, width=2, design="rollout", periods=10)
    by_day, by_second = (f"Survival at 12 times, durations in {step}, {{size}}" for step in ("days", "seconds"))
    quantiles, carried, near = "5 quantile effects, {size}", "`in_trial`, {size}", {"difference": 0.05}
    curve, regimes = "A dose's curve, {size}", "A sequence of 5 periods, {size}"
    events = "`cohort` from {size} events, with `memory_limit='1GB'`"
    return {
        "survival-days": paired(by_day, days, "curves", "lifelines", "lifelines", times),
        "survival-seconds": paired(by_second, seconds, "curves", "lifelines", "lifelines", times),
        "survival-days-survival": paired(by_day, days, "curves", "survival", "survival", times),
        "survival-seconds-survival": paired(by_second, seconds, "curves", "survival", "survival", times),
        "survival-10m": paired(by_day, replace(large, time_step=1), "curves", "lifelines", "lifelines", times),
        "quantiles": paired(quantiles, medium, "quantile_effects", "designs.quantiles", given=shares),
        "quantiles-10m": paired(quantiles, large, "quantile_effects", "designs.quantiles", given=shares),
        "quantiles-statspai": paired(
            quantiles, medium, "quantile_effects", "statspai_quantiles", "StatsPAI", shares,
            tolerances={"estimate": 1, "std_error": 0.7},
        ),
        "trial": paired(carried, trial, "transport", "designs.transport"),
        "trial-10m": paired(carried, replace(large, trial_share=0.1), "transport", "designs.transport"),
        "trial-statspai": paired(carried, trial, "transport", "statspai_transport", "StatsPAI", tolerances=near),
        "trial-zepid": paired(carried, trial, "transport", "zepid_transport", "zEpid", tolerances=near),
        "rollout": paired(
            "A roll-out's event study, 10 periods, {size}", panel, "rollout", "diff_diff", "diff-diff",
            tolerances={"estimate": 0.01, "std_error": 0.01},
        ),
        "dose": paired(curve, doses, "dose", "causal_curve", "causal-curve", tolerances={"middle": 0.05}),
        "dose-numpy": paired(curve, doses, "dose", "designs.dose", tolerances={"estimate": 1, "std_error": 0.1}),
        "sequence": paired(regimes, weeks, "sequence", "zepid_sequence", "zEpid"),
        "sequence-numpy": paired(regimes, weeks, "sequence", "designs.sequence"),
        "cohort": paired(events, replace(large, width=0, design="events"), "cohort", "cohorts.by_hand"),
        "cohort-100m": paired(events, replace(huge, width=0, design="events"), "cohort", "cohorts.by_hand"),
    }  # fmt: skip


def startup(work: str, *arguments: str) -> Case:
    sides = (Side("ours.startup", Data(SMALL), {"arguments": given}) for given in (arguments, ("-c", "import duckdb")))
    return Case(work, "`import duckdb`", *sides, imports=True)
