"""What a template leaves open until it is called: its flags and slots (see marks.py).

Each is a DuckDB expression over the call's arguments, which arrive as text, with '' for none.
"""

import re

from duckipw import limits
from duckipw.compile import marks
from duckipw.compile.refusals import GAMMAS, estimator, outcome_list, refusals_of
from duckipw.compile.weighting import ESTIMAND_IDS, ODDS
from duckipw.quoting import identifier, literal
from duckipw.spec.calls import ARGUMENTS, COLUMNS, kinds
from duckipw.spec.columns import NUMBER
from duckipw.spec.estimands import ESTIMANDS
from duckipw.spec.model import Model

# One value of each kind: where a version of DuckDB hashes these as before, it hashes rows as before.
CANARY = (
    "hash(hash(-7, 7::BIGINT, 7::HUGEINT, 2.5::DOUBLE, 2.5::FLOAT, 2.5, true, NULL, 'short', "
    "'a text too long to be inlined', DATE '2020-02-20', TIMESTAMP '2020-02-20', INTERVAL '1 day'))"
)
AT_FIT = "starts_with(kind, 'store')"


def query_expression(rendered: str, model: Model, catalog: str, refusals: list[tuple[str, str]]) -> str:
    """An expression that gives the query for one call, or the error that the call deserves.

    `catalog` gives the prefix of table names; `refusals` are more (condition, message) expressions.
    """
    flags = _flags(model)

    def flag_sql(name: str) -> str:
        """`is_x` holds in the macro whose template is x.sql."""
        return f"kind = '{name[3:]}'" if name.startswith("is_") else flags[name]

    query = marks.assemble(rendered, flag_sql, _slots(model, flags) | {"catalog": catalog})
    checks = "".join(f"WHEN {test} THEN error({text}) " for test, text in refusals + refusals_of(model, flags))
    return f"CASE {checks}ELSE {query} END"


def defaults(model: Model) -> dict[str, str]:
    """Each argument's value in a call that leaves it out."""
    request = model.request
    general = {name: "" if a.default is None else str(a.default).lower() for name, a in ARGUMENTS.items()}
    return general | {
        "estimand": model.default_estimand.lower(),
        "missing_outcome": request.missing_outcome or "",
        "estimator": "" if request.learned else "ipw",
    }


def output_name(name: str, kind: str) -> str:
    """A by column's name in a template's result: its own, unless the result has a column of that name."""
    return identifier(f"by_{name}" if name.lower() in COLUMNS.get(kind, ()) else name)


def _flags(model: Model) -> dict[str, str]:
    request = model.request
    estimates, audits = f"kind IN {kinds('estimator')}", f"kind IN {kinds('outcome')}"
    aipw = f"{estimator(model)} = 'aipw' AND {estimates}" if model.modelled_outcomes else "false"
    drops = f"missing_outcome = 'drop' AND {audits}"
    fixed, has_equations = "se = 'fixed'", "true"
    if not request.parametric:
        fixed += " OR se = ''" + f" AND {estimator(model)} = 'ipw'" * request.learned
        # Such scores have no equations, but an outcome or censoring model beside them may.
        has_equations = "true" if request.censored else aipw if request.parametric_outcomes else "false"
    main = [name.lower() for name in model.main_estimands]  # judged once, at fit time
    unjudged = f"segment <> '' OR covariates <> '' OR across_groups = 'true' OR estimand NOT IN {('main', *main)}"
    flags = {
        "estimates": estimates,
        "audits": audits,
        "at_fit": AT_FIT,
        "live": f"{unjudged} OR {drops}",
        "reads_outcomes": f"{estimates} OR {drops}",
        "segmented": "segment <> ''",
        "across": "across_groups = 'true'",
        "has_per": "per <> ''",
        "drops": drops,
        "fills": "missing_outcome IN ('zero', 'drop')",
        "aipw": aipw,
        "fixed": fixed,
        "fit_aware": f"({has_equations}) AND NOT ({fixed})",
        "resamples": "se = 'bootstrap' OR kind IN ('bootstrap', 'heterogeneity')",
        "usual_level": f"level = '{ARGUMENTS['level'].default}'",
        "on_difference": "scale = 'difference'",
        "on_ratio": "scale = 'ratio'",
        "wants_ks": "ks = 'true'",
        "others": "covariates <> ''",
        "hashes_agree": "true" if model.canary is None else f"{CANARY} = {model.canary}",
        "shares_odds": AT_FIT if model.shares_odds else "false",
    }
    for name in map(str.lower, ESTIMANDS):
        flags[f"asks_{name}"] = f"estimand IN ('{name}', '{'main' if name in main else name}')"
    return flags


