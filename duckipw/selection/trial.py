"""Steps 4 and 5: fit the chosen covariates on the sample, check the balance, and revise if it fails."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb

from duckipw import api
from duckipw.errors import FitError, InputError
from duckipw.quoting import identifier, literal
from duckipw.selection.candidates import Candidate
from duckipw.spec.design import Arms
from duckipw.spec.request import Request

MAX_REVISIONS = 2


@dataclass(frozen=True)
class Trial:
    status: str
    message: str
    auc: float | None = None  # with three arms or more, the largest of the contrasts'
    balance: list[dict[str, Any]] = field(default_factory=list)
    calibration: list[dict[str, Any]] = field(default_factory=list)

    @property
    def unbalanced(self) -> list[str]:
        return [row["covariate"] for row in self.balance if row["balanced"] is False]


def try_out(
    scratch: duckdb.DuckDBPyConnection, kept: Sequence[Candidate], request: Request, arms: Arms, rates: Sequence[float]
) -> Trial:
    """`rates` are the shares of each arm that the sample holds. Marks the candidates that need a spline."""
    listed = [
        f"CAST({c.alias} AS {'VARCHAR' if c.categorical else 'DOUBLE'}) AS {identifier(c.column.name)}" for c in kept
    ]
    listed += [
        f"{literal(arms.labels)}[_ipw_arm + 1] AS ipw_trial_treatment",
        f"1 / {literal(rates)}[_ipw_arm + 1] AS ipw_trial_weight",
        "coalesce(_ipw_y, 0) AS ipw_trial_outcome",
    ]
    scratch.execute(f"CREATE TABLE trial AS SELECT {', '.join(listed)} FROM sample")

    def attempt(splined: Sequence[Candidate]) -> Trial:
        names = {c.alias: identifier(c.column.name) for c in kept}
        names |= {c.alias: f"spline({names[c.alias]})" for c in splined}
        try:
            fit = api.fit(
                scratch,
                "trial",
                treatment="ipw_trial_treatment",
                control=arms.labels[0],
                covariates=list(names.values()),
                outcome="ipw_trial_outcome",
                sample_weight="ipw_trial_weight" if min(rates) < max(rates) else None,
                method=request.method,
                estimand=request.estimand,
                seed=request.seed,
            )
        except (FitError, InputError) as error:
            return Trial("failed", str(error))
        verdicts = fit.rows((request.estimand or "ATT").lower())
        verdict = next((row for row in verdicts if row["status"] != "ok"), verdicts[0])
        aucs = [row["value"] for row in fit.rows("diagnostics") if row["metric"] == "auc" and row["value"] is not None]
        auc = max(aucs, default=None)
        return Trial(verdict["status"], verdict["message"], auc, fit.rows("balance"), fit.rows("calibration"))

    bendable = [c for c in kept if not c.categorical and len({*c.quartiles}) > 1 and c.levels > 2]
    splined = [c for c in bendable if c.explains["treatment"].is_curved and c.explains["outcome"].is_curved]
    trial = attempt(splined)
    for _ in range(MAX_REVISIONS):
        more = [c for c in bendable if c.column.name in trial.unbalanced and c not in splined]
        if not more:
            break
        revised = attempt(splined + more)
        if revised.status not in ("ok", trial.status) or _gap(revised) >= _gap(trial):
            break
        trial, splined = revised, splined + more
    for candidate in splined:
        candidate.splined = True
        candidate.reason += " A spline balances its shape."
    return trial


def _gap(trial: Trial) -> float:
    return max(
        (abs(row[name] or 0) for row in trial.balance for name in ("smd_after", "smd_of_square_after")), default=0
    )
