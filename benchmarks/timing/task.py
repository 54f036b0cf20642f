"""What one side of a case is given. Imports nothing heavy, which would count in every process's time and memory."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import Any, TypeVar

TABLE = "campaign"
KINDS = ("index", "spend", "visits", "flag")  # the covariates take these in turn
DOSES = [-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5]
TV_COVARIATES = (
    *("TVwatch_day", "age", "sex", "marry_dummy", "child_dummy", "inc", "pmoney"),
    *("area_kanto", "area_tokai", "area_keihanshin"),
    *(f"job_dummy{k}" for k in range(1, 8)),
    *(f"fam_str_dummy{k}" for k in range(1, 5)),
)

Numbers = dict[str, Any]  # a side's results, by name: each a number or a list of numbers
Result = TypeVar("Result")


@dataclass(frozen=True)
class Data:
    rows: int
    width: int = 20  # numeric covariates
    levels: int = 0  # of one more covariate, which is text
    groups: int = 1
    arms: int = 2
    outcomes: int = 1
    log_odds: float = -0.5  # of treatment, for the average row
    ordered: bool = False  # stored by treatment, then by the first covariate
    time_step: float = 0  # with one, each row has a duration in such steps, and may be censored
    trial_share: float = 0  # about this share of the rows are in a randomised trial
    design: str = "point"  # or dose, rollout, sequence, or events for a log of orders
    periods: int = 1  # the rows of each unit
    format: str = "duckdb"
    fits: int = 0  # that the file holds before the clock starts
    tv: Path | None = None  # the TV-commercial data, in place of generated rows

    @property
    def numeric(self) -> list[str]:
        return list(TV_COVARIATES) if self.tv else [f"{KINDS[k % len(KINDS)]}_{k}" for k in range(self.width)]

    @property
    def covariates(self) -> list[str]:
        return self.numeric + ["store"] * bool(self.levels)

    @property
    def outcome_names(self) -> list[str]:
        return ["revenue", *(f"revenue_{k}" for k in range(1, self.outcomes))]

    @property
    def roles(self) -> dict[str, Any]:
        return {"treatment": "arm", "covariates": self.covariates, "outcome": "revenue"}


def _cpu_seconds() -> float:
    return process_time() + os.times().children_user + os.times().children_system


class Clock:
    """Runs from its creation."""

    def __init__(self, cpu: bool = False) -> None:
        self.now = _cpu_seconds if cpu else perf_counter
        self.started, self.correction = self.now(), 0.0
        self.settled: float | None = None

    def seconds(self) -> float:
        return self.settled or self.now() - self.started + self.correction

    @contextmanager
    def scaled(self, factor: float) -> Iterator[None]:
        """Count the block's time this many times; 0 leaves it out."""
        started = self.now()
        yield
        self.correction += (factor - 1) * (self.now() - started)

    def median_of(self, runs: int, work: Callable[[], Result]) -> Result:
        """For work too short to time once: after a warm-up, its median becomes the side's whole time."""
        result, times = work(), []
        for _ in range(runs):
            started = self.now()
            work()
            times.append(self.now() - started)
        self.settled = median(times)
        return result


@dataclass(frozen=True)
class Task:
    data: Data
    path: Path  # this side's own copy of the data
    clock: Clock = field(default_factory=Clock)

    @property
    def database(self) -> str:
        return str(self.path.with_suffix(".duckdb"))

    @property
    def source(self) -> str:
        return TABLE if self.data.format == "duckdb" else str(self.path)
