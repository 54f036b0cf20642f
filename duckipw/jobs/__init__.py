"""For schedulers: `run` keeps the fits of a TOML file up to date, and `check` says whether to trust them."""

from duckipw.jobs.checking import Finding, check
from duckipw.jobs.running import Step, run

__all__ = ["Finding", "Step", "check", "run"]
