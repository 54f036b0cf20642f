"""The few steps that carry a call's own names and values. This is the one place where SQL writes SQL.

Each is a DuckDB expression over the call's arguments, which arrive as text, with '' for none.
"""

from collections.abc import Mapping

from duckipw import limits
from duckipw.compile import amendments, baselines
from duckipw.compile.layout import commas
from duckipw.compile.parts import Plan, Written, among, listed
from duckipw.quoting import identifier, literal
from duckipw.spec.calls import ARGUMENTS, COLUMNS, TWINS, kinds
from duckipw.spec.columns import NUMBER, ZONED, missing_as_zero
from duckipw.spec.model import Model

GAMMAS = "TRY_CAST(CASE gamma WHEN '' THEN '[1, 1.1, 1.25, 1.5, 2, 3, 5]' ELSE gamma END AS DOUBLE[])"
OUTCOMES = "CAST(outcome AS VARCHAR[])"
SEGMENTS = "CAST(nullif(segment, '') AS VARCHAR[])"
OTHERS = "CAST(nullif(covariates, '') AS VARCHAR[])"
ESTIMATES = among(kinds("estimator"))
DROPS = f"missing_outcome = 'drop' AND {among(kinds('outcome'))}"
# A macro without an interval checks the weights, and needs only to know which rows have the outcome.
_MEASURES = [kind for kind in kinds("outcome") if kind in (*kinds("estimator"), *kinds("level"))]
READS_OUTCOMES = f"({among(_MEASURES)} OR {DROPS})"
SEGMENTED = "concat(segment, rule_sql, rank_sql) <> ''"  # the sides of a rule are segments too
ACROSS = "across_groups = 'true'"
POOLED = f"({ACROSS} AND kind <> 'roi')"  # ipw_roi adds up the groups' results, and does not pool their rows
# Result columns that only some calls have.
OPTIONAL_COLUMNS = {
    "balance": {"ks = 'true'": "ks_before|ks_after", DROPS: "outcome"},
    "diagnostics": {DROPS: "outcome"},
}

_IS_STRUCT = f"(len({SEGMENTS}) > 1 OR {amendments.BINNED})"
_IS_NUMBER = f"typeof({{0}}) SIMILAR TO '{NUMBER.pattern}'"
_IS_TIME = "typeof({0}) SIMILAR TO '(DATE|TIMESTAMP).*'"
_NUMBER = (
    f"CASE WHEN {_IS_NUMBER}\n        THEN CAST({{0}} AS DOUBLE) "
    "ELSE error(concat('The column ', {1}, ' is not numeric or boolean. Cast it into a new column.')) END"
)
_SPELT = "CAST({0} AS VARCHAR)"  # a reader may have forbidden the direct casts between kinds of timestamp
_OTHER_NUMBER = (
    f"CASE WHEN {_IS_NUMBER} THEN TRY_CAST({{0}} AS DOUBLE) "
    f"WHEN typeof({{0}}) = '{ZONED}' THEN epoch(TRY_CAST({_SPELT} AS TIMESTAMPTZ)) / 86400 "
    f"WHEN {_IS_TIME} THEN epoch(TRY_CAST({_SPELT} AS TIMESTAMP)) / 86400 END"
)
_OTHER_TEXT = f"CASE WHEN NOT ({_IS_NUMBER} OR {_IS_TIME}) THEN CAST({{0}} AS VARCHAR) END"
_RECORD = (
    "struct_pack(*COLUMNS(lambda name: lower(name) <> 'ipw_weight' AND NOT starts_with(lower(name), '_ipw_'))) "
    "AS _ipw_asked_record"
)


def defaults(model: Model) -> dict[str, str]:
    """Each argument's value in a call that leaves it out."""
    request = model.request
    general = {name: "" if a.default is None else str(a.default).lower() for name, a in ARGUMENTS.items()}
    outcomes = (column.name.replace("\\", "\\\\").replace("'", "\\'") for column in model.roles.outcomes)
    return general | {
        # The space tells this list from any that a caller gives.
        "outcome": "[ " + ", ".join(f"'{name}'" for name in outcomes) + "]",
        "estimand": model.default_estimand.lower(),
        "missing_outcome": request.missing_outcome or "",
        "estimator": "" if request.learned else "ipw",
    }


def is_modelled(model: Model) -> str:
    """Whether the fit has a model of each column that the call reads."""
    modelled = [column.name.lower() for column in model.modelled_outcomes]
    return f"list_has_all({literal([*modelled, ''])}, list_append(CAST(lower(outcome) AS VARCHAR[]), lower(per)))"


