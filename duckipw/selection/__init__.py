"""Choosing covariates: rank the candidates, merge the rankings, fit, and check the balance."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import duckdb

from duckipw.engines.base import Engine, Progress
from duckipw.engines.duckdb.arrow import copy_rows
from duckipw.engines.duckdb.catalog import require_table
from duckipw.engines.duckdb.connections import connected
from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.errors import InputError
from duckipw.frame.covariates import read_column
from duckipw.frame.treatment import read_arms
from duckipw.quoting import literal
from duckipw.selection.candidates import Candidate, list_candidates, profile
from duckipw.selection.merging import merge
from duckipw.selection.ranking import Rows, rank
from duckipw.selection.result import Selection
from duckipw.selection.trial import try_out
from duckipw.spec import columns
from duckipw.spec.columns import Column
from duckipw.spec.request import Request, make_request

SAMPLED_ROWS_PER_ARM = 50_000

Names = str | Sequence[str] | None


def select_covariates(
    database: Any,
    table: str,
    *,
    treatment: str,
    outcome: Names,
    candidates: Names = None,
    treated: Any = None,
    control: Any = None,
    categorical: Names = None,
    keep: Names = None,
    exclude: Names = None,
    method: Any = "logit",
    estimand: str | None = None,
    missing_outcome: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Selection:
    """Choose covariates for `fit`. The database is only read, in as many scans for 200 candidates as for 2.

    Every row counts in the rankings. The trial fit runs in memory, on at most about 50,000 rows of each arm.

    Args:
        database: a DuckDB connection, or the path of a database file.
        table: a table or a view, as SQL would name it.
        outcome: one numeric or boolean column.
        candidates: columns or SQL expressions; by default every other column.
        keep: covariates to keep whatever their figures.
        exclude: columns to leave out, such as those recorded after treatment.
        seed: for the sample.
        treatment, treated, control, categorical, method, estimand, missing_outcome, progress: as for `fit`.
    """
    request = make_request(
        treatment=treatment, outcome=outcome, covariates=candidates, treated=treated, control=control, seed=seed,
        categorical=categorical, method=method, estimand=estimand, missing_outcome=missing_outcome,
    )  # fmt: skip
    if len(request.outcome) != 1:
        raise InputError("Covariates are chosen for one outcome. Name one, and for several join their selections.")
    if candidates is not None and not request.covariates:
        raise InputError("candidates is empty. Name some, or leave it out to consider every column.")
    keep, exclude = ([names] if isinstance(names, str) else list(names or ()) for names in (keep, exclude))
    with connected(database, writing=False) as con, duckdb.connect() as scratch:
        engine = DuckEngine(con, require_table(con, table))
        return _select(engine, scratch, request, keep, exclude, progress or (lambda *_: None))


def _select(
    engine: DuckEngine,
    scratch: duckdb.DuckDBPyConnection,
    request: Request,
    keep: Sequence[str],
    exclude: Sequence[str],
    progress: Progress,
) -> Selection:
    progress("Reading the columns", 0, 0)
    types = engine.columns(f"SELECT * FROM {engine.table}")
    treatment = read_column(engine, types, request.treatment, "treatment")
    outcome = read_column(engine, types, request.outcome[0], "outcome")
    if not outcome.is_number or outcome == treatment:
        raise InputError(f"The outcome {outcome.name!r} must be a numeric or boolean column other than the treatment.")
    candidates = list_candidates(engine, types, request, keep, exclude)
    if not _in_play(candidates):
        raise InputError("No candidate is left to choose from. Name columns other than the treatment and the outcome.")
    arms = read_arms(engine, treatment, request)
    y = columns.nan_as_null(outcome.as_number)
    y = f"coalesce({y}, 0)" if request.missing_outcome == "zero" else y

    def rows(condition: str = "true") -> str:
        listed = "".join(f", {c.value} AS {c.alias}" for c in _in_play(candidates))
        return (
            f"SELECT * FROM (SELECT {arms.sql} AS _ipw_arm, {y} AS _ipw_y{listed} FROM {engine.table}) "
            f"WHERE _ipw_arm >= 0 AND {condition}"
        )

    counts, centre = _count_rows(engine, rows(), outcome, request)
    rates = [min(1.0, SAMPLED_ROWS_PER_ARM / count) for count in counts]
    drawn = f"hash(hash(row_number() OVER (), {request.seed})) / pow(2, 64) < {literal(rates)}[_ipw_arm + 1]"
    copy_rows(engine.con.sql(rows() + f" QUALIFY {drawn}" * (min(rates) < 1)), scratch, "sample")
    ((sample_rows,),) = scratch.execute("SELECT count(*) FROM sample").fetchall()
    profile(scratch, _in_play(candidates), arms.rows)

    progress("Ranking the candidates", 0, 0)
    if _in_play(candidates):
        sample = Rows(scratch, "FROM sample", len(counts), centre) if min(rates) < 1 else None
        rank(Rows(engine.con, rows(), len(counts), centre), sample, _in_play(candidates))
    merge(scratch, _in_play(candidates), sample_rows if min(rates) < 1 else None)

    progress("Trying the covariates", 0, 0)
    candidates.sort(key=lambda c: (c.decision != "keep", -c.explains["outcome"].r2 if c.explains else 1))
    kept = _in_play(candidates)
    trial = try_out(scratch, kept, request, arms, rates)
    covariates, described = [c.covariate for c in kept], [_row(c) for c in candidates]
    return Selection(covariates, described, **asdict(trial), n_rows=sum(counts), n_trial_rows=sample_rows)


def _in_play(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.decision != "drop"]


def _count_rows(engine: Engine, rows: str, outcome: Column, request: Request) -> tuple[list[int], float]:
    """Each arm's rows, and a value near the outcome's mean."""
    found = engine.rows(
        f"""SELECT count(*), count(_ipw_y), count_if(isinf(_ipw_y)), avg(_ipw_y), min(_ipw_y), max(_ipw_y)
        FROM ({rows}) GROUP BY _ipw_arm ORDER BY _ipw_arm ASC"""
    )
    counts, known, infinite, means, lows, highs = zip(*found, strict=True)
    subject = f"The outcome {outcome.name!r} is"
    if sum(known) < sum(counts) and not request.missing_outcome:
        raise InputError(
            f"{subject} missing in {sum(counts) - sum(known):,} rows. Pass missing_outcome='zero' or 'drop'."
        )
    if not all(known):
        raise InputError(f"{subject} missing throughout an arm. Name another outcome, or pass missing_outcome='zero'.")
    if any(infinite):
        raise InputError(f"{subject} infinite in {sum(infinite):,} rows. Correct them.")
    if lows == highs:
        raise InputError(f"{subject} constant within each arm, so nothing can predict it. Name another outcome.")
    return list(counts), means[0]


def _row(candidate: Candidate) -> dict[str, Any]:
    figures = {
        f"{name}_r2": candidate.explains[name].r2 if candidate.explains else None for name in ("outcome", "treatment")
    }
    return {"candidate": candidate.column.name, **figures, "decision": candidate.decision, "reason": candidate.reason}
