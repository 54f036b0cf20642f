"""The plans of the macros that turn an effect into a decision."""

from duckipw.compile.arguments import ACROSS, numeric_column
from duckipw.compile.parts import Choice, Plan, Written, file
from duckipw.compile.stages import Stages
from duckipw.status import STATUSES

PRICE = "TRY_CAST(CASE cost WHEN '' THEN '0' ELSE cost END AS DOUBLE)"  # NULL where cost names a column
COST = f"CASE WHEN {PRICE} IS NULL THEN {numeric_column('cost')} ELSE format('''{{}}''::DOUBLE', {PRICE}) END"
MARGIN = Written("margins", "format('SELECT ''{}''::DOUBLE AS margin', TRY_CAST(margin AS DOUBLE))")
REFUSALS = [
    (f"{PRICE} NOT BETWEEN 0 AND 1e100", "cost must be a number that is 0 or more, or the name of a column."),
    (
        "(TRY_CAST(margin AS DOUBLE) BETWEEN 1e-100 AND 1e100) IS NOT TRUE",
        "margin must be a number above 0, such as 0.3. Where it varies by row, make profit the outcome.",
    ),
    (
        "estimand IN ('ato', 'atm')",
        "The ATO and ATM are for no set of rows that could be treated. Pass estimand := 'att' or 'ate'.",
    ),
]


def plans(stages: Stages) -> dict[str, Plan]:
    judged = [*stages.rows, *stages.weights, stages.audit, stages.verdicts, stages.estimator, stages.inference]
    totals = [file("decisions/costs")]
    summed = [file("decisions/across_groups", statuses=STATUSES), file("decisions/roi", source="summed_totals")]
    apart = [file("decisions/roi", source="totals")]
    returns = Choice({ACROSS: summed} if stages.model.roles.by else {}, apart)
    roi = Choice({}, [file("results/effect", scale="difference"), MARGIN, *totals, returns])
    needs_cost = ("cost = ''", "Say what treating one row costs: cost := 0.5, or cost := 'a_column'.")
    return {
        "roi": Plan(
            [*judged, *stages.judgement, roi],
            "returns",
            "outcome_id, population, contrast",
            asked={"cost": COST},
            refusals=[needs_cost, *REFUSALS],
        )
    }