def is_doubly_robust(model: Model) -> str:
    """The default for learned scores, except in a placebo check on a column that the fit did not model."""
    if not model.request.learned:
        return "estimator = 'aipw'"
    return f"(estimator = 'aipw' OR estimator = '' AND {ESTIMATES} AND (kind <> 'placebo' OR {is_modelled(model)}))"


def is_fixed(model: Model) -> str:
    """Whether standard errors take the nuisance models as known."""
    if model.request.has_equations:
        return "se = 'fixed'"
    unless = f" AND NOT {is_doubly_robust(model)}" if model.request.learned else ""
    return f"(se = 'fixed' OR se = ''{unless})"


def values(model: Model) -> Written:
    """The step `arguments`: one row."""
    resampled, analytic = "'bootstrap'", "'sandwich'"
    if not model.request.has_equations:
        resampled = f"CASE WHEN {is_doubly_robust(model)} THEN 'bootstrap' ELSE 'bootstrap_fixed' END"
        analytic = "'aipw_influence'"
    se_method = f"CASE WHEN se = 'bootstrap' THEN {resampled} WHEN {is_fixed(model)} THEN 'fixed' ELSE {analytic} END"
    # The numbers and the choices have been checked by now.
    pattern = (
        "SELECT '{}'::DOUBLE AS level, '{}' AS se_method, nullif({}, '') AS per_name, {} AS per_model,\n"
        "    '{}'::BIGINT AS replicates, '{}'::BIGINT AS seed, '{}'::BIGINT AS bins, '{}'::BIGINT AS top,\n"
        "    '{}' AS denominator, {}::DOUBLE[] AS gammas, {} AS segmented, {} AS pooled, {} AS partial"
    )
    given = ["level", se_method, quoted_text("per"), _model_index(model, "per"), "replicates", "seed", "bins", "top"]
    given += ["denominator", f"{GAMMAS}::VARCHAR", SEGMENTED, POOLED, f"{SEGMENTED} OR {POOLED} OR {DROPS}"]
    return Written("arguments", f"format({literal(pattern)}, {', '.join(given)})")


def outcome_names(model: Model) -> Written:
    sample = f"CASE WHEN {DROPS} THEN i ELSE 1 END"
    row = f"format('({{}}, {{}}, {{}}, {{}})', i, {quoted_text('item')}, {_model_index(model, 'item')}, {sample})"
    rows = f"CASE WHEN {READS_OUTCOMES} THEN {each(OUTCOMES, row)} ELSE '(1, '''', 0, 1)' END"
    names = "(outcome_id, outcome, outcome_model, sample_id)"
    return Written("outcome_names", f"concat('FROM (VALUES ', {rows}, ') AS listed {names}')")


def covariate_names() -> Written:
    rows = each(OTHERS, f"format('({{}}, {{}})', i, {quoted_text('item')})")
    return Written("covariate_names", f"concat('FROM (VALUES ', {rows}, ') AS listed (position, covariate)')")


