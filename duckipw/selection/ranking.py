"""Steps 1 and 2: how well each candidate alone explains the outcome, and the treatment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import duckdb
from minijinja import Environment
from scipy.special import fdtrc

from duckipw.compile.templates import FOLDER
from duckipw.quoting import literal
from duckipw.selection.candidates import Candidate, Explained, check_levels

CHANCE = 0.01  # the share of useless columns that pass for predictors
CURVE_CHANCE = 0.001
MIN_CURVE_SHARE = 0.25  # of the curve's R-squared; less is no more than a logistic link bends a line


class Shape(NamedTuple):
    r2: float
    unexplained: float
    terms: float
    freedom: float


def p_value(gain: float, terms: float, unexplained: float, freedom: float) -> float:
    """The F test of `terms` that explain `gain`."""
    if terms <= 0 or freedom <= 0 or gain <= 0:
        return 1.0
    return float(fdtrc(terms, freedom, gain / terms / max(unexplained / freedom, 1e-300)))


@dataclass(frozen=True)
class Rows:
    con: duckdb.DuckDBPyConnection
    sql: str  # gives _ipw_arm, _ipw_y and each candidate under its alias
    arms: int
    outcome_centre: float


def rank(table: Rows, sample: Rows | None, candidates: Sequence[Candidate]) -> None:
    """Every figure comes from the table. A large table's sample says which numbers are worth trying as curves."""
    straight: set[str] = set()
    if sample and (numbers := [candidate for candidate in candidates if not candidate.categorical]):
        _measure(sample, numbers, straight)
        straight = {c.alias for c in numbers if not any(explained.bends for explained in c.explains.values())}
    for candidate, problem in _measure(table, candidates, straight):
        candidate.decide("drop", problem)


def _measure(rows: Rows, candidates: Sequence[Candidate], straight: set[str]) -> list[tuple[Candidate, str]]:
    """Set the candidates' figures, and return those that are unusable in these rows, with the reason."""
    listed = [(c.alias in straight, {"k": k, "piece": _piece(c), "x": _value(c)}) for k, c in enumerate(candidates)]
    sql = Environment().render_str(
        (FOLDER / "selection" / "explained.sql").read_text(encoding="utf-8"),
        rows=rows.sql,
        arms=rows.arms,
        outcome_centre=literal(rows.outcome_centre),
        split=[entry for is_straight, entry in listed if not is_straight],
        straight=[entry for is_straight, entry in listed if is_straight],
    )
    shapes: dict[tuple[int, str], dict[str, Shape]] = {}
    problems: dict[int, str] = {}
    for k, response, shape, *figures, levels, is_finite in rows.con.execute(sql).fetchall():
        found = shapes.setdefault((k, response), {})[shape] = Shape(*map(float, figures))
        check_levels(candidates[k], max(levels, candidates[k].levels))
        if not is_finite:
            problems[k] = "It has infinite values. Correct them to use it."
        elif (response, shape) == ("treatment", "curve") and not found.terms:
            problems[k] = "Constant."
    for (k, response), pair in shapes.items():
        candidates[k].explains[response] = Explained() if k in problems else _explained(pair["line"], pair["curve"])
    return [(candidates[k], problem) for k, problem in problems.items()]


def _piece(candidate: Candidate) -> str:
    """A level's hash, or a number's quarter: -1 where it is missing."""
    x = candidate.alias
    if candidate.categorical:
        return f"CAST(hash({x}) >> 2 AS BIGINT) + 4"
    return f"coalesce({' + '.join(f'CAST({x} > {literal(cut)} AS INTEGER)' for cut in candidate.quartiles)}, -1)"


def _value(candidate: Candidate) -> str:
    if candidate.categorical:
        return "CAST(0 AS DOUBLE)"
    return f"({candidate.alias} - {literal(candidate.quartiles[1])}) * {literal(1 / candidate.scale)}"


def _explained(line: Shape, curve: Shape) -> Explained:
    """The line's figure, unless the curve is clearly better, as it is for a U shape."""
    bends = p_value(line.unexplained - curve.unexplained, curve.terms - line.terms, curve.unexplained, curve.freedom)
    if bends < CURVE_CHANCE:
        return Explained(curve.r2, True, True, curve.r2 - line.r2 > MIN_CURVE_SHARE * curve.r2)
    return Explained(line.r2, p_value(1 - line.unexplained, line.terms, line.unexplained, line.freedom) < CHANCE)
