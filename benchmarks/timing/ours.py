"""duckipw's side of each case, through Python, SQL or the command line."""

import json
import logging
import subprocess
import sys
from importlib import import_module
from typing import Any

import duckdb

import duckipw
from timing import cohorts
from timing.task import DOSES, TABLE, Numbers, Task

logging.getLogger("duckipw").setLevel(logging.ERROR)

Rows = list[dict[str, Any]]
EFFECT = ("estimate", "std_error")
LEARNED = ("auto", "boosting")
PANEL = {"unit": "unit", "time": "period"}
BALANCE = ("smd_before", "smd_after", "variance_ratio_after")


def preload(options: dict[str, Any]) -> None:
    """What duckipw would import on first use."""
    for module in ("api", "engines.duckdb.store", *["fitting.learners"] * (options.get("method") in LEARNED)):
        import_module(f"duckipw.{module}")
    if options.get("method") == "probit":
        import_module("scipy.special")


def job(task: Task, **options: Any) -> Numbers:
    into = None if task.source == TABLE or "write_scores" in options else TABLE
    estimand = "ate" if task.data.arms > 2 else "att"
    with duckdb.connect(task.database) as con:
        fit = duckipw.fit(con, task.source, into=into, **task.data.roles, **options)
        effect = fit.rows(estimand, estimator="aipw" if "outcome_model" in options else None)
        return _effect(effect) | _columns(fit.rows("balance", estimand=estimand), *BALANCE)


def curves(task: Task, times: list[float]) -> Numbers:
    with duckdb.connect(task.database) as con:
        fit = duckipw.fit(con, TABLE, **task.data.roles | {"outcome": None})
        rows = fit.rows("survival", duration="days", event="churned", times=times)
        return _columns(rows[: len(times)], "mean_treated", "mean_control")


def quantile_effects(task: Task, quantiles: list[float]) -> Numbers:
    with duckdb.connect(task.database) as con:
        fit = duckipw.fit(con, TABLE, **task.data.roles | {"outcome": None})
        rows = fit.rows("quantiles", outcome="revenue", quantiles=quantiles)
        return _columns(rows, "quantile_treated", "quantile_control", *EFFECT)


def transport(task: Task) -> Numbers:
    with duckdb.connect(task.database) as con:
        fit = duckipw.fit(con, TABLE, in_trial="tested", **task.data.roles)
        return _effect(fit.rows("ate")) | _columns(fit.rows("balance"), *BALANCE)


def rollout(task: Task) -> Numbers:
    with duckdb.connect(task.database) as con:
        fit = duckipw.fit(con, TABLE, design="rollout", **PANEL, **task.data.roles)
        return _effect([row for row in fit.rows("event_study") if row["event_time"] >= 0])


def dose(task: Task) -> Numbers:
    with duckdb.connect(task.database) as con:
        rows = duckipw.fit(con, TABLE, design="dose", **task.data.roles).rows("dose_response", doses=DOSES)
    return _columns(rows, "std_error") | {"estimate": [row["mean"] for row in rows], "middle": rows[3]["mean"]}


def sequence(task: Task) -> Numbers:
    """The effect of one more treated period."""
    roles = task.data.roles | {"covariates": ["period", *task.data.covariates]}
    with duckdb.connect(task.database) as con:
        fit = duckipw.fit(con, TABLE, design="sequence", **PANEL, **roles)
        return _effect(fit.rows("regimes", model="cumulative", regimes="0" * task.data.periods)[2:3])


def cohort(task: Task) -> Numbers:
    with task.clock.scaled(0):
        build = duckipw.cohort  # imported on first use
    tables = {"events": "orders", "exposures": "sends", "campaign": "mailing", "sent": "sent_at"}
    return cohorts.built(
        task, lambda con: build(con, TABLE, unit="id", time="placed", value="amount", horizon=28, **tables)
    )


def groups(task: Task) -> Numbers:
    with duckdb.connect(task.database) as con:
        return _columns(duckipw.fit(con, TABLE, by="wave", **task.data.roles).rows("att"), *EFFECT)


def within_memory(task: Task) -> Numbers:
    with duckdb.connect(task.database, config={"memory_limit": "1GB"}) as con:
        fit = duckipw.fit(con, TABLE, **task.data.roles)
        fit.rows("att", se="bootstrap")
        fit.rows("balance")
        return _columns(fit.rows("att"), *EFFECT)


