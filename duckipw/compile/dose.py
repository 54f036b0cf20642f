"""The plans of a dose, and what its templates know: sql/dose/, around the shared rows and inference."""

from dataclasses import replace
from typing import Any

from duckipw import limits
from duckipw.compile import arguments
from duckipw.compile.arguments import number_list
from duckipw.compile.audits import Audits
from duckipw.compile.facts import unit_of
from duckipw.compile.parts import Choice, Part, Plan, Written, file, weights_plan
from duckipw.compile.stages import BOOTSTRAP, CLUSTERED, RESAMPLES, Stages
from duckipw.compile.templates import Step
from duckipw.formula import Sql, Value, text, total
from duckipw.methods.dose import centre
from duckipw.quoting import literal
from duckipw.spec.calls import COLUMNS
from duckipw.spec.doses import covariate_terms, dose_of, weighting_of
from duckipw.spec.model import Model, unit_term_sql

ONLY_THE_ATE = "A dose's curve is for all rows, and has no other estimand. Leave out estimand, or ask for the ATE."
REFUSALS = [("estimand NOT IN ('ate', 'main')", ONLY_THE_ATE)]


class DoseAudits(Audits):
    def queries(self) -> dict[str, list[Step]]:
        """Balance is found by each call."""
        return {"fingerprints": self.fingerprints()}


class _Columns(dict[str, Value]):
    """Each constant is the column of its name."""

    def __missing__(self, name: str) -> Sql:
        return Sql(name)


def parameters(model: Model) -> dict[str, list[str]]:
    """What sql/dose/derivatives.sql knows of the weights, over the columns of `units` and of the group's constants."""
    weighting, known, kept = weighting_of(model), _Columns(), list[str]()

    def keep(value: Value) -> Sql:
        kept.append(text(value))
        return Sql(f"kept_{len(kept) - 1}")

    x = [Sql(unit_term_sql(model.design, j)) for j in covariate_terms(model.design)]
    centred = centre(weighting.marginals(dose_of(model).terms(Sql("dose")), x), known)
    columns = [Sql(f"centred_{j}") for j in range(len(centred))]
    slopes, equations = weighting.derivatives(columns, known, 1 / Sql("score"), keep)
    found = {"centred": centred, "slopes": slopes, "equations": equations}
    return {name: list(map(text, values)) for name, values in found.items()} | {"kept": kept}


def facts(model: Model) -> dict[str, Any]:
    design, dose = model.design, dose_of(model)
    shown = [j for j, term in enumerate(design.terms) if term.shown]
    foretelling = ["1", *(unit_term_sql(design, j) for j in shown if j < design.dense), *model.curves]
    return {
        "parameters": parameters(model),
        "scaled_dose": text(dose.scaled(Sql("dose"))),
        "zero_apart": dose.zero_apart,
        "n_dose_terms": len(dose.terms(Sql("dose"))),
        "dose_factor": text(dose.unit),
        "n_clusters": model.clusters,
        "shown_terms": [{"j": j, "value": unit_term_sql(design, j)} for j in shown],
        "prognosis": text(total(Sql(f"slope_{k}") * Sql(f"({term})") for k, term in enumerate(foretelling))),
        "is_default": model.request.method == "entropy" and not model.request.moments,
        "arms": [0, 1],  # to sql/inference/, a curve's mean and its slope are the two sides of one contrast
    }


def plans(stages: Stages) -> dict[str, Plan]:
    model = stages.model
    doses = f"TRY_CAST(CASE doses WHEN '' THEN {literal(str(list(dose_of(model).usual)))} ELSE doses END AS DOUBLE[])"
    named = Written("doses_named", f"format('SELECT ''{{}}''::DOUBLE[] AS asked_doses', {doses}::VARCHAR)")
    weighted = [*stages.rows, file("dose/weighted")]
    balanced = [*weighted, file("dose/correlations"), *[file("dose/flaws")] * bool(model.flaws)]
    degrees = {f"TRY_CAST(degree AS DOUBLE) = {k}": _curve(model, k) for k in range(1, limits.MAX_DEGREE + 1)}
    curve: list[Part] = [named, Choice(degrees, _curve(model, None)), _inference(model)]
    curve += [stages.critical, file("dose/response")]
    listed = number_list("doses", doses, "abs(v) <= 1e100", "that is finite")
    correlations = Plan(balanced, "correlations", "outcome_id, position, term", refusals=REFUSALS)
    others = [
        (f"{name} <> ''", f"A dose's balance takes no {name}. Leave it out.")
        for name in ("covariates", "baseline", "control")
    ]
    others.append(("ks = 'true'", "A dose's balance is by correlation, and takes no ks. Leave it out."))
    return {
        "dose_response": Plan(
            [*balanced, Choice({}, curve)], "dose_response", "outcome_id, dose", refusals=[*REFUSALS, listed]
        ),
        "correlations": correlations,
        "balance": replace(correlations, columns=COLUMNS["correlations"], refusals=[*REFUSALS, *others]),
        "diagnostics": Plan([*balanced, file("dose/diagnostics")], "checks", "outcome_id, place", refusals=REFUSALS),
        "weights": weights_plan([*weighted, file("results/weights")], REFUSALS),
    }


def _curve(model: Model, degree: int | None) -> list[Part]:
    """All that depends on the curve's terms: it ends in sums that are lists by term."""
    dose, column = dose_of(model), Sql("dose")
    shape: dict[str, Any] = {
        "basis": ["1e0", *map(text, dose.terms(column, degree))],
        "basis_slopes": ["0e0", *map(text, dose.terms(column, degree, slope=True))],
        "is_spline": degree is None,
    }
    by_unit = {RESAMPLES: [file("dose/unit_sums", unit=unit_of(model), **shape)]}
    if model.roles.cluster:
        by_unit["true"] = [file("dose/unit_sums", unit="cluster", **shape)]
    is_alone = f"NOT ({arguments.SEGMENTED}) AND len({arguments.OUTCOMES}) = 1"
    alone, together = ([file("dose/gradients", alone=flag, **shape)] for flag in (True, False))
    gradients = Choice({} if model.roles.by or degree else {is_alone: alone}, together)
    return [file("dose/curves", **shape), gradients, Choice(by_unit)]


def _inference(model: Model) -> Part:
    """From the sums to `variances`."""

    def variances(corrected: bool) -> Part:
        by_unit = file("dose/unit_influence", corrected=corrected)
        sandwich = [
            file("dose/influence_sums", corrected=corrected),
            file("inference/sandwich", blocks=[0] * corrected, summed=True, shares_rows=False),
        ]
        usual = [by_unit, CLUSTERED] if model.roles.cluster else sandwich
        return Choice({RESAMPLES: [by_unit, *BOOTSTRAP]} if corrected else {}, usual)

    return Choice({arguments.is_fixed(model): [variances(False)]}, [variances(True)])
