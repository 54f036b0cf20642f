"""Which candidates to leave out for having been recorded after the treatment.

A column that decides the treatment has the same figures as one that follows from it, and without it a wrong estimate
would pass every check. So figures alone drop no such column: it stays, and the fit names it.
"""

from collections.abc import Sequence

import duckdb

from duckipw.frame.timing import blank_among_controls, is_named_earlier, is_named_later, is_named_like_a_response
from duckipw.selection.candidates import Candidate

RESTATES = 0.999
DETERMINES = 0.9
SUSPICIOUS = 0.8
AFTERWARDS = "so it was probably recorded afterwards. If it was not, name it in keep."
CHECK = "check that it was recorded before the treatment, and if it came after, name it in exclude."


def judge_timing(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate]) -> None:
    aliases = [candidate.alias for candidate in candidates]
    blank = blank_among_controls(lambda sql: scratch.execute(sql).fetchall(), "sample", "_ipw_arm", aliases)
    for candidate in candidates:
        name, r2 = candidate.column.name, {response: found.r2 for response, found in candidate.explains.items()}
        if r2["outcome"] >= DETERMINES and not is_named_earlier(name):
            candidate.decide("drop", f"Nearly determines the outcome, {AFTERWARDS}")
        if r2["nonzero"] >= DETERMINES and not is_named_earlier(name):
            candidate.decide("drop", f"Nearly determines whether the outcome is zero, {AFTERWARDS}")
        if r2["treatment"] >= RESTATES and not candidate.explains["outcome"].is_real:
            candidate.decide("drop", f"It determines the treatment and says nothing more, {AFTERWARDS}")
        if candidate.alias in blank:
            candidate.sign = "Varies among treated rows and never among the controls"
        elif r2["treatment"] >= DETERMINES:
            candidate.sign = "Nearly determines the treatment"
        if candidate.sign and is_named_like_a_response(name):
            candidate.decide("drop", f"{candidate.sign}, and is named like a response, {AFTERWARDS}")
        # Within an arm such a column hardly varies, so no test could clear it.
        if r2["treatment"] >= DETERMINES or (candidate.sign and candidate.explains["outcome"].is_real):
            candidate.decide("keep", f"{candidate.sign}, and so may have decided who was treated: {CHECK}")


def doubt(candidate: Candidate) -> str | None:
    """A weaker sign, for which a column is not dropped."""
    if candidate.sign:
        return f"{candidate.sign}: {CHECK}"
    if candidate.explains["outcome"].r2 >= SUSPICIOUS:
        return f"It follows the outcome very closely: {CHECK}"
    return f"Its name suggests a later time: {CHECK}" if is_named_later(candidate.column.name) else None