def select(task: Task) -> Numbers:
    with task.clock.scaled(0):
        select_covariates = duckipw.select_covariates  # imported on first use
    found = select_covariates(task.database, TABLE, treatment="arm", outcome="revenue", candidates=task.data.numeric)
    rows = sorted(found.rows, key=lambda row: task.data.numeric.index(row["candidate"]))
    return _columns(rows, "outcome_r2", "treatment_r2")


def att(task: Task, **arguments: Any) -> Numbers:
    return _columns(_macro(task, "att", outcome=task.data.outcome_names, **arguments), *EFFECT, "max_abs_smd")


def warm_att(task: Task) -> Numbers:
    with duckdb.connect(task.database, read_only=True) as con:
        rows = task.clock.median_of(9, lambda: _fetch(con, f"SELECT * FROM ipw_att('{TABLE}')"))
    return _columns(rows, *EFFECT, "n_treated")


def bootstrap(task: Task, replicates: int) -> Numbers:
    found = _columns(_macro(task, "att", se="bootstrap", replicates=replicates), *EFFECT)
    return found | {"replicate_sd": found["std_error"]}


def balance(task: Task, **arguments: Any) -> Numbers:
    return _columns(_macro(task, "balance", **arguments), *BALANCE, *["ks_before", "ks_after"] * ("ks" in arguments))


def diagnostics(task: Task) -> Numbers:
    return {row["metric"]: row["value"] for row in _macro(task, "diagnostics") if row["value"] is not None}


def sensitivity(task: Task, gamma: list[float]) -> Numbers:
    return _columns(_macro(task, "sensitivity", gamma=gamma), "bound_low", "bound_high", "gamma_to_vanish")


def roi(task: Task, **arguments: Any) -> Numbers:
    return _columns(_macro(task, "roi", **arguments), "roi", "roi_ci_low")


def policy(task: Task, **arguments: Any) -> Numbers:
    return _columns(_macro(task, "policy", **arguments), *EFFECT, "vs_everybody", "vs_everybody_std_error")


def uplift(task: Task, **arguments: Any) -> Numbers:
    return _columns(_macro(task, "uplift", **arguments), *EFFECT)


def cli_job(task: Task) -> Numbers:
    _python("-m", "duckipw", "fit", task.database, TABLE, *_role_flags(task))
    effect, smds = _cli("effect", task.database, TABLE, "--estimand", "att"), _cli("balance", task.database, TABLE)
    return _columns(effect, *EFFECT) | _columns(smds, *BALANCE)


def cli_analyze(task: Task) -> Numbers:
    return _columns(_cli("analyze", task.source, *_role_flags(task)), *EFFECT, "max_abs_smd")


def startup(task: Task, arguments: tuple[str, ...]) -> Numbers:
    task.clock.median_of(9, lambda: _python(*arguments))
    return {}


def _macro(task: Task, name: str, **arguments: Any) -> Rows:
    """As a SQL client would call it, on a file that it has just opened."""
    named = "".join(f", {argument} := {value!r}" for argument, value in arguments.items())
    with duckdb.connect(task.database, read_only=True) as con:
        return _fetch(con, f"SELECT * FROM ipw_{name}('{TABLE}'{named})")


def _fetch(con: duckdb.DuckDBPyConnection, query: str) -> Rows:
    names = [column[0] for column in con.execute(query).description]
    return [dict(zip(names, row, strict=True)) for row in con.fetchall()]


def _columns(rows: Rows, *names: str) -> Numbers:
    return {name: [row[name] for row in rows if row[name] is not None] for name in names}


def _effect(rows: Rows) -> Numbers:
    """A peer without a standard error gives its estimate as `difference`."""
    return _columns(rows, *EFFECT) | {"difference": [row["estimate"] for row in rows]}


def _role_flags(task: Task) -> list[str]:
    return ["--treatment", "arm", "--outcome", "revenue", "--covariates", ",".join(task.data.covariates)]


def _cli(*arguments: str) -> Rows:
    return json.loads(_python("-m", "duckipw", *arguments, "--format", "json"))


def _python(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout
