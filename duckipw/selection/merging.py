"""Step 3: keep what predicts the outcome, and leave out what predicts only the treatment.

Among rows of one arm, a column that drives only the treatment is correlated with the confounders, and so with the
outcome. It gives itself away by adding nothing to a regression of the outcome that holds those confounders.
"""

from collections.abc import Sequence

import duckdb
import numpy as np

from duckipw.quoting import literal
from duckipw.selection.candidates import Candidate
from duckipw.selection.ranking import CHANCE, p_value

DETERMINES = 0.9
SUSPICIOUS = 0.8
# A column is never dropped if its outcome R-squared is this share of the best one's, or of its own treatment R-squared.
TOP_SHARE = 0.5
MAX_REGRESSED_LEVELS = 50
MAX_REGRESSED_TERMS = 1_500
DETECTABLE = 10  # rows x R-squared, from which the regression would be expected to see a predictor
BATCH_ROWS = 8_192
AFTERWARDS = "so it was probably recorded afterwards. If it was not, name it in keep."


def merge(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate], sample_rows: int | None) -> None:
    """Decide on every candidate. `sample_rows` is None where the sample is the whole table."""
    best = max((r2 for c in candidates if (r2 := c.explains["outcome"].r2) < DETERMINES), default=0)
    for candidate in candidates:
        _decide_alone(candidate, best, sample_rows)
    doubtful = [c for c in candidates if c.decision is None]
    # A column recorded afterwards would make every confounder look useless.
    regressed = [
        c for c in candidates if c.decision != "drop" and _is_small(c) and c.explains["outcome"].r2 < SUSPICIOUS
    ]
    useless = _add_nothing(scratch, regressed) if doubtful else None
    for candidate in doubtful:
        tested = useless is not None and _is_small(candidate)
        if candidate.alias in (useless or ()) if tested else not candidate.explains["outcome"].is_real:
            given = ", given the other covariates" * candidate.explains["outcome"].is_real
            candidate.decide(
                "drop",
                f"Predicts only the treatment{given}: it would add variance and remove no bias.",
            )
        candidate.decide("keep", "Predicts the outcome and the treatment: a confounder.")


def _is_small(candidate: Candidate) -> bool:
    return not candidate.categorical or candidate.levels <= MAX_REGRESSED_LEVELS


def _decide_alone(candidate: Candidate, best: float, sample_rows: int | None) -> None:
    outcome, treatment = candidate.explains["outcome"], candidate.explains["treatment"]
    if treatment.r2 >= DETERMINES:
        candidate.decide("drop", "Nearly determines the treatment: it restates it, or else the arms do not overlap.")
    if outcome.r2 >= DETERMINES:
        candidate.decide("drop", f"Nearly determines the outcome, {AFTERWARDS}")
    if candidate.explains["nonzero"].r2 >= DETERMINES:
        candidate.decide("drop", f"Nearly determines whether the outcome is zero, {AFTERWARDS}")
    warning = " So strongly that you should check that it was recorded before treatment." * (outcome.r2 >= SUSPICIOUS)
    if not treatment.is_real:
        if outcome.is_real:
            candidate.decide("keep", f"Predicts the outcome, so it narrows the interval.{warning}")
        candidate.decide("drop", "Predicts neither the outcome nor the treatment.")
    too_faint_to_test = sample_rows is not None and outcome.r2 * sample_rows < DETECTABLE
    if outcome.is_real and (outcome.r2 >= TOP_SHARE * min(best, treatment.r2) or too_faint_to_test):
        candidate.decide("keep", f"Predicts the outcome and the treatment: a confounder.{warning}")


