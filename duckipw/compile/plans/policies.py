"""The plans of ipw_policy and ipw_uplift. They run the effect's stages on the sides of each rule."""

from duckipw import limits
from duckipw.compile.arguments import each, joined, numeric_column, quoted_text
from duckipw.compile.baselines import NAMES
from duckipw.compile.parts import Amendment, Choice, Part, Plan, Written, file
from duckipw.compile.plans.decisions import COST, MARGIN, REFUSALS
from duckipw.compile.stages import Stages
from duckipw.quoting import literal
from duckipw.spec.model import Model
from duckipw.status import STATUSES

RULES = "CAST(nullif(rule_sql, '') AS VARCHAR[])"
_RULE = f"format('({{}}, {{}})', i, {quoted_text('item')})"
RULES_NAMED = Written("rules", f"concat('FROM (VALUES ', {each(RULES, _RULE)}, ') AS listed (rule_id, rule)')")
# A text, a quoted name or a word.
_TOKEN = r"""'[^']*'|"[^"]*"|[\pL\pN_]+"""


def plans(stages: Stages) -> dict[str, Plan]:
    model = stages.model
    # Today's policy is a choice between two arms, and needs every row's outcome.
    today = ["today"] * (model.method.arms == 2 and not model.request.censored)

    def by_kind(path: str, **facts: object) -> Choice:
        return Choice({"kind = 'uplift'": [file(path, ranked=True, **facts)]}, [file(path, ranked=False, **facts)])

    def gains(augmented: bool, differenced: bool) -> list[Part]:
        return [by_kind("decisions/gains", augmented=augmented, differenced=differenced)]

    ranks = [file("decisions/cutoffs"), file("decisions/sides", benchmarks=["nobody"])]
    benchmarks = ["nobody", "everybody", *today]
    rules: list[Part] = [RULES_NAMED, file("decisions/rules"), file("decisions/sides", benchmarks=benchmarks)]
    sides = Amendment("true", {"weighted": "all_weighted"}, [Choice({"kind = 'uplift'": ranks}, rules)])
    estimators = {stages.doubly_robust: gains(True, bool(model.roles.baselines))} if model.modelled_outcomes else {}
    gained = Choice(estimators | {stages.differenced: gains(True, True)}, gains(False, False))
    parts = [
        *[*stages.rows, *stages.weights, sides, stages.audit, stages.verdicts, stages.estimator],
        *[Amendment("true", {"influence": "side_influence"}, [MARGIN, gained]), stages.inference, *stages.judgement],
        Choice({}, [file("results/effect", scale="difference"), by_kind("decisions/policy", statuses=STATUSES)]),
    ]

    def plan(name: str, value: str, *refusals: tuple[str, str]) -> Plan:
        asked = {"cost": COST, name: value}
        order = "outcome_id, population, contrast, rule_id"
        return Plan(parts, "policies", order, asked=asked, refusals=[*refusals, *REFUSALS, *_refusals(model)])

    return {
        "policy": plan(
            "decisions",
            f"'[' || {each(RULES, numeric_column('item', 'rule_sql'))} || ']'",
            (
                f"(list_count({RULES}) BETWEEN greatest(len({RULES}), 1) AND {limits.MAX_RULES}) IS NOT TRUE",
                f"Say whom to treat, as in rule_sql := 'age < 40', or list up to {limits.MAX_RULES} such rules.",
            ),
        ),
        "uplift": plan(
            "ranking",
            numeric_column("rank_sql"),
            ("rank_sql = ''", "Say who comes first, as in rank_sql := 'score'. The highest values are treated first."),
            (f"TRY_CAST(bins AS INTEGER) > {limits.MAX_RULES}", f"A gain curve has at most {limits.MAX_RULES} bins."),
        ),
    }


def _refusals(model: Model) -> list[tuple[str, str]]:
    code = f"concat({joined(RULES, ' ')}, rank_sql)"
    names = f"""list_transform(regexp_extract_all(lower({code}), {literal(_TOKEN)}), lambda t: trim(t, '"'))"""
    later = f"list_append({NAMES}, {literal(model.roles.treatment.name.lower())})"
    refusals = [
        (
            f"list_has_any({names}, {later})",
            "A rule or a ranking cannot use the treatment or the outcome, which are not known when one chooses whom "
            "to treat. Use columns from before the treatment.",
        )
    ]
    if model.request.balancing and model.default_estimand in ("ATT", "ATU"):
        own = model.default_estimand
        remedy = f"Refit with estimand='ATE', or pass estimand := '{own.lower()}' to choose among those rows alone."
        refusals.append(("estimand = 'ate'", f"This fit was balanced for the {own}, not for all rows. {remedy}"))
    return refusals
