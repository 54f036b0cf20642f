"""What only some calls ask for: bins, a capped outcome, another control. A plain call's query has no trace of them."""

from duckipw import limits
from duckipw.compile.parts import Amendment, Part, Written, file
from duckipw.quoting import literal
from duckipw.spec.model import Model

BINNED = "concat(segment_bins, segment_cuts) <> ''"
CAPPED = "cap_outcome <> ''"
OTHER_CONTROL = "control <> ''"
_CUTS = "TRY_CAST(nullif(segment_cuts, '') AS DOUBLE[])"


def of_asked(model: Model) -> list[Part]:
    copies = model.roles.frequency.as_number if model.roles.frequency else "1"
    wanted = (
        "SELECT TRY_CAST(''{}'' AS INTEGER) AS n_bins, TRY_CAST(''{}'' AS DOUBLE[]) AS given_cuts', "
        f"segment_bins, coalesce({_CUTS}::VARCHAR, '')"
    )
    quantile = Written("outcome_quantile", "format('SELECT {}::DOUBLE AS quantile', TRY_CAST(cap_outcome AS DOUBLE))")
    bins: list[Part] = [Written("binning", f"format('{wanted})"), file("rows/bins", copies=copies)]
    return [
        Amendment(BINNED, {"asked": "unbinned"}, bins),
        Amendment(CAPPED, {"asked": "uncapped_outcomes"}, [quantile, file("rows/outcome_caps", copies=copies)]),
    ]


def of_judged() -> Part:
    return Amendment(CAPPED, {"judged": "judged_as_capped"}, [file("diagnostics/capped_outcome")])


def of_arms(model: Model, step: str) -> list[Part]:
    """Lets the control that the call names be arm 0 in this step. Two arms have only the one comparison."""
    if model.method.arms == 2:
        return []
    facts = {"amended": step, "populations": model.populations(("ATT", "ATU")), "predicted": len(model.outcome_models)}
    parts: list[Part] = [file("weights/other_control", **facts)]
    if step == "weighted":
        place = f"list_position({literal(model.arms.labels)}, control) - 1"
        chosen = f"format('SELECT {{}} AS control_arm, ''{{}}'' AS asked_estimand', {place}, estimand)"
        parts.insert(0, Written("other_control", chosen))
    return [Amendment(OTHER_CONTROL, {step: f"fitted_{step}"}, parts)]


def refusals(model: Model, uses_models: str, differenced: str) -> list[tuple[str | bool, str]]:
    labels = model.arms.labels
    is_symmetric = not model.request.balancing or model.default_estimand == "ATE"
    controls = labels if len(labels) > 2 and is_symmetric and not model.request.in_trial else labels[:1]
    return [
        (
            f"{BINNED} AND (segment = '' OR segment_bins <> '' AND segment_cuts <> '')",
            "Bins need a numeric segment, and either segment_bins or segment_cuts, as in segment_bins := 4.",
        ),
        (
            f"segment_cuts <> '' AND (isfinite(list_sum({_CUTS})) AND len({_CUTS}) = list_count({_CUTS}) "
            f"AND len({_CUTS}) < {limits.MAX_SEGMENTS}) IS NOT TRUE",
            f"segment_cuts must be fewer than {limits.MAX_SEGMENTS:,} numbers, such as [30, 50].",
        ),
        (
            f"{CAPPED} AND (TRY_CAST(cap_outcome AS DOUBLE) BETWEEN 0.5 AND 1 - 1e-9) IS NOT TRUE",
            "cap_outcome must be a quantile from 0.5 to below 1, such as 0.99. To cap at an amount, make the outcome "
            "an expression such as least(revenue, 500).",
        ),
        (
            f"{CAPPED} AND ({uses_models} OR {differenced})",
            "cap_outcome does not cap an outcome's model or its baseline. Refit with an outcome such as "
            "least(revenue, 500).",
        ),
        (
            f"control NOT IN ({', '.join(map(literal, ['', *controls]))})",
            f"control must be one of the arms: {', '.join(controls)}."
            if len(controls) > 1
            else f"This fit compares only with {labels[0]}. Refit with another control.",
        ),
    ]
