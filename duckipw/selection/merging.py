"""Step 3: keep what predicts the outcome, and leave out what predicts only the treatment.

Among rows of one arm, a column that drives only the treatment is correlated with the confounders, and so with the
outcome. It gives itself away by adding nothing to a regression of the outcome that holds those confounders.

Many columns that each add too little to show can still add up to a bias, so the rejected ones are also tested together.
"""

from collections.abc import Sequence

import duckdb
import numpy as np

from duckipw.quoting import literal
from duckipw.selection.candidates import Candidate
from duckipw.selection.ranking import CHANCE
from duckipw.selection.regression import Regression, blocks_of, can_be_regressed
from duckipw.selection.timing import SUSPICIOUS, doubt, judge_timing

# A column is never dropped if its outcome R-squared is this share of the best one's, or of its own treatment R-squared.
TOP_SHARE = 0.5
DETECTABLE = 10  # rows x R-squared, from which the regression would be expected to see a predictor
SHARED_GAIN = 3  # in Wald statistics; past this, columns that leave together were standing in for one another
STRONG = 0.02  # the treatment R-squared from which keeping a useless column costs precision
# Rejected columns are tested in tiers, lest a few instruments drown many confounders, or noise be kept with them.
TIER_CHANCES = {"faint": 0.05, "weak": 0.05, "strong": CHANCE}
MIN_BIAS = 0.2  # in standard errors


def merge(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate], sample_rows: int | None) -> None:
    """Decide on every candidate. `sample_rows` is None where the sample is the whole table."""
    judge_timing(scratch, candidates)
    candidates = [c for c in candidates if c.decision != "drop"]
    best = max((c.explains["outcome"].r2 for c in candidates if c.explains["outcome"].r2 < SUSPICIOUS), default=0)
    for candidate in candidates:
        _keep_on_its_own(candidate, best, sample_rows)

    # A column recorded afterwards would make every confounder look useless.
    regressed = [c for c in candidates if can_be_regressed(c) and c.explains["outcome"].r2 < SUSPICIOUS]
    regressed = [c for c in regressed if not (c.sign and c.decision)]
    blocks = blocks_of(scratch, regressed)
    kept = {c.alias: blocks[c.alias] for c in regressed if c.decision}
    doubtful = [c for c in candidates if c.decision is None and c.explains["treatment"].is_real]
    tested = {c.alias: blocks[c.alias] for c in doubtful if c.alias in blocks}
    verdicts = _needed(Regression(scratch, kept | tested), list(tested)) if tested else {}
    for candidate in doubtful:
        if verdicts.get(candidate.alias, candidate.explains["outcome"].is_real):
            _keep_as_confounder(candidate)

    _keep_together(scratch, regressed, blocks)
    for candidate in candidates:
        if not candidate.explains["treatment"].is_real:
            candidate.decide("drop", "Predicts neither the outcome nor the treatment.")
        given = ", given the other covariates" * candidate.explains["outcome"].is_real
        candidate.decide("drop", f"Predicts only the treatment{given}: it would add variance and remove no bias.")


def _keep_on_its_own(candidate: Candidate, best: float, sample_rows: int | None) -> None:
    outcome, treatment = candidate.explains["outcome"], candidate.explains["treatment"]
    too_faint_to_test = sample_rows is not None and outcome.r2 * sample_rows < DETECTABLE
    if outcome.is_real and not treatment.is_real:
        candidate.decide("keep", f"Predicts the outcome, so it narrows the interval. {doubt(candidate) or ''}".strip())
    elif outcome.is_real and (outcome.r2 >= TOP_SHARE * min(best, treatment.r2) or too_faint_to_test):
        _keep_as_confounder(candidate)
    elif too_faint_to_test and treatment.is_real and treatment.r2 < STRONG:
        candidate.decide("keep", "Predicts the treatment slightly. It costs little, and a sample cannot rule it out.")


def _keep_as_confounder(candidate: Candidate) -> None:
    sign = doubt(candidate)
    verdict = f". {sign}" if sign else ": a confounder, if it was recorded before the treatment."
    candidate.decide("keep", f"Predicts the outcome and the treatment{verdict}")


def _needed(regression: Regression, names: Sequence[str]) -> dict[str, bool]:
    """Backward elimination; no verdicts if the regression cannot be fitted.

    The weak leave together only if that loses no more than one by one, so that of two copies of a confounder one stays.
    """
    gone: set[str] = set()
    while regression.arms:
        gains = regression.gains([name for name in names if name not in gone], gone)
        weak = sorted((name for name in gains if gains[name].chance >= CHANCE), key=lambda name: -gains[name].chance)
        if not weak:
            return {name: name not in gone for name in names}
        while len(weak) > 1 and regression.loss(weak, gone) > SHARED_GAIN + sum(gains[name].statistic for name in weak):
            weak = weak[: len(weak) // 2]
        gone.update(weak)
    return {}


def _keep_together(
    scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate], blocks: dict[str, list[str]]
) -> None:
    """Keep each tier of rejected columns whose omission would bias the estimate.

    That bias is the sum of each column's gap between the arms times its slope on the outcome. So the columns are summed
    into an index, weighted by their gaps, and the test is whether the index adds to the regression.
    """
    tiers: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        if candidate.decision is None:
            r2 = candidate.explains["treatment"].r2
            tiers.setdefault("strong" if r2 >= STRONG else "weak" if r2 else "faint", []).append(candidate)
    indexes, r2s = {}, {}
    for tier, members in tiers.items():
        indexes[tier], r2s[tier] = _indexes(scratch, [term for c in members for term in blocks[c.alias]])
    kept = {c.alias: blocks[c.alias] for c in candidates if c.decision}
    if not tiers or not (regression := Regression(scratch, kept | indexes)).arms:
        return
    for tier, gain in regression.gains(list(tiers)).items():
        # Omitting the index moves the estimate by about sqrt(statistic x R-squared) standard errors.
        if gain.chance < TIER_CHANCES[tier] and gain.statistic * r2s[tier] > MIN_BIAS**2:
            for candidate in tiers[tier]:
                reason = "Too weak to judge alone, but leaving out all such columns would bias the estimate."
                candidate.decide("keep", f"{reason} {doubt(candidate) or ''}".strip())


def _indexes(scratch: duckdb.DuckDBPyConnection, terms: Sequence[str]) -> tuple[list[str], float]:
    """The SQL of an index for each arm against the control, and about how much of the treatment the terms explain."""
    values = [f"CAST({term} AS DOUBLE)" for term in terms]
    listed = ["count(*)", *(f"{moment}({value})" for moment in ("avg", "var_pop") for value in values)]
    found = np.array(
        scratch.execute(f"SELECT {', '.join(listed)} FROM sample GROUP BY _ipw_arm ORDER BY _ipw_arm").fetchall()
    )
    shares, (means, within) = found[:, 0] / found[:, 0].sum(), np.hsplit(found[:, 1:], 2)
    between = shares @ (means - shares @ means) ** 2
    variances = np.maximum(between + shares @ within, 1e-24)
    sums = (
        ", ".join(f"{literal(float(weight))} * {value}" for weight, value in zip(weights, values, strict=True))
        for weights in (means[1:] - means[0]) / variances
    )
    return [f"list_sum([{parts}])" for parts in sums if parts], float((between / variances).sum())
