"""What select_covariates returns."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from duckipw.errors import listing
from duckipw.selection.timing import AFTERWARDS, CHECK

WIDTH = 120


@dataclass(frozen=True, repr=False)
class Selection:
    """Iterating gives the covariates, so it can be passed to `fit` as they are."""

    covariates: list[str]
    rows: list[dict[str, Any]]  # one for each candidate: candidate, outcome_r2, treatment_r2, decision, reason
    # The rest describes the trial fit.
    status: str
    message: str
    auc: float | None
    balance: list[dict[str, Any]]  # the rows of ipw_balance
    calibration: list[dict[str, Any]]  # the rows of ipw_calibration
    n_rows: int
    n_trial_rows: int

    def __iter__(self) -> Iterator[str]:
        return iter(self.covariates)

    def __len__(self) -> int:
        return len(self.covariates)

    @property
    def max_abs_smd(self) -> float | None:
        return max((abs(row["smd_after"]) for row in self.balance if row["smd_after"] is not None), default=None)

    @property
    def summary(self) -> str:
        sampled = f"a sample of {self.n_trial_rows:,} of the" if self.n_trial_rows < self.n_rows else "all"
        later = [row["candidate"] for row in self.rows if row["reason"].endswith(AFTERWARDS)]
        left_out = f"Left out as probably recorded after the treatment: {listing(later)}. " if later else ""
        if doubted := [row["candidate"] for row in self.rows if CHECK in row["reason"]]:
            left_out += f"Kept, but to be excluded if recorded after the treatment: {listing(doubted)}. "
        return (
            f"Kept {len(self)} of {len(self.rows)} candidates. Trial fit on {sampled} {self.n_rows:,} rows: "
            f"AUC {_figure(self.auc, 3)}, largest |SMD| {_figure(self.max_abs_smd, 3)}, status {self.status}. "
            f"{self.message} {left_out}"
            "No check can show that a column was recorded before treatment, or that every "
            "confounder was measured."
        )

    def __repr__(self) -> str:
        width = max(len("candidate"), *(len(row["candidate"]) for row in self.rows))
        lines = [f"{'candidate':{width}}  outcome R2  treatment R2  decision  reason"]
        for row in self.rows:
            figures = f"{_figure(row['outcome_r2'], 4):>10}  {_figure(row['treatment_r2'], 4):>12}"
            start = f"{row['candidate']:{width}}  {figures}  {row['decision']:8}  "
            room = max(WIDTH - len(start), 40)
            lines.append(start + f"\n{' ' * len(start)}".join(textwrap.wrap(row["reason"], room)))
        return "\n".join([*lines, "", textwrap.fill(self.summary, WIDTH), f"covariates={self.covariates!r}"])


def _figure(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