def _add_nothing(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate]) -> set[str] | None:
    """The aliases of the undecided candidates that the regression can do without; None if it cannot be fitted.

    They leave one at a time, so that of two copies of a confounder one stays.
    """
    blocks = _terms(scratch, candidates)
    owners = np.array(["", *(alias for alias, terms in blocks.items() for _ in terms)])
    if not 1 < len(owners) <= MAX_REGRESSED_TERMS:
        return None
    grams = _cross_products(scratch, [term for terms in blocks.values() for term in terms])
    arms = [_Regression(gram) for gram in grams if gram[0, 0] >= 2 * len(owners)]
    if not arms:
        return None

    def chance(alias: str) -> float:
        terms = np.flatnonzero(owners == alias)
        gain = sum(arm.loss_without(terms) / arm.variance for arm in arms)
        freedom = sum(arm.freedom for arm in arms)
        return p_value(gain, len(terms) * len(arms), freedom, freedom)

    useless, undecided = set(), [c.alias for c in candidates if c.decision is None]
    while undecided:
        weakest = max(undecided, key=chance)
        if chance(weakest) < CHANCE:
            break
        for arm in arms:
            arm.remove(np.flatnonzero(owners == weakest))
        undecided.remove(weakest)
        useless.add(weakest)
    return useless


def _terms(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate]) -> dict[str, list[str]]:
    listed = [f"list(DISTINCT {c.alias})" if c.categorical else f"count({c.alias}) < count(*)" for c in candidates]
    (row,) = scratch.execute(f"SELECT {', '.join([*listed, 'count(*)'])} FROM sample").fetchall()
    blocks = {}
    for candidate, found in zip(candidates, row, strict=False):
        x = candidate.alias
        if candidate.categorical:
            blocks[x] = [f"{x} IS NOT DISTINCT FROM {literal(level)}" for level in sorted(found, key=repr)[1:]]
            continue
        is_curved = any(explained.is_curved for explained in candidate.explains.values())
        hinges = [f"greatest({x} - {literal(cut)}, 0)" for cut in sorted(set(candidate.quartiles)) if is_curved]
        slopes = [f"coalesce({x} - {literal(candidate.quartiles[1])}, 0)", *hinges]
        blocks[x] = [f"{slope} / {literal(candidate.scale)}" for slope in slopes] + [f"{x} IS NULL"] * found
    return blocks


def _cross_products(scratch: duckdb.DuckDBPyConnection, terms: Sequence[str]) -> list[np.ndarray]:
    """For each arm, those of an intercept, the terms and the outcome."""
    ((centre,),) = scratch.execute("SELECT avg(_ipw_y) FROM sample").fetchall()
    listed = ", ".join(f"CAST({term} AS DOUBLE)" for term in ["_ipw_arm", "1", *terms, "_ipw_y"])
    grams: dict[float, np.ndarray] = {}
    for batch in scratch.sql(f"SELECT {listed} FROM sample WHERE _ipw_y IS NOT NULL").to_arrow_reader(BATCH_ROWS):
        values = np.array([np.from_dlpack(column) for column in batch.columns])
        values[-1] -= centre
        for arm in np.unique(values[0]):
            rows = values[1:, values[0] == arm]
            grams[arm] = grams.get(arm, 0) + rows @ rows.T
    return list(grams.values())


class _Regression:
    """Least squares in one arm. A trace of ridge lets redundant terms be, and shows each as adding nothing."""

    def __init__(self, gram: np.ndarray) -> None:
        sizes = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
        scaled = gram / np.outer(sizes, sizes)
        self.inverse = np.linalg.inv(scaled[:-1, :-1] + 1e-8 * np.eye(len(gram) - 1))
        self.coefficients = self.inverse @ scaled[:-1, -1]
        self.freedom = gram[0, 0] - len(self.inverse)
        self.variance = max(scaled[-1, -1] - self.coefficients @ scaled[:-1, -1], 1e-12) / self.freedom

    def loss_without(self, terms: np.ndarray) -> float:
        own = self.coefficients[terms]
        return float(own @ np.linalg.solve(self.inverse[np.ix_(terms, terms)], own))

    def remove(self, terms: np.ndarray) -> None:
        shift = np.linalg.solve(self.inverse[np.ix_(terms, terms)], self.inverse[terms]).T
        self.coefficients = self.coefficients - shift @ self.coefficients[terms]
        self.inverse = self.inverse - shift @ self.inverse[terms]