def asked(model: Model, plans: Mapping[str, Plan]) -> Written:
    """The user's rows, with each column that the call names under a name of ours."""
    group = f"CASE WHEN {POOLED} THEN '0' ELSE '_ipw_group' END" if model.roles.by else "'0'"
    numbers = each(OUTCOMES, numeric_column("item", "outcome", model))
    several = f"{READS_OUTCOMES} AND len({OUTCOMES}) > 1"
    differenced = f"{baselines.has_baseline(model)} AND {READS_OUTCOMES}"
    numbers = f"CASE WHEN {differenced} THEN {_changes(model)} ELSE {numbers} END"
    earlier = each(baselines.listed(model), numeric_column("item", "baseline", model))
    columns = {
        "baselines": f"CASE WHEN {differenced} THEN '[' || {earlier} || ']' END",
        "may_lack_baseline": f"CASE WHEN {differenced} THEN (missing_outcome IN ('zero', 'drop'))::VARCHAR END",
        "cell_group": group,
        "segment": _segment(),
        "raw_per": f"CASE per WHEN '' THEN '1e0' ELSE {numeric_column('per', model=model)} END",
        # These two are NULL, and so left out, unless the call has covariates.
        "other_numbers": f"'[' || {each(OTHERS, _filled(_OTHER_NUMBER, 'item', 'covariates'))} || ']'",
        "other_texts": f"'[' || {each(OTHERS, _filled(_OTHER_TEXT, 'item', 'covariates'))} || ']'",
    }
    if model.modelled_outcomes:
        columns["per_model"] = _model_index(model, "per")
    for name in dict.fromkeys(name for plan in plans.values() for name in plan.asked):
        askers: dict[str, list[str]] = {}  # by expression, so that one which plans share is bound once
        for kind in (kind for kind in plans if name in plans[kind].asked):
            askers.setdefault(plans[kind].asked[name], []).append(kind)
        columns[name] = f"CASE {' '.join(f'WHEN {among(own)} THEN {value}' for value, own in askers.items())} END"
    items = [f"{value} || ' AS _ipw_asked_{name}'" for name, value in columns.items()]
    items.append(f"CASE WHEN kind IN ('weights', 'influence') THEN {literal(_RECORD)} END")
    # Several outcomes become rows, by way of a list. One alone needs neither the list nor the join.
    source = "grouped AS source" if model.roles.by else "source"
    alone = (
        f"1 AS _ipw_asked_outcome_id, {{1}} AS _ipw_asked_outcome_model,\n    {{0}} AS _ipw_asked_raw_y\nFROM {source}"
    )
    as_rows = (
        "_ipw_list[_ipw_asked_outcome_id] AS _ipw_asked_raw_y\n"
        f"FROM (SELECT *, [{{0}}] AS _ipw_list FROM {source}) AS source\n"
        "CROSS JOIN (SELECT outcome_id AS _ipw_asked_outcome_id, outcome_model AS _ipw_asked_outcome_model "
        "FROM outcome_names)"
    )
    values = f"CASE WHEN {READS_OUTCOMES} THEN {numbers} ELSE '0e0' END, {_model_index(model, f'{OUTCOMES}[1]')}"
    items.append(f"format(CASE WHEN {several} THEN '{as_rows}' ELSE '{alone}' END, {values})")
    return Written("asked", f"concat_ws(', ', 'SELECT *', {', '.join(items)})", "rows")


def _changes(model: Model) -> str:
    """Each outcome less its baseline."""
    zeroed = literal(" - ".join([missing_as_zero("{}")] * 2))
    pattern = f"CASE missing_outcome WHEN 'zero' THEN {zeroed} ELSE '{{}} - {{}}' END"
    pairs = f"list_zip({OUTCOMES}, {baselines.listed(model)})"
    later, earlier = numeric_column("item[1]", "outcome", model), numeric_column("item[2]", "baseline", model)
    return each(pairs, f"format({pattern}, {later}, {earlier})")


def _segment() -> str:
    """One column as it is. Several, or one that is to be binned, as a struct whose last field is s0."""
    field = f"CASE WHEN {_IS_STRUCT} THEN concat('s', len({SEGMENTS}) - i, ' := ') END"
    fields = each(SEGMENTS, f"concat({field}, {reference('item', 'segment')})")
    return f"coalesce(CASE WHEN {_IS_STRUCT} THEN 'struct_pack(' ELSE '(' END || {fields} || ')', '0')"


