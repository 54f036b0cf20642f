"""`run`: make the fits of a TOML file, unless nothing changed."""

import os
from dataclasses import asdict, dataclass

import duckdb

from duckipw import api, cohorts, inventory
from duckipw.engines.base import Progress
from duckipw.engines.duckdb import finding
from duckipw.engines.duckdb.connections import connected, create_database, transaction
from duckipw.engines.duckdb.results import DuckFit
from duckipw.errors import InputError, IpwError
from duckipw.jobs import freshness
from duckipw.jobs.jobfile import Job, WantedFit, read_job


@dataclass(frozen=True)
class Step:
    table: str  # as the macros name it
    fit: str | None
    refitted: bool
    reason: str

    def __str__(self) -> str:
        return f"{inventory.label(self.table, self.fit)}: {'fitted' if self.refitted else 'skipped'} ({self.reason})"


class BuildStep(Step):
    """For a cohort, or for a report, whose path stands for the table."""

    def __str__(self) -> str:
        return f"{self.table}: {'built' if self.refitted else 'skipped'} ({self.reason})"


def run(path: str | os.PathLike[str], force: bool = False, progress: Progress | None = None) -> list[Step]:
    """Make each fit that the file describes, in order, unless it is already there for the same data.

    Cohorts come first, and reports last. Without a cohort, the database is opened for writing only if there is
    something to fit. Each cohort and each fit is a transaction of its own.
    """
    job = read_job(path)
    if job.database.exists() or not (job.starts_from_file or job.with_sources):
        return _run(job, force, progress)
    create_database(job.database).close()
    try:
        return _run(job, force, progress)
    except BaseException:
        with inventory.read_only(job.database) as con:
            empty = not con.execute("FROM duckdb_tables()").fetchall()
        if empty:
            job.database.unlink()
        raise


def _run(job: Job, force: bool, progress: Progress | None) -> list[Step]:
    steps: list[Step] = []
    for recipe in job.cohorts:
        made = cohorts.cohort(job.opened, **asdict(recipe))
        reason = " ".join(["new rows." if made.written else "nothing changed.", *made.notes]).removesuffix(".")
        steps.append(BuildStep(str(recipe.into), None, made.written, reason))
    steps += _run_fits(job, force, progress)
    for report in job.reports:
        with inventory.read_only(job.database) as con:
            api.load(con, report.table, report.name).report(report.output, **report.arguments)
        steps.append(BuildStep(str(report.output), report.name, True, f"the report of {report.table}"))
    return steps


def _run_fits(job: Job, force: bool, progress: Progress | None) -> list[Step]:
    steps: list[Step] = []
    reason = None
    with inventory.read_only(job.opened) as con:
        for wanted in job.fits:
            if reason := "forced" if force else _reason_to_fit(con, wanted):
                break
            steps.append(_step(con, wanted, None))
    if reason is None:
        return steps
    with connected(job.opened) as con:
        remaining = job.fits[len(steps) :]
        for place, wanted in enumerate(remaining):
            if place and not force:  # only now, since a fit may read what the one before it wrote
                reason = _reason_to_fit(con, wanted)
            if reason:
                _fit(con, wanted, remaining[place + 1 :], progress)
            steps.append(_step(con, wanted, reason))
    return steps


def _step(con: duckdb.DuckDBPyConnection, wanted: WantedFit, reason: str | None) -> Step:
    fit = _stored(con, wanted)
    table = fit.table if fit and fit.stored.record.get("view") else wanted.target
    return Step(table, wanted.request.name, reason is not None, reason or "nothing changed")


def _fit(con: duckdb.DuckDBPyConnection, wanted: WantedFit, later: list[WantedFit], progress: Progress | None) -> None:
    try:
        with transaction(con):
            # Their columns would keep the copy from being rebuilt, and they are about to be made again.
            for other in later if wanted.request.into else []:
                if other.request.name and other.target.lower() == wanted.target.lower() and _stored(con, other):
                    api.drop(con, other.target, other.request.name)
            api.fit(con, wanted.source, progress=progress, **wanted.arguments)
    except IpwError as error:
        raise type(error)(f"{inventory.label(wanted.target, wanted.request.name)}: {error}") from error


def _stored(con: duckdb.DuckDBPyConnection, wanted: WantedFit) -> DuckFit | None:
    try:
        return DuckFit(con, finding.find_fit(con, wanted.target, wanted.request.name))
    except InputError:
        return None


def _reason_to_fit(con: duckdb.DuckDBPyConnection, wanted: WantedFit) -> str | None:
    if not (fit := _stored(con, wanted)):
        return "new"
    changed = [key for key, value in wanted.request.described().items() if fit.request.get(key) != value]
    if changed and not fit.stored.is_outdated:
        return f"{', '.join(changed)} changed"
    problem = freshness.problem(fit, wanted.source)
    return problem.reason if problem else None
