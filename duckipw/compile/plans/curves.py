"""The plans of the macros that compare the arms' whole distributions."""

from duckipw.compile import pieces
from duckipw.compile.arguments import POOLED, number_list, numeric_column, quoted_text
from duckipw.compile.parts import Choice, Part, Plan, Written, file
from duckipw.compile.stages import Stages
from duckipw.quoting import literal

TIMES = "TRY_CAST(CASE times WHEN '' THEN '[0]' ELSE times END AS DOUBLE[])"
SHARES = "TRY_CAST(CASE quantiles WHEN '' THEN '[0.1, 0.25, 0.5, 0.75, 0.9]' ELSE quantiles END AS DOUBLE[])"
DURATIONS_NAMED = Written(
    "columns_named",
    "format('SELECT {} AS duration_name, {} AS event_name, {}::DOUBLE[] AS asked_times', "
    f"{quoted_text('duration')}, {quoted_text('event')}, {TIMES}::VARCHAR)",
)
SHARES_NAMED = Written("shares_named", f"format('SELECT {{}}::DOUBLE[] AS asked_quantiles', {SHARES}::VARCHAR)")

EVENTS = {"n": "1", "events": "event", "event_w": "event * w", "event_w_2": "event * w * w"}
COMPARED_EVENTS = {name: f"CASE WHEN is_compared THEN {EVENTS[name]} ELSE 0 END" for name in ("event_w", "event_w_2")}
PIECES = {
    "survival": pieces.Pieces(["a", "b"], EVENTS),
    "hazard_ratio": pieces.Pieces(["a"], EVENTS | COMPARED_EVENTS),
    "quantiles": pieces.Pieces(["a"], {}),
}


def plans(stages: Stages) -> dict[str, Plan]:
    model, roles = stages.model, stages.model.roles
    adjusted = literal([column.name.lower() for column in (roles.treatment, *roles.covariates)])
    refusals = [
        ("'' IN (duration, event)", "Name both columns: duration := 'days_followed', event := 'churned'."),
        (
            f"list_has_any([lower(duration), lower(event)], {adjusted})",
            "The duration or the event is the treatment or one of the covariates, so its effect means nothing. "
            "Name another column, or refit without that covariate.",
        ),
    ]
    durations: list[Part] = [DURATIONS_NAMED, file("estimators/curves", value="duration")]
    curves = {"times = ''": [file("estimators/kaplan_meier", has_times=False)]}
    is_ordinary = model.request.parametric and len(model.design.terms) == 1
    ordinary = {f"NOT {POOLED}": [file("estimators/cox", is_ordinary=True)]} if is_ordinary else {}
    estimators: dict[str, list[Part]] = {
        "kind = 'survival'": [*durations, Choice(curves, [file("estimators/kaplan_meier", has_times=True)])],
        "kind = 'hazard_ratio'": [*durations, Choice(ordinary, [file("estimators/cox", is_ordinary=False)])],
        "kind = 'quantiles'": [SHARES_NAMED, file("estimators/curves", value="y"), file("estimators/quantiles")],
    }
    results = Choice({f"kind = '{kind}'": [file(f"results/{kind}")] for kind in PIECES})
    own = [Choice(estimators), pieces.inference(stages, PIECES), stages.critical, file("inference/compared"), results]
    parts = [*stages.rows, *stages.weights, stages.audit, stages.verdicts, Choice({}, own)]
    asked = {name: numeric_column(name) for name in ("duration", "event")}
    order = "outcome_id, population, contrast, point_id"
    times = number_list("times", TIMES, "v BETWEEN 0 AND 1e100", "that is 0 or more")
    shares = number_list("quantiles", SHARES, "v BETWEEN 1e-9 AND 1 - 1e-9", "between 0 and 1")
    return {
        "survival": Plan(parts, "survival", order, asked=asked, refusals=[*refusals, times]),
        "hazard_ratio": Plan(parts, "hazard_ratios", order, asked=asked, refusals=refusals),
        "quantiles": Plan(parts, "quantile_effects", order, refusals=[shares]),
    }
