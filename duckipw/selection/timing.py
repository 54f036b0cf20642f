"""Signs that a column was recorded after the treatment. Adjusting for such a column hides the effect."""

import re
from collections.abc import Sequence

import duckdb

from duckipw.quoting import literal
from duckipw.selection.candidates import Candidate

DETERMINES = 0.9
SUSPICIOUS = 0.8
MIN_EXPECTED_ROWS = 10  # of the controls that would differ, at the other rows' rate
LATER_NAME = re.compile(r"(?i)(^|[_ ])(after|post(?![_ ]?code)|next|later|follow[_ ]?up)([_ \d]|$)")
AFTERWARDS = "so it was probably recorded afterwards. If it was not, name it in keep."


def drop_later_columns(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate]) -> None:
    blank = _blank_among_controls(scratch, candidates)
    for candidate in candidates:
        r2 = {response: explained.r2 for response, explained in candidate.explains.items()}
        if r2["treatment"] >= DETERMINES:
            reason = "Nearly determines the treatment: it restates it, or else the arms do not overlap."
            candidate.decide("drop", reason)
        if r2["outcome"] >= DETERMINES:
            candidate.decide("drop", f"Nearly determines the outcome, {AFTERWARDS}")
        if r2["nonzero"] >= DETERMINES:
            candidate.decide("drop", f"Nearly determines whether the outcome is zero, {AFTERWARDS}")
        if candidate.alias in blank:
            candidate.decide("drop", f"Varies among treated rows and never among the controls, {AFTERWARDS}")


def doubt(candidate: Candidate) -> str | None:
    """A weaker sign, for which a column is not dropped."""
    check = "check that it was recorded before the treatment, and if it came after, name it in exclude."
    if candidate.explains["outcome"].r2 >= SUSPICIOUS:
        return f"It follows the outcome very closely: {check}"
    return f"Its name suggests a later time: {check}" if LATER_NAME.search(candidate.column.name) else None


def _blank_among_controls(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate]) -> set[str]:
    """Such as whether the e-mail was opened. The reverse, one value in all treated rows, is a rule of eligibility."""
    aliases = [candidate.alias for candidate in candidates]
    listed = [f"min({x}) = max({x}) AND count({x}) = count(*) OR count({x}) = 0, min({x})" for x in aliases]
    ((controls, *found),) = scratch.execute(
        f"SELECT {', '.join(['count(*)', *listed])} FROM sample WHERE _ipw_arm = 0"
    ).fetchall()
    constant = {x: found[2 * k + 1] for k, x in enumerate(aliases) if found[2 * k]}
    differing = [f"count_if({x} IS DISTINCT FROM {literal(value)})" for x, value in constant.items()]
    ((others, *counts),) = scratch.execute(
        f"SELECT {', '.join(['count(*)', *differing])} FROM sample WHERE _ipw_arm > 0"
    ).fetchall()
    least = MIN_EXPECTED_ROWS * max(others / controls, 1)
    return {x for x, count in zip(constant, counts, strict=True) if count >= least}