def _slots(model: Model, flags: dict[str, str]) -> dict[str, str]:
    main = ", ".join(map(literal, model.main_estimands))
    asked = f"CASE estimand WHEN 'main' THEN {literal(main)} ELSE concat('''', upper(estimand), '''') END"
    several = "kind = 'store_caps'" + " OR estimand = 'main'" * (len(model.main_estimands) > 1)
    by_name = " ".join(f"WHEN '{name.lower()}' THEN '{k}'" for name, k in ESTIMAND_IDS.items())
    by = [column.name for column in model.roles.by]
    results = " ".join(f"WHEN '{kind}' THEN ' {' '.join(names)} '" for kind, names in COLUMNS.items())
    clashes = f"contains(CASE kind {results} END, ' ' || lower(segment) || ' ') AND NOT contains(segment, ' ')"
    clashes += "".join(f" OR lower(segment) = {literal(name.lower())}" for name in by)
    segment = f"CASE WHEN {clashes} THEN 'segment_' ELSE '' END || segment"
    questions = f"{model.groups * (model.method.arms + 1)}::BIGINT * len({outcome_list(model)})"
    resampled, analytic = "'bootstrap'", "'sandwich'"
    if not model.request.parametric:
        resampled, analytic = (
            f"CASE {estimator(model)} WHEN 'aipw' THEN 'bootstrap' ELSE 'bootstrap_fixed' END",
            "'aipw_influence'",
        )
    return _column_slots(model) | {
        "segment_name": _fill("{name}", segment),
        "estimands": asked,
        # A constant where there is but one, so that the engine folds the choice of formula away.
        "estimand_id": f"CASE WHEN {flags['shares_odds']} THEN '{ODDS}' WHEN {several} THEN 'estimand_id' "
        f"ELSE CASE estimand WHEN 'main' THEN '{ESTIMAND_IDS[model.main_estimands[0]]}' {by_name} END END",
        "cell_group": "CASE across_groups WHEN 'true' THEN '0' ELSE 'group_id' END",
        "most_cells": f"{questions} * CASE segment WHEN '' THEN 1 ELSE {limits.MAX_SEGMENTS} END",
        "se_method": f"CASE WHEN se = 'bootstrap' THEN {resampled} WHEN {flags['fixed']} THEN 'fixed' "
        f"ELSE {analytic} END",
        "level": "TRY_CAST(level AS DOUBLE)",
        "gammas": f"{GAMMAS}::VARCHAR",
        "scale": "scale",
        "denominator": "denominator",
        **{name: f"TRY_CAST({name} AS BIGINT)" for name, argument in ARGUMENTS.items() if argument.whole_range},
    }


def _column_slots(model: Model) -> dict[str, str]:
    """The slots that carry the names of the caller's columns."""
    outcomes, others = outcome_list(model), "CAST(nullif(covariates, '') AS VARCHAR[])"
    modelled = f"CAST({literal([column.name.lower() for column in model.modelled_outcomes])} AS VARCHAR[])"
    is_number = f"regexp_matches(typeof(source.{{name}}), '^({NUMBER.pattern})$')"
    is_time = "regexp_matches(typeof(source.{name}), '^(DATE|TIMESTAMP)')"
    number = (
        f"CASE WHEN {is_number} THEN CAST(source.{{name}} AS DOUBLE) "
        "ELSE error(concat('The column ', {text}, ' is not numeric or boolean. Cast it into a new column.')) END"
    )
    other = (
        f"CASE WHEN {is_number} THEN TRY_CAST(source.{{name}} AS DOUBLE) "
        f"WHEN {is_time} THEN epoch(TRY_CAST(source.{{name}} AS TIMESTAMP)) / 86400 END AS other_number_{{i}}, "
        f"CASE WHEN NOT ({is_number} OR {is_time}) THEN CAST(source.{{name}} AS VARCHAR) END AS other_text_{{i}}"
    )
    by_id = f"concat('CASE outcome_id ', {_each(outcomes, 'WHEN {i} THEN y_{i}', ' ')}, ' END')"
    model_index = f"coalesce(list_position({modelled}, lower(item)) - 1, -1)"
    return {
        "outcome_columns": _each(outcomes, number + " AS y_{i}"),
        "outcome_rows": _each(outcomes, "({i}, {text}, {model_index})", model_index=model_index),
        "outcome": f"CASE len({outcomes}) WHEN 1 THEN 'y_1' ELSE {by_id} END",
        "outcome_names": _each(f"list_append({outcomes}, per)", "lower({text})"),
        "per_column": _fill(number, "per"),
        "per_name": _fill("{text}", "per"),
        "per_model": f"coalesce(list_position({modelled}, lower(per)) - 1, -1)",
        "segment_column": _fill("source.{name}", "segment"),
        "other_columns": _each(others, other),
        "other_rows": _each(others, "({i}, {text})"),
        "other_number": _each(others, "WHEN {i} THEN other_number_{i}", " "),
        "other_text": _each(others, "WHEN {i} THEN other_text_{i}", " "),
    }


def _each(items: str, pattern: str, separator: str = ", ", **fields: str) -> str:
    """`pattern` once for each of a list of names, joined; {i} is the name's position."""
    filled = _fill(pattern, "item", i="i", **fields)
    return marks.joined(f"list_transform({items}, lambda item, i: {filled})", separator)


def _fill(pattern: str, name: str, **fields: str) -> str:
    """`pattern` with {name} as an identifier and {text} as a literal, both made of the expression `name`."""
    fields["name"] = f"""'"' || replace({name}, '"', '""') || '"'"""
    fields["text"] = f"'''' || replace({name}, '''', '''''') || ''''"
    used = [field for field in fields if f"{{{field}}}" in pattern]
    numbered = re.sub(r"\{(\w+)\}", lambda field: f"{{{used.index(field[1])}}}", pattern)
    return f"format({literal(numbered)}, {', '.join(fields[field] for field in used)})"
