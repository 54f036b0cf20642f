"""The calls that a fit refuses, as DuckDB expressions over a call's arguments: (condition, message)."""

from collections.abc import Mapping

from duckipw import limits
from duckipw.compile import amendments, baselines
from duckipw.compile.arguments import (
    ESTIMATES,
    GAMMAS,
    OUTCOMES,
    READS_OUTCOMES,
    is_doubly_robust,
    is_modelled,
)
from duckipw.compile.parts import Plan, among
from duckipw.quoting import literal
from duckipw.spec.calls import ARGUMENTS, MACROS, TWINS
from duckipw.spec.model import Model

CODE = [name for name in ARGUMENTS if name.endswith("_sql")]
UNREPEATABLE = r"(?i)\b(random|uuid\w*|gen_random_uuid|nextval|ntile|row_number)\s*\("


def refusals_of(model: Model, plans: Mapping[str, Plan]) -> list[tuple[str, str]]:
    invalid = [(test, f"concat({literal(f'{name} must {text}; got ')}, {name}, '.')") for test, name, text in _values()]
    unplanned = (f"NOT {among(plans)}", _unplanned(model, plans))
    refusing = {
        refusal: [kind for kind in plans if refusal in plans[kind].refusals]
        for plan in plans.values()
        for refusal in plan.refusals
    }
    own = [(f"{among(kinds)} AND ({test})", text) for (test, text), kinds in refusing.items()]
    refused = [unplanned, *own, *_combinations(model)]
    return invalid + [(test, literal(text)) for test, text in refused if isinstance(test, str)]


def _unplanned(model: Model, plans: Mapping[str, Plan]) -> str:
    own = (None, "main", *map(str.lower, model.estimands))
    offered = ", ".join(f"ipw_{name}" for name, m in MACROS.items() if m.kind in plans and m.estimand in own)
    design = "a fit with in_trial" if model.request.in_trial else f"this fit's design, {model.request.design!r}"
    return f"This macro has no meaning for {design}. Its macros are {offered}."


def _values() -> list[tuple[str, str, str]]:
    checks = [
        (
            "(TRY_CAST(level AS DOUBLE) BETWEEN 1e-9 AND 1 - 1e-15) IS NOT TRUE",
            "level",
            "lie between 0 and 1, as 0.95 does",
        ),
        (
            f"list_bool_and(list_transform({GAMMAS}, lambda g: (g BETWEEN 1 AND 1e6) IS TRUE)) IS NOT TRUE",
            "gamma",
            "be a number, or a list of numbers, from 1 to 1,000,000",
        ),
        ("covariates = '[]'", "covariates", "name a column"),
    ]
    for name, argument in ARGUMENTS.items():
        if argument.choices:
            accepted = (*argument.choices, "main" if name == "estimand" else "")
            checks.append((f"{name} NOT IN {accepted}", name, f"be one of {', '.join(argument.choices)}"))
        if argument.whole_range:
            low, high = argument.whole_range
            test = rf"regexp_matches({name}, '^-?\d+(\.0*)?$') AND TRY_CAST({name} AS BIGINT) BETWEEN {low} AND {high}"
            test += f" OR {name} = ''" * (argument.default is None)
            checks.append((f"({test}) IS NOT TRUE", name, f"be a whole number from {low:,} to {high:,}"))
    return checks


def _combinations(model: Model) -> list[tuple[str | bool | None, str]]:
    """A condition that is not text cannot arise for this fit."""
    request, roles, aipw = model.request, model.roles, f"{is_doubly_robust(model)} AND {ESTIMATES}"
    modelled = [column.name.lower() for column in model.modelled_outcomes]
    adjusted = [column.name.lower() for column in (roles.treatment, *roles.covariates)]
    return [
        (
            f"{READS_OUTCOMES} AND len({OUTCOMES}) = 0",
            "No outcome is named, in the fit or the call. Pass outcome := 'a_column'.",
        ),
        (f"len({OUTCOMES}) > {limits.MAX_OUTCOMES}", f"The limit is {limits.MAX_OUTCOMES} outcomes in one call."),
        (
            f"list_has_any(CAST(lower(outcome) AS VARCHAR[]), {literal(adjusted)})",
            "The outcome is the treatment or one of the covariates, so its effect means nothing. Name another "
            "outcome, or refit without that covariate.",
        ),
        *baselines.refusals(model, READS_OUTCOMES, aipw),
        *amendments.refusals(model, aipw, baselines.has_baseline(model)),
        (
            f"regexp_matches(concat({', '.join(CODE)}), '{UNREPEATABLE}')",
            "An expression is computed once for each scan of the table, so it cannot draw or number rows. Store its "
            "values as a column, or use segment_bins or a hash of the key.",
        ),
        *(
            (f"{twin} NOT IN ('', {name})", f"Pass {name} or {twin}, not both.")
            for name, twin in TWINS.items()
            if not ARGUMENTS[name].is_list
        ),
        (
            f"list_contains(TRY_CAST(lower(segment) AS VARCHAR[]), {literal(adjusted[0])})",
            "segment is the treatment, so no segment would have both arms. Name another column.",
        ),
        (
            request.balancing and f"estimand NOT IN ('main', '{model.default_estimand.lower()}')",
            f"This fit was balanced for the {model.default_estimand} only. Refit with the estimand that you want, "
            "under another name to keep both.",
        ),
        (
            not request.has_equations and "se = 'sandwich'",
            "se := 'sandwich' needs a parametric model, and these scores were "
            f"{'supplied' if request.score else 'learned'}. Leave se out.",
        ),
        (
            f"{aipw} AND NOT {is_modelled(model)}",
            f"estimator := 'aipw'{', the default for learned scores,' if request.learned else ''} needs a model "
            f"of each outcome and of per; this fit has {', '.join(modelled) or 'none'}. Refit with outcome and "
            "outcome_model, or pass estimator := 'ipw'.",
        ),
        (
            request.censored and "missing_outcome <> 'weight'",
            "This fit weights for missing outcomes. Leave missing_outcome out, or refit without it.",
        ),
        (
            not request.censored and "missing_outcome = 'weight'",
            "Censoring weights are set at fit time. Refit with missing_outcome='weight'.",
        ),
        (
            request.missing_outcome and f"{aipw} AND missing_outcome <> '{request.missing_outcome}'",
            f"The outcome model was fitted with missing_outcome={request.missing_outcome!r}. Keep to it, or refit.",
        ),
        (
            model.method.arms > 2 and "kind = 'weights' AND estimand = 'att'",
            "With three arms or more the ATT has one set of weights for each treated arm. Ask for another estimand.",
        ),
        (
            not roles.by and "across_groups = 'true'",
            "across_groups pools the groups of a fit made with by, and this fit has none.",
        ),
    ]
