"""Steps 1 and 2: how well each candidate alone explains the outcome, and the treatment."""

from collections.abc import Sequence
from typing import NamedTuple

from minijinja import Environment
from scipy.special import fdtrc

from duckipw.engines.base import Engine
from duckipw.quoting import literal
from duckipw.selection.candidates import Candidate, Explained, check_levels
from duckipw.templates import FOLDER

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


def rank(engine: Engine, rows: str, arms: int, outcome_centre: float, candidates: Sequence[Candidate]) -> None:
    """`rows` is a query for _ipw_arm, _ipw_y and each candidate under its alias."""
    sql = Environment().render_str(
        (FOLDER / "selection" / "explained.sql").read_text(encoding="utf-8"),
        rows=rows,
        arms=arms,
        outcome_centre=literal(outcome_centre),
        pieces=[_piece(candidate) for candidate in candidates],
        values=[_value(candidate) for candidate in candidates],
    )
    shapes: dict[tuple[int, str], dict[str, Shape]] = {}
    for k, response, shape, *figures, levels, infinite in engine.rows(sql):
        shapes.setdefault((k, response), {})[shape] = Shape(*map(float, figures))
        check_levels(candidates[k], levels)
        if infinite:
            candidates[k].decide("drop", f"Infinite in {infinite:,.0f} rows. Correct them to use it.")
    for (k, response), found in shapes.items():
        candidates[k].explains[response] = _explained(found["line"], found["curve"])
        if response == "treatment" and not found["curve"].terms:
            candidates[k].decide("drop", "Constant.")


def _piece(candidate: Candidate) -> str:
    """A level's hash, or a number's quarter: -1 where it is missing, and -2 where it is infinite."""
    x = candidate.alias
    if candidate.categorical:
        return f"CAST(hash({x}) >> 2 AS BIGINT) + 4"
    quarter = " + ".join(f"CAST({x} > {literal(cut)} AS BIGINT)" for cut in candidate.quartiles)
    return f"CASE WHEN isinf({x}) THEN -2 ELSE coalesce({quarter}, -1) END"


def _value(candidate: Candidate) -> str:
    if candidate.categorical:
        return "CAST(0 AS DOUBLE)"
    x = candidate.alias
    return f"CASE WHEN isfinite({x}) THEN ({x} - {literal(candidate.quartiles[1])}) / {literal(candidate.scale)} END"


def _explained(line: Shape, curve: Shape) -> Explained:
    """The line's figure, unless the curve is clearly better, as it is for a U shape."""
    bends = p_value(line.unexplained - curve.unexplained, curve.terms - line.terms, curve.unexplained, curve.freedom)
    if bends < CURVE_CHANCE:
        return Explained(curve.r2, True, curve.r2 - line.r2 > MIN_CURVE_SHARE * curve.r2)
    return Explained(line.r2, p_value(1 - line.unexplained, line.terms, line.unexplained, line.freedom) < CHANCE)
