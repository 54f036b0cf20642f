"""Bins that suit the scores. Twenty equal bins from 0 to 1 would put all of a rare treatment in the first."""

from dataclasses import dataclass

import numpy as np

from duckipw.errors import InputError
from duckipw.limits import MAX_BINS
from duckipw.report.findings import Findings, Row, grouped

STEPS = (1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500)  # in the finest bins; each divides MAX_BINS
MOST_BARS = 30
TAIL = 0.005  # of an arm's rows or weight, which may lie beyond the axis at each end
TOTALS = ("n_treated", "n_control", "weight_treated", "weight_control")


@dataclass(frozen=True)
class ScoreBins:
    """Bins `first` to `last`, counted from 1, of `bins` equal ones."""

    bins: int
    first: int
    last: int

    @property
    def edges(self) -> np.ndarray:
        return np.arange(self.first - 1, self.last + 1) / self.bins

    def holds(self, row: Row) -> bool:
        return self.first <= self._bin_of(row) <= self.last

    def sums(self, rows: list[Row], name: str) -> np.ndarray:
        """A column that adds up, from rows of these bins or of finer ones."""
        inside = [row for row in rows if self.holds(row)]
        places = np.array([self._bin_of(row) - self.first for row in inside], dtype=int)
        return np.bincount(places, [row[name] or 0 for row in inside], self.last - self.first + 1)

    def _bin_of(self, row: Row) -> int:
        return int((row["score_low"] + row["score_high"]) / 2 * self.bins) + 1


def finest_overlap(findings: Findings) -> list[Row]:
    rows = findings.overall("overlap", bins=MAX_BINS)
    if not rows:
        raise InputError("No row has a score, so there is nothing to draw. ipw_diagnostics says why.")
    return rows


def choose_bins(finest: list[Row]) -> ScoreBins:
    """The whole range of the scores, unless their tails alone would take up most of the axis."""
    whole = [row["bin"] for row in finest]
    bulk = []
    for rows in grouped(finest, "treated").values():
        for name in TOTALS:
            running = np.cumsum([row[name] or 0 for row in rows])
            if 0 < running[-1] < np.inf:
                bulk += [rows[k]["bin"] for k in np.searchsorted(running / running[-1], [TAIL, 1 - TAIL])]
    kept = bulk if bulk and np.ptp(bulk) < np.ptp(whole) / 2 else whole
    low, high = min(kept), max(kept)
    step = next(step for step in STEPS if (high - low) // step < MOST_BARS)
    return ScoreBins(MAX_BINS // step, (low - 1) // step + 1, (high - 1) // step + 1)
