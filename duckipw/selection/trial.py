"""Steps 4 and 5: fit the chosen covariates on the sample, check the balance, and revise if it fails."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import duckdb

from duckipw.engines.duckdb.connections import translated
from duckipw.engines.duckdb.store import fit_table
from duckipw.errors import FitError, InputError
from duckipw.quoting import identifier, literal
from duckipw.selection.candidates import Candidate
from duckipw.spec import columns
from duckipw.spec.columns import Column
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

    def is_plain_text(column: Column) -> bool:
        return column.is_text and column.is_stored and not columns.lookup(declared, column.name)

    declared = dict.fromkeys(request.categorical, "")
    asked = Request(
        treatment="ipw_trial_treatment",
        outcome=("ipw_trial_outcome",),
        # Only plain text may be refused as dates, and here every category is stored as text.
        categorical=tuple(identifier(c.column.name) for c in kept if c.categorical and not is_plain_text(c.column)),
        treated=arms.labels[arms.treated] if arms.treated else None,
        control=arms.labels[0],
        sample_weight="ipw_trial_weight" if min(rates) < max(rates) else None,
        method=request.method,
        estimand=request.estimand,
        outcome_model=request.outcome_model,
        seed=request.seed,
    )

    def attempt(splined: Sequence[Candidate]) -> Trial:
        names = {c.alias: identifier(c.column.name) for c in kept}
        names |= {c.alias: f"spline({names[c.alias]})" for c in splined}
        try:
            with translated():
                fit_table(
                    scratch,
                    "trial",
                    replace(asked, covariates=tuple(names.values()), write_scores=True),
                    lambda *_: None,
                )
        except (FitError, InputError) as error:
            return Trial("failed", str(error))
        verdicts = _answer(scratch, (request.estimand or ("ATT" if arms.treated else "ATE")).lower())
        verdict = next((row for row in verdicts if row["status"] != "ok"), verdicts[0])
        aucs = [row["value"] for row in _answer(scratch, "diagnostics") if row["metric"] == "auc"]
        auc = max((auc for auc in aucs if auc is not None), default=None)
        balance, calibration = _answer(scratch, "balance"), _answer(scratch, "calibration")
        return Trial(verdict["status"], verdict["message"], auc, balance, calibration)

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


def _answer(scratch: duckdb.DuckDBPyConnection, macro: str) -> list[dict[str, Any]]:
    with translated():
        result = scratch.execute(f"FROM ipw_{macro}('trial')")
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def _gap(trial: Trial) -> float:
    return max(
        (abs(row[name] or 0) for row in trial.balance for name in ("smd_after", "smd_of_square_after")), default=0
    )
