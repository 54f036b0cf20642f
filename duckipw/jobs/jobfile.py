"""Read the TOML file that describes fits, and refuse it whole if any of them makes no sense."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from duckipw.cohorts.recipe import SOURCES, Recipe, make_recipe
from duckipw.credentials import safe_source
from duckipw.engines.duckdb import attachments
from duckipw.engines.duckdb.sources import DATA_PATH, in_folder
from duckipw.errors import InputError, did_you_mean
from duckipw.report.findings import ACCEPTED
from duckipw.spec.request import Request, make_request

FIT_KEYS = ("table", *(field.name for field in fields(Request)))


@dataclass(frozen=True)
class WantedFit:
    source: str
    reads_file: bool
    arguments: Mapping[str, Any]
    request: Request

    @property
    def target(self) -> str:
        return self.request.into or safe_source(self.source)


@dataclass(frozen=True)
class WantedReport:
    table: str
    name: str | None
    output: Path
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Job:
    database: Path
    fits: list[WantedFit]
    cohorts: list[Recipe]
    reports: list[WantedReport]
    with_sources: Path | None = None  # the job file, if it attaches any

    @property
    def opened(self) -> Path:
        """What to open, so as to see every table."""
        return self.with_sources or self.database

    @property
    def starts_from_file(self) -> bool:
        return bool(DATA_PATH.match(self.cohorts[0].events)) if self.cohorts else self.fits[0].reads_file


def read_job(path: str | os.PathLike[str]) -> Job:
    file = Path(path)
    database, keys = attachments.read_job_file(file)
    attaches = [key for key in attachments.KEYS if keys.pop(key, None)]
    try:
        if attaches and file.suffix.lower() != ".toml":
            raise InputError("The name of a job file that attaches sources must end in .toml. Rename it.")
        return replace(_job(keys, database, file.absolute().parent), with_sources=file if attaches else None)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def _job(shared: dict[str, Any], database: Path, folder: Path) -> Job:
    """Keys above the first [[fit]] hold for every fit."""
    _check_keys(shared, ("database", *attachments.KEYS, "fit", "cohort", "report", *FIT_KEYS))
    reports = shared.pop("report", [])
    cohorts = _cohorts(shared.pop("cohort", []), folder)
    sections = shared.pop("fit", [] if cohorts and not shared else {})
    sections = [sections] if isinstance(sections, dict) else sections
    if not (
        isinstance(sections, list) and (sections or cohorts) and all(isinstance(section, dict) for section in sections)
    ):
        raise InputError('Start each fit with a line [[fit]]. To name one, write name = "...".')
    fits: dict[tuple[str, str], WantedFit] = {}
    for number, section in enumerate(sections, 1):
        try:
            wanted = _wanted(shared | section, folder)
            place = (wanted.target.lower(), (wanted.request.name or "").lower())
            if fits.setdefault(place, wanted) is not wanted:
                raise InputError(f"It would replace an earlier fit on {wanted.target!r}. Give it a name of its own.")
            if wanted.request.into and sum(other == place[0] for other, _ in fits) > 1:
                raise InputError(
                    f"An earlier fit uses {wanted.target!r} already. Give into only for the first, and make this "
                    "one a named fit on that table."
                )
        except InputError as error:
            raise InputError(f"{f'Fit {number}: ' if len(sections) > 1 else ''}{error}") from error
    listed = reports if isinstance(reports, list) else [reports]
    pages = [_report(section, list(fits.values()), folder) for section in listed]
    return Job(database, list(fits.values()), cohorts, pages)


def _report(section: Any, fits: list[WantedFit], folder: Path) -> WantedReport:
    """Of the job's one fit that its table and name, if any, describe."""
    if not (isinstance(section, dict) and isinstance(section.get("output"), str)):
        raise InputError('Start each report with a line [[report]], and name its file: output = "report.html".')
    _check_keys(section, ("output", "table", "name", *ACCEPTED))
    output, table, name = (section.pop(key, None) for key in ("output", "table", "name"))
    found = [fit for fit in fits if table in (None, fit.target) and name in (None, fit.request.name)]
    found = [fit for fit in found if not fit.request.name] or found
    if len(found) != 1:
        raise InputError(f"Say which of the job's fits the report {output!r} is of, with its table and name.")
    return WantedReport(found[0].target, found[0].request.name, folder / os.path.expanduser(output), section)


def _cohorts(sections: Any, folder: Path) -> list[Recipe]:
    recipes: dict[str, Recipe] = {}
    for section in sections if isinstance(sections, list) else [sections]:
        if not (isinstance(section, dict) and "into" in section):
            raise InputError('Start each cohort with a line [[cohort]], and name its table: into = "...".')
        _check_keys(section, tuple(field.name for field in fields(Recipe)))
        paths = {name: in_folder(source, folder) for name in SOURCES if isinstance(source := section.get(name), str)}
        recipe = make_recipe(**section | paths)
        if recipes.setdefault(str(recipe.into).lower(), recipe) is not recipe:
            raise InputError(f"Two cohorts go into {recipe.into!r}. Give each a table of its own.")
    return list(recipes.values())


def _wanted(arguments: dict[str, Any], folder: Path) -> WantedFit:
    _check_keys(arguments, FIT_KEYS)
    for key in ("table", "treatment"):
        if not isinstance(arguments.get(key), str):
            raise InputError(f'Say which {key} is meant: {key} = "...".')
    source = arguments.pop("table")
    request = make_request(**arguments)
    return WantedFit(in_folder(source, folder), bool(DATA_PATH.match(source)), arguments, request)


def _check_keys(given: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"Unknown key {key!r}. {did_you_mean(key, known)}")
