"""The rows of the table: the work, who does it on which data, and the target."""

from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any

from timing.task import Data

SMALL = 10_000  # rows; --scale shrinks no table below this
GROUP_ROWS = 2_000
MIN_LEVEL_ROWS = 200


class Imports(Enum):
    NEITHER = "no"
    OURS = "duckipw's only"  # those that its calls trigger, after `import duckdb, duckipw`
    BOTH = "both sides'"


@dataclass(frozen=True)
class Target:
    speedup: float = 0  # the peer's time over ours
    memory_ratio: int = 0  # the peer's peak memory over ours
    gigabytes: int = 0


@dataclass(frozen=True)
class Side:
    function: str  # in ours.py or peers.py
    data: Data
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    title: str
    ours: Side
    peer: Side
    target: Target
    imports: Imports = Imports.NEITHER
    tolerances: dict[str, float] = field(default_factory=dict)  # where the sides draw or search differently
    on_request: bool = False


TWICE = Target(2)


def paired(work: str, data: Data, ours: str, peer: str, target: Target = TWICE, given: Any = None, **rest: Any) -> Case:
    """Both sides on the same data, each `given` the same options."""
    sides = Side(f"ours.{ours}", data, given or {}), Side(f"peers.{peer}", data, given or {})
    return Case(work.format(size=size(data)), *sides, target, **rest)


def job(work: str, data: Data, peer: str = "job", target: Target = TWICE, **given: Any) -> Case:
    return paired(f"Whole job, {{size}}{work and ', '}{work}", data, "job", peer, target, given)


def size(data: Data) -> str:
    rows = f"{data.rows / 1e6:g}M" if data.rows >= 1e6 else f"{data.rows / 1e3:g}k"
    return f"{rows} × {len(data.numeric)}"


