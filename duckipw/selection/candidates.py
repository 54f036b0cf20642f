"""The columns that might be covariates, and those that are ruled out before any ranking."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import duckdb

from duckipw import limits
from duckipw.engines.base import Engine
from duckipw.frame.covariates import read_covariates
from duckipw.frame.profile import IDENTIFIER_NAME
from duckipw.quoting import identifier
from duckipw.spec import columns
from duckipw.spec.columns import Column
from duckipw.spec.request import Request

MAX_CODES = 100  # a number named like a key is a category up to this many values, and an identifier past it


@dataclass(frozen=True)
class Explained:
    """What one candidate alone says about one response."""

    r2: float = 0.0
    is_real: bool = False  # more than chance would give
    bends: bool = False  # more than chance would give
    is_curved: bool = False  # and enough to matter


@dataclass
class Candidate:
    column: Column
    alias: str  # its column in the sample
    categorical: bool
    quartiles: Sequence[float] = (0.0, 0.0, 0.0)
    scale: float = 1.0
    levels: int = 0
    explains: dict[str, Explained] = field(default_factory=dict)  # by response
    decision: str | None = None  # 'keep' or 'drop'
    reason: str = ""
    sign: str = ""  # that it either decided the treatment or follows from it
    splined: bool = False

    @property
    def value(self) -> str:
        return self.column.as_text if self.categorical else columns.nan_as_null(self.column.as_number)

    @property
    def covariate(self) -> str:
        """As `fit` takes it."""
        name = self.column.name
        if self.categorical and not self.column.is_text:
            return f"CAST({self.column.sql} AS VARCHAR)" if self.column.is_integer else self.column.as_text
        if self.splined:
            return f"spline({name if name.isidentifier() or not self.column.is_stored else identifier(name)})"
        return name

    def decide(self, decision: str, reason: str) -> None:
        if self.decision is None:
            self.decision, self.reason = decision, reason


def list_candidates(
    engine: Engine, types: Mapping[str, str], request: Request, keep: Sequence[str], exclude: Sequence[str]
) -> list[Candidate]:
    """`request.covariates` names the candidates; if there are none, every other column is one."""

    def find(entries: Sequence[str]) -> dict[str, Column]:
        found = []
        for entry in entries:
            if column := columns.lookup(types, entry):
                found.append(column)
            else:
                found += [c.column for c in read_covariates(engine, types, Request(request.treatment, (entry,))).main]
        return {column.name: column for column in found}

    roles = find([request.treatment, *request.outcome])
    kept, excluded, categorical = find(keep), find(exclude), find(request.categorical)
    listed = find(request.covariates or [name for name in types if name not in roles]) | kept
    candidates = []
    for k, column in enumerate(listed.values()):
        candidate = Candidate(column, f"c_{k}", column.is_text or column.name in categorical)
        if not (column.is_number or column.is_temporal or column.is_text):
            candidate.decide("drop", f"Its type, {column.type}, is neither a number, a date nor text.")
        elif set(column.reads) & set(roles):
            candidate.decide("drop", "It is the treatment or the outcome, or is computed from them.")
        elif column.name in excluded:
            candidate.decide("drop", "Named in exclude.")
        elif column.name in kept:
            candidate.decide("keep", "Named in keep.")
        elif any(set(column.reads) & set(role.reads) for role in roles.values()):
            candidate.decide("drop", "The treatment or the outcome is computed from it. If it came before, keep it.")
        elif column.name.lower().startswith("ipw_"):
            candidate.decide("drop", "Written by duckipw.")
        candidates.append(candidate)
    return candidates


def profile(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate], table_rows: int) -> None:
    """From the sample: each number's quartiles and scale, and which candidates are identifiers."""

    def measures(candidate: Candidate) -> str:
        value = candidate.alias
        distinct = f"count(DISTINCT {value})" if candidate.categorical or candidate.column.is_integer else "0"
        if candidate.categorical:
            return f"count({value}), {distinct}, NULL, NULL"
        value = f"CASE WHEN isfinite({value}) THEN {value} END"
        return f"count({value}), {distinct}, quantile_disc({value}, [0.25, 0.5, 0.75]), max({value}) - min({value})"

    (row,) = scratch.execute(f"SELECT {', '.join(map(measures, candidates))} FROM sample").fetchall()
    for k, candidate in enumerate(candidates):
        count, distinct, quartiles, width = row[4 * k : 4 * k + 4]
        candidate.quartiles, candidate.scale = quartiles or candidate.quartiles, width or 1.0
        name = candidate.column.name
        if candidate.categorical:
            is_identifier = distinct > max(count / 2, 20)
        elif IDENTIFIER_NAME.search(name):
            is_identifier = distinct > min(MAX_CODES, max(count / 2, 20))
            candidate.categorical = distinct > 2 and not is_identifier
        else:  # quantities that lie this close together would repeat
            is_identifier = distinct == count >= 50 and (width < 10 * table_rows or bool(re.search("(?i)id$", name)))
        if is_identifier:
            candidate.decide("drop", f"An identifier: {distinct:,} different values in {count:,} rows.")
        check_levels(candidate, distinct)


def check_levels(candidate: Candidate, levels: int) -> None:
    candidate.levels = levels
    if candidate.categorical and levels > limits.MAX_LEVELS:
        candidate.decide("drop", f"More than {limits.MAX_LEVELS:,} levels, like an identifier. Pool them to use it.")