def selection(model: Model, plans: Mapping[str, Plan], groups: str) -> Written:
    """The final SELECT: the by and segment columns under the user's names, then the macro's own."""
    by = [column.name for column in model.roles.by]
    labelled = {kind: plan for kind, plan in plans.items() if not plan.select}

    def by_kind(choices: Mapping[str, str]) -> str:
        return f"[{', '.join(choices.values())}][list_position({listed(choices)}, kind)]"

    def by_columns(kind: str) -> str:
        shown = enumerate(by[: plans[kind].by])
        return literal("".join(f"by_{k} AS {output_name(name, kind)}, " for k, name in shown))

    def rest(kind: str, plan: Plan) -> str:
        keys = ["cell_group", *["segment"] * plan.by_segment, *plan.order.split(", ")] if plan.order else []
        order = f"\nORDER BY {', '.join(f'_ipw_answer.{key} ASC NULLS LAST' for key in keys)}" if keys else ""
        join = f" LEFT JOIN {groups} AS listed ON listed.group_id = cell_group" if by and not plan.select else ""
        ending = f"\nFROM {plan.last} AS _ipw_answer{join}{order}"
        if plan.select:
            return literal(plan.select + ending)
        text = literal(commas(plan.columns or COLUMNS[kind]) + ending)
        for condition, names in OPTIONAL_COLUMNS.get(kind, {}).items():
            text = f"regexp_replace({text}, CASE WHEN {condition} THEN '^' ELSE '\\b({names}),' END, '', 'g')"
        return text

    # A segment that is named like another column of the result gets a prefix.
    taken = by_kind({kind: literal("\n".join(["", *COLUMNS[kind], *by, ""]).lower()) for kind in labelled})
    prefix = f"CASE WHEN contains({taken}, chr(10) || lower(item) || chr(10)) THEN 'segment_' ELSE '' END"
    segmented = among(kind for kind, plan in labelled.items() if plan.by_segment)
    label = f"CASE WHEN i = len({SEGMENTS}) AND {amendments.BINNED} THEN '.label' END"
    field = f"CASE WHEN {_IS_STRUCT} THEN concat('.s', len({SEGMENTS}) - i, {label}) END"
    segments = each(SEGMENTS, f"concat('_ipw_answer.segment', {field}, ' AS ', {quoted_name(f'{prefix} || item')})")
    pieces = [
        "'SELECT '",
        f"CASE WHEN NOT {ACROSS} THEN {by_kind({kind: by_columns(kind) for kind in labelled})} END" if by else "''",
        f"CASE WHEN {segmented} THEN {segments} || ', ' END",
        by_kind({kind: rest(kind, plan) for kind, plan in plans.items()}),
    ]
    return Written("", f"concat({', '.join(pieces)})")


def number_list(name: str, numbers: str, test: str, meaning: str) -> tuple[str, str]:
    """The refusal of a list argument whose numbers v do not all pass the test."""
    passes = f"list_bool_and(list_transform({numbers}, lambda v: ({test}) IS TRUE))"
    return (
        f"({passes} AND len({numbers}) <= {limits.MAX_POINTS}) IS NOT TRUE",
        f"{name} must be a number {meaning}, or a list of up to {limits.MAX_POINTS:,} such numbers.",
    )


def numeric_column(name: str, argument: str | None = None, model: Model | None = None) -> str:
    """The SQL that reads, as a number, the column which an argument or one of its entries names."""
    return _filled(_NUMBER, name, argument or name, model)


def reference(name: str, argument: str, model: Model | None = None) -> str:
    """The text is a column's name, unless the argument's twin has it, or it is one of the fit's own outcomes."""
    column = f"'source.' || {quoted_name(name)}"
    code = f"concat('(', {name}, '\n)')"  # the line break ends a trailing comment
    if argument not in TWINS:
        return code if argument.endswith("_sql") else column
    twin = TWINS[argument]
    is_code = f"list_contains(TRY_CAST({twin} AS VARCHAR[]), {name})" if ARGUMENTS[twin].is_list else f"{twin} = {name}"
    if fitted := model and [c.name for c in model.roles.outcomes + model.roles.baselines if not c.is_stored]:
        is_code += f" OR {name} IN {literal(fitted)}"
    return f"CASE WHEN {is_code} THEN {code} ELSE {column} END"


def output_name(name: str, kind: str) -> str:
    """A by column's name in a result: its own, unless the result has a column of that name."""
    return identifier(f"by_{name}" if name.lower() in COLUMNS.get(kind, ()) else name)


def joined(texts: str, separator: str) -> str:
    """array_to_string, which is a macro that binds its argument three times."""
    return f"list_aggregate({texts}, 'string_agg', '{separator}')"


def _model_index(model: Model, name: str) -> str:
    """A column's place among the modelled outcomes, from 0, as SQL text."""
    if not model.modelled_outcomes:
        return "'NULL'"
    modelled = literal([column.name.lower() for column in model.modelled_outcomes])
    return f"coalesce((list_position({modelled}, lower({name})) - 1)::VARCHAR, 'NULL::INTEGER')"


def each(items: str, expression: str) -> str:
    """`expression` of each item and its position i, with commas between."""
    return joined(f"list_transform({items}, lambda item, i: {expression})", ", ")


def _filled(pattern: str, name: str, argument: str, model: Model | None = None) -> str:
    """`pattern` with a column for {0}, and its name as a text for {1}."""
    text = f", {quoted_text(name)}" * ("{1}" in pattern)
    return f"format({literal(pattern)}, {reference(name, argument, model)}{text})"


def quoted_name(value: str) -> str:
    return f"""'"' || replace({value}, '"', '""') || '"'"""


def quoted_text(value: str) -> str:
    return f"'''' || replace({value}, '''', '''''') || ''''"