def cases(scale: float, tv: Path | None) -> dict[str, Case]:
    small = Data(SMALL)
    medium, large, huge = (Data(max(SMALL, round(rows * scale))) for rows in (1e6, 1e7, 1e8))
    small_fitted, medium_fitted, large_fitted = (replace(data, fits=1) for data in (small, medium, large))
    crowded = replace(small, fits=max(2, round(200 * scale)))
    groups, levels = max(2, round(1_000 * scale)), min(2_000, medium.rows // MIN_LEVEL_ROWS)
    grouped = Data(groups * GROUP_ROWS, groups=groups)
    by_group = f"Fit and ATT, {groups:,} groups × {GROUP_ROWS:,} rows × 20, against a"
    small_att = "`ipw_att`, {size}, binding included,"

    found = {
        "job-10m": job("", large, target=Target(8, memory_ratio=6)),
        "job-1m": replace(job("", medium, target=Target(4)), imports=Imports.OURS),
        "job-10k": job("", small, target=Target()),
        "bootstrap": paired(
            "1,000 replicates, {size}, against NumPy's Poisson bootstrap (scaled from 20 replicates)",
            large_fitted, "bootstrap", "poisson_bootstrap", Target(400), {"replicates": 1_000},
            tolerances={"std_error": 0.1, "replicate_sd": 1.0},
        ),
        "tv": paired(
            "10,000 replicates on the TV-commercial data, against a pandas resampling loop",
            replace(small_fitted, tv=tv and tv.resolve()), "bootstrap", "resampling_loop", Target(20),
            {"replicates": 10_000}, tolerances={"std_error": 0.05, "replicate_sd": 0.05},
        ),
        "att-10m": paired(
            "`ipw_att`, {size}, against a plain scan of its columns", large_fitted, "warm_att", "scan", Target(1 / 4)
        ),
        "att-10k": paired(
            f"{small_att} against statsmodels' fit", small_fitted, "warm_att", "statsmodels_fit", Target(1 / 2)
        ),
        "att-200-fits": paired(
            f"{small_att} {crowded.fits} fits in the file, against statsmodels' fit",
            crowded, "warm_att", "statsmodels_fit", Target(1 / 2),
        ),
        "att-200-vs-1": Case(
            f"`ipw_att` with {crowded.fits} fits in the file, against the same with 1 (a tenth allowed for noise)",
            Side("ours.warm_att", crowded), Side("ours.warm_att", small_fitted), Target(1 / 1.1),
        ),
        "balance": paired("`ipw_balance`, {size}", large_fitted, "balance", "balance", Target(4)),
        "diagnostics": paired("`ipw_diagnostics`, {size}", large_fitted, "diagnostics", "diagnostics", Target(4)),
        "covariates-5": job("", replace(medium, width=5)),
        "covariates-200": job("", replace(medium, width=200)),
        "levels-10": job("and text of 10 levels", replace(medium, levels=10)),
        "levels-2000": job(f"and text of {levels:,} levels", replace(medium, levels=levels)),
        "rare": job("1% treated", replace(medium, log_odds=-4.85)),
        "sorted": job("sorted by treatment and a covariate", replace(medium, ordered=True)),
        "parquet": job("from Parquet into a new table", replace(medium, format="parquet")),
        "entropy-1m": job("entropy balancing", medium, method="entropy", estimand="ATT"),
        "entropy-10m": job("entropy balancing", large, method="entropy", estimand="ATT"),
        "aipw-1m": job("AIPW", medium, outcome_model="linear"),
        "aipw-10m": job("AIPW", large, outcome_model="linear"),
        "probit": job("probit", medium, method="probit"),
        "boosting": paired(
            "Cross-fitted boosting and AIPW, {size}, both training on samples of one size",
            medium, "job", "boosting", given={"method": "boosting"}, tolerances={"estimate": 2, "std_error": 0.25},
        ),
        "clusters": job("clusters of about 5 rows", medium, cluster="customer"),
        "sample-weights": job("sampling weights", medium, sample_weight="survey_weight"),
        "three-arms": job("three arms, ATE", replace(medium, arms=3), "several_arms", control=0),
        "trim": job("trimmed and refitted", medium, trim=(0.15, 0.85)),
        "groups": paired(f"{by_group} scikit-learn loop", grouped, "groups", "scikit_learn_loop", Target(3)),
        "groups-numpy": paired(f"{by_group} NumPy Newton loop", grouped, "groups", "numpy_loop", Target(3)),
        "segments": paired(
            "ATT and worst SMD in 10 segments, {size}", medium_fitted, "att", "segments", given={"segment": "region"}
        ),
        "per": paired("ATT on a ratio of totals, {size}", medium_fitted, "att", "att", given={"per": "orders"}),
        "outcomes-20": paired("ATT on 20 outcomes, {size}", replace(medium_fitted, outcomes=20), "att", "att"),
        "sensitivity": paired(
            "`ipw_sensitivity`, {size}", medium_fitted, "sensitivity", "sensitivity",
            given={"gamma": [1.1, 1.25, 2, 3]}, tolerances={"gamma_to_vanish": 1e-3},
        ),
        "ks": paired("`ipw_balance` with KS, {size}", medium_fitted, "balance", "balance", given={"ks": True}),
        "select": paired(
            "`select_covariates`, {size}, against straight-line rankings and a trial fit", medium, "select", "select",
            tolerances={"outcome_r2": 0.05, "treatment_r2": 0.05},
        ),
        "cli-analyze": paired(
            "`duckipw analyze` on a CSV file, {size}",
            replace(medium, format="csv"), "cli_analyze", "analyze", imports=Imports.BOTH,
        ),
        "cli-job": paired(
            "Whole job as `duckipw fit`, `effect` and `balance`, {size}, against one script",
            medium, "cli_job", "job", imports=Imports.BOTH,
        ),
        "help": startup("`duckipw --help`", small, "-m", "duckipw", "--help"),
        "import": startup("`import duckipw`", small, "-c", "import duckipw"),
        # The two tables hold different rows, and share only the true effect.
        "100m": Case(
            f"Fit, ATT, bootstrap and balance with `memory_limit='1GB'`, {size(huge)}, against {size(large)}",
            Side("ours.within_memory", huge), Side("ours.within_memory", large), Target(1 / 12, gigabytes=2),
            Imports.OURS, {"estimate": 4, "std_error": 1}, on_request=True,
        ),
    }  # fmt: skip
    found |= beyond_means(medium, large)
    return {name: case for name, case in found.items() if tv or name != "tv"}


def beyond_means(medium: Data, large: Data) -> dict[str, Case]:
    """A case against a library runs on request, since that library must be installed."""

    def case(work: str, data: Data, ours: str, peer: str, target: Target, given: Any, **tolerances: float) -> Case:
        sides = Side(f"ours.{ours}", data, given), Side(f"beyond_means.{peer}", data, given)
        title = f"Fit and {work}, {size(data)}, against {peer.partition('_')[0]}"
        return Case(title, *sides, target, tolerances=tolerances, on_request=not peer.startswith("numpy"))

    times, shares = {"times": [30.0 * k for k in range(1, 13)]}, {"quantiles": [0.1, 0.25, 0.5, 0.75, 0.9]}
    found = {
        f"survival-{name}-{peer}": case(
            f"curves at 12 times, durations in {name}",
            replace(large, time_step=step),
            "curves",
            peer,
            Target(2, 2),
            times,
        )
        for name, step in (("days", 1), ("seconds", 1 / 86_400))
        for peer in ("lifelines", "survival")
    }
    trial = replace(medium, trial_share=0.1)
    return found | {
        "quantiles-numpy": case("5 quantiles", medium, "quantile_effects", "numpy_quantiles", Target(1), shares),
        "quantiles-statspai": case(
            "5 quantiles", medium, "quantile_effects", "statspai_quantiles", TWICE, shares, estimate=1, std_error=0.7
        ),
        "quantiles-10m": case("5 quantiles", large, "quantile_effects", "numpy_quantiles", Target(1, 2), shares),
        "trial-numpy": case("`in_trial`", trial, "transport", "numpy_transport", Target(1), {}),
        "trial-zepid": case("`in_trial`", trial, "transport", "zepid_transport", TWICE, {}, difference=0.05),
        "trial-statspai": case("`in_trial`", trial, "transport", "statspai_transport", TWICE, {}, difference=0.05),
        "trial-10m": case(
            "`in_trial`", replace(large, trial_share=0.1), "transport", "numpy_transport", Target(1, 2), {}
        ),
    }


def startup(work: str, data: Data, *arguments: str) -> Case:
    ours, peer = (Side("ours.startup", data, {"arguments": given}) for given in (arguments, ("-c", "import duckdb")))
    return Case(f"{work}, against `import duckdb`", ours, peer, Target(1 / 2), Imports.BOTH)
