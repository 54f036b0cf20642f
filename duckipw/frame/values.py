"""Refuse values that a column cannot have in its role, and count the rows that have them."""

from collections.abc import Iterator
from dataclasses import dataclass

from duckipw.engines.base import Engine
from duckipw.errors import InputError, row_count
from duckipw.spec.columns import Column, nan_as_null
from duckipw.spec.model import Model

SMALLEST_SUPPLIED_SCORE = 1e-15
LARGEST_COUNT = 2**53  # up to which a double counts exactly


@dataclass(frozen=True)
class Rule:
    subject: str
    faults: dict[str, str]  # what a value is, and the condition that finds it
    remedy: str


def check_values(engine: Engine, model: Model) -> None:
    """One scan serves all rules."""
    rules, weight = list(_rules(model)), model.roles.sample_weight
    if not rules:
        return
    conditions = [f"{model.weight_sql} > 0", *(condition for rule in rules for condition in rule.faults.values())]
    sums = ", ".join(f"count_if({condition})" for condition in conditions)
    counts = iter(engine.rows(f"SELECT {sums} FROM {engine.table} WHERE {model.arms.sql} >= 0")[0])
    weighted_rows = next(counts)
    for rule in rules:
        if found := {fault: count for fault in rule.faults if (count := next(counts))}:
            causes = ", ".join(f"{fault} in {row_count(count)}" for fault, count in found.items())
            total = f"invalid in {row_count(sum(found.values()))}: " if len(found) > 1 else ""
            raise InputError(f"{rule.subject} is {total}{causes}. {rule.remedy}")
    if weight and not weighted_rows:
        raise InputError(f"The sample_weight {weight.name!r} is 0 in every row. Name another column.")


def count_represented(engine: Engine, frequency: Column | None) -> int:
    """The sum of the counts, which must be whole in every row, with or without a treatment."""
    if not frequency:
        return 0
    count, subject = frequency.as_number, f"The frequency {frequency.name!r}"
    is_count = f"coalesce(isfinite({count}) AND {count} >= 0 AND {count} = floor({count}), false)"
    ((bad, total),) = engine.rows(f"SELECT count_if(NOT {is_count}), sum({count}) FROM {engine.table}")
    if bad:
        raise InputError(
            f"{subject} is NULL, negative or not a whole number in {row_count(bad)}. Correct them; weights that are "
            "not counts go in sample_weight."
        )
    if not 0 < total <= LARGEST_COUNT:
        raise InputError(f"{subject} sums to {total:g}, and must sum to between 1 and 2^53. Name another column.")
    return int(total)


def _rules(model: Model) -> Iterator[Rule]:
    roles, request = model.roles, model.request
    if weight := roles.sample_weight:
        bad = f"NOT coalesce(isfinite({weight.as_number}) AND {weight.as_number} >= 0, false)"
        yield Rule(f"The sample_weight {weight.name!r}", {"NULL, negative or not finite": bad}, "Correct them.")
    if roles.score:
        score = roles.score.as_number
        margin = f"least({score}, 1 - {score})"
        faults = {
            "NULL": f"{score} IS NULL",
            "NaN": f"isnan({score})",
            "outside 0 to 1": f"NOT isnan({score}) AND {score} NOT BETWEEN 0 AND 1",
            "0 or 1 (to 15 digits)": f"{margin} >= 0 AND {margin} < {SMALLEST_SUPPLIED_SCORE}",
        }
        remedy = "A score must lie strictly between 0 and 1: correct or remove those rows."
        yield Rule(f"The score {roles.score.name!r}", faults, remedy)
    for column in roles.cluster:
        remedy = "Give each such row a cluster, its own if need be."
        yield Rule(f"The cluster {column.name!r}", {"NULL": f"{column.sql} IS NULL"}, remedy)
    for column in model.modelled_outcomes:
        value, subject = nan_as_null(column.as_number), f"The outcome {column.name!r}"
        subject += " or its baseline" * bool(roles.baselines)
        yield Rule(subject, {"infinite": f"isinf({value})"}, "Correct them.")
        if not request.missing_outcome:
            remedy = "To model it, pass missing_outcome='zero', 'drop' or 'weight'."
            yield Rule(subject, {"missing": f"{value} IS NULL"}, remedy)
        if isinstance(request.outcome_model, str) and request.outcome_model == "logit":
            yield Rule(subject, {"outside 0 to 1": f"{value} NOT BETWEEN 0 AND 1"}, "Use outcome_model='linear'.")
    for column in roles.outcomes[1:] if request.censored else ():
        yield Rule(
            f"Only one of the outcomes {roles.outcomes[0].name!r} and {column.name!r}",
            {"missing": f"({column.without_nan} IS NOT NULL) <> ({roles.outcomes[0].without_nan} IS NOT NULL)"},
            "Censoring weights serve one pattern: fit each under its own name.",
        )
