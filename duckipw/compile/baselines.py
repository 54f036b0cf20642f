"""A call's baselines: for each outcome, the column that holds its value before the treatment.

With one, the outcome that is weighted, modelled and checked is the change, and sql/estimators/aipw.sql adds the
population's mean baseline to each arm. All here is SQL over the call's arguments.
"""

from duckipw.compile.parts import among
from duckipw.quoting import literal
from duckipw.spec.calls import kinds
from duckipw.spec.model import Model

NAMES = "CAST(lower(outcome) AS VARCHAR[])"
GIVEN = "CAST(nullif(baseline, '') AS VARCHAR[])"


def listed(model: Model) -> str:
    """The call's, or else the fit's. An outcome for which the fit has none gets NULL."""
    return f"coalesce({GIVEN}, {_fitted(model)})" if model.roles.baselines else GIVEN


def has_baseline(model: Model) -> str:
    return "baseline <> '[]'" if model.roles.baselines else "baseline NOT IN ('', '[]')"


def _fitted(model: Model) -> str:
    names = literal([column.name for column in model.roles.baselines])
    outcomes = literal([column.name.lower() for column in model.roles.outcomes])
    if not model.roles.outcomes:
        return names
    return f"list_transform({NAMES}, lambda name: {names}[list_position({outcomes}, name)])"


def refusals(model: Model, reads_outcomes: str, uses_models: str) -> list[tuple[str | bool, str]]:
    """A condition that is not text cannot arise for this fit."""
    has, lowered = f"{has_baseline(model)} AND {reads_outcomes}", f"CAST(lower({listed(model)}::VARCHAR) AS VARCHAR[])"
    fitted = f"lower({_fitted(model)}::VARCHAR)" if model.roles.baselines else "'[]'"
    ignoring = set(kinds("se")) - set(kinds("baseline"))
    return [
        (
            bool(model.roles.baselines and ignoring) and among(sorted(ignoring)),
            "This fit has a baseline, and this macro has no difference in differences. Fit again without baseline, "
            "under another name.",
        ),
        (
            f"{has} AND (len({lowered}) <> len({NAMES}) OR list_count({lowered}) <> len({NAMES}))",
            "Each outcome needs its own baseline. List them in the same order, as in baseline := ['a', 'b'], or pass "
            "baseline := [] to compare levels.",
        ),
        (
            f"{has} AND list_has_any({lowered}, list_append({NAMES}, {literal(model.roles.treatment.name.lower())}))",
            "baseline names an outcome or the treatment. Name the column that holds the outcome before the treatment.",
        ),
        (
            f"{has} AND per <> ''",
            "A rate has no baseline here. Leave out per, or store each period's rate as a column.",
        ),
        (
            bool(model.modelled_outcomes)
            and f"{uses_models} AND baseline <> '' AND lower({GIVEN}::VARCHAR) <> {fitted}",
            "The outcome model was not fitted with this baseline. Refit with it, or pass estimator := 'ipw'.",
        ),
    ]
