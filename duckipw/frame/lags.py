"""lag(x) and lag(x, k) among the covariates: a unit's value in an earlier period. Each becomes a column."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from duckipw import limits
from duckipw.engines.base import Engine
from duckipw.errors import InputError
from duckipw.frame.covariates import read_column, split_list
from duckipw.quoting import identifier
from duckipw.spec import columns
from duckipw.spec.columns import Column
from duckipw.spec.request import Request

PIECE = re.compile(r"""'[^']*'|"[^"]*"|(?P<call>\blag\s*\()|\w+|.""", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Lag:
    of: Column
    periods: int

    @property
    def name(self) -> str:
        return f"lag({self.of.name})" if self.periods == 1 else f"lag({self.of.name}, {self.periods})"


def read_lags(engine: Engine, types: Mapping[str, str], request: Request) -> tuple[Request, list[Lag]]:
    """The request with each lag written as the name of its column, and the lags."""
    found: dict[str, Lag] = {}

    def rewritten(entry: str) -> str:
        if columns.lookup(types, entry):
            return entry
        outside, inside, depth = "", "", 0
        for piece in PIECE.finditer(entry):
            if depth and piece["call"]:
                raise InputError(f"{entry} has a lag inside a lag. Write lag(x, 2) for the value two periods before.")
            was_inside = depth > 0
            if was_inside or piece["call"]:
                depth += bool(piece["call"] or piece[0] == "(") - (piece[0] == ")")
            if was_inside and depth:
                inside += piece[0]
            elif was_inside:
                lag, inside = _lag(engine, types, entry, inside), ""
                found[lag.name] = lag
                outside += identifier(lag.name)
            elif not depth:
                outside += piece[0]
        if depth:
            raise InputError(f"The covariate {entry!r} lacks a closing bracket.")
        return outside

    covariates, categorical = (tuple(map(rewritten, entries)) for entries in (request.covariates, request.categorical))
    if taken := [name for name in found if columns.lookup(types, name)]:
        raise InputError(f"The table has a column named {taken[0]!r}, which the fit makes itself. Rename it.")
    return replace(request, covariates=covariates, categorical=categorical), list(found.values())


def _lag(engine: Engine, types: Mapping[str, str], entry: str, arguments: str) -> Lag:
    listed = split_list(arguments)
    periods = "1" if len(listed) == 1 else listed[1] if len(listed) == 2 else ""
    if not (periods.isdecimal() and 1 <= int(periods) < limits.MAX_PERIODS):
        raise InputError(f"In {entry}, write lag(x), or lag(x, k) with k from 1 to {limits.MAX_PERIODS - 1}.")
    return Lag(read_column(engine, types, listed[0]), int(periods))
