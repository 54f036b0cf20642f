"""What a template leaves open until it is called.

A rendered template holds marks: `--if flag` ... `--else` ... `--end` choose text, and `$slot` inserts it.
This module defines each flag and slot as a DuckDB expression over the call's arguments, which arrive as
text, and turns a rendered template into one expression that yields the finished query.
"""

import re

from duckipw import limits
from duckipw.calls import ARGUMENTS, kinds
from duckipw.estimands import ESTIMANDS
from duckipw.model import Model
from duckipw.quoting import identifier, literal

MARK = "\0"  # quoting.py lets none through, so users' text cannot forge a mark
DEFAULT_LEVEL = str(ARGUMENTS["level"].default)
NUMERIC_TYPES = r"^(BOOLEAN|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*\))$"
GAMMAS = "TRY_CAST(CASE gamma WHEN '' THEN '[1, 1.1, 1.25, 1.5, 2, 3, 5]' ELSE gamma END AS DOUBLE[])"
# One value of each kind: where a version of DuckDB hashes these as before, it hashes rows as before.
CANARY = (
    "hash(hash(-7, 7::BIGINT, 7::HUGEINT, 2.5::DOUBLE, 2.5::FLOAT, 2.5, true, NULL, 'short', "
    "'a text too long to be inlined', DATE '2020-02-20', TIMESTAMP '2020-02-20', INTERVAL '1 day'))"
)
# Our output columns. A by or segment column of the same name gets a prefix.
RESULT_NAMES = ["estimand", "outcome", "estimate", "status", "message", "level", "total", "lift", "scale", "treated", "control", "covariate", "denominator", "metric", "value", "threshold", "model", "term", "note", "bin", "replicate", "arm", "mean", "n", "ess", "population", "coefficient", "p_value"]


def slot(name: str) -> str:
    return f"{MARK}={name}{MARK}"


def when(condition: str, text: str) -> str:
    return f"{MARK}if {condition}{MARK}{text}{MARK}end{MARK}"


def mark_source(template: str) -> str:
    """Turn a template file's directives and slots into marks, and drop its comments."""
    marked = re.sub(r"^ *--(if .*|else|end)\n", rf"{MARK}\1{MARK}", template, flags=re.MULTILINE)
    return re.sub(r"\$(\w+)", slot(r"\1"), re.sub(r"^ *-- .*\n", "", marked, flags=re.MULTILINE))


def query_expression(rendered: str, model: Model, catalog: str, refusals: list[tuple[str, str]]) -> str:
    """An expression that gives the query for one call, or the error that the call deserves.

    `catalog` gives the prefix of table names; `refusals` are more (condition, message) expressions.
    """
    flags = _flags(model)
    slots = _slots(model, flags) | {"catalog": catalog}
    parts = []
    for index, piece in enumerate(rendered.split(MARK)):
        if index % 2 == 0:
            parts.append(literal(piece) + ", " if piece.strip() else "' ', " if piece else "")
        elif piece.startswith("="):
            parts.append(slots[piece[1:]] + ", ")
        elif piece.startswith("if "):
            parts.append(f"CASE WHEN {_condition(piece[3:], flags)} THEN concat(")
        else:
            parts.append("'') ELSE concat(" if piece == "else" else "'') END, ")
    checks = "".join(f"WHEN {test} THEN error({text}) " for test, text in refusals + _refusals(model, flags))
    return f"CASE {checks}ELSE concat({''.join(parts)}'') END"


def _condition(words: str, flags: dict[str, str]) -> str:
    """`is_x` holds in the macro whose template is x.sql."""

    def meaning(word: re.Match[str]) -> str:
        if word[0] in ("and", "or", "not"):
            return word[0]
        return f"kind = '{word[0][3:]}'" if word[0].startswith("is_") else f"({flags[word[0]]})"

    return re.sub(r"\w+", meaning, words)


def defaults(model: Model) -> dict[str, str]:
    """Each argument's value, as text, in a call that leaves it out. '' stands for none."""
    request = model.request
    general = {name: "" if a.default is None else str(a.default).lower() for name, a in ARGUMENTS.items()}
    return general | {
        "estimand": model.default_estimand.lower(),
        "missing_outcome": request.missing_outcome or "",
        "estimator": "aipw" if request.learned else "ipw",
    }


def _outcomes(model: Model) -> str:
    names = literal([column.name for column in model.roles.outcomes])
    return f"CASE outcome WHEN '' THEN {names} ELSE CAST(outcome AS VARCHAR[]) END"


def _flags(model: Model) -> dict[str, str]:
    request = model.request
    estimates, audits = f"kind IN {kinds('estimator')}", f"kind IN {kinds('outcome')}"
    aipw = f"estimator = 'aipw' AND {estimates}" if model.modelled_outcomes else "false"
    # Learned scores have no equations, but an outcome or censoring model beside them may.
    has_equations = (
        "true" if request.parametric or request.censored else aipw if request.parametric_outcomes else "false"
    )
    assumed_known = (
        "se = 'fixed'"
        if request.parametric
        else f"se = 'fixed' OR se = '' AND {'true' if request.score else 'estimator = ' + literal('ipw')}"
    )
    main = [name.lower() for name in model.main_estimands]  # judged once, at fit time
    at_fit = "starts_with(kind, 'store')"
    live = f"segment <> '' OR missing_outcome = 'drop' OR across_groups = 'true' OR covariates <> '' OR estimand NOT IN {('main', *main)}"
    flags = {
        "estimates": estimates,
        "audits": audits,
        "wants_ks": "ks = 'true'",
        "others": "covariates <> ''",
        "at_fit": at_fit,
        "live": f"({live}) AND NOT {at_fit}",
        "reads_outcomes": f"{estimates} OR missing_outcome = 'drop' AND {audits}",
        "segmented": "segment <> ''",
        "across": "across_groups = 'true'",
        "has_per": "per <> ''",
        "drops": f"missing_outcome = 'drop' AND {audits}",
        "fills": "missing_outcome IN ('zero', 'drop')",
        "aipw": aipw,
        "fit_aware": f"({has_equations}) AND NOT ({assumed_known})",
        "fixed": assumed_known,
        "resamples": "se = 'bootstrap' OR kind IN ('bootstrap', 'heterogeneity')",
        "usual_level": f"level = '{DEFAULT_LEVEL}'",
        "hashes_agree": f"{CANARY} = {model.canary}",
        "shares_odds": at_fit if model.shares_odds else "false",
    }
    for name in map(str.lower, ESTIMANDS):
        flags[f"asks_{name}"] = f"estimand IN ('{name}', '{'main' if name in main else name}')"
    return flags


def _each(items: str, pattern: str, separator: str = ", ") -> str:
    """`pattern` once for each of a list of names, joined."""
    return f"array_to_string(list_transform({items}, lambda item, i: {_fill(pattern, 'item')}), '{separator}')"


def _fill(pattern: str, name: str) -> str:
    """{name} is `name` as an identifier, {text} as a literal, {i} its position; other braces hold SQL."""
    fields = {
        "name": f"""'"', replace({name}, '"', '""'), '"'""",
        "text": f"'''', replace({name}, '''', ''''''), ''''",
    }
    pieces = re.split(r"\{(.*?)\}", pattern, flags=re.DOTALL)
    return f"concat({', '.join(fields.get(p, p) if k % 2 else literal(p) for k, p in enumerate(pieces) if p)})"


def _slots(model: Model, flags: dict[str, str]) -> dict[str, str]:
    outcomes = _outcomes(model)
    number = (
        f"CASE WHEN regexp_matches(typeof(source.{{name}}), '{NUMERIC_TYPES}') THEN CAST(source.{{name}} AS DOUBLE) "
        "ELSE error(concat('The column ', {text}, ' is not numeric or boolean. Cast it into a new column.')) END"
    )
    others = "CAST(nullif(covariates, '') AS VARCHAR[])"
    is_number = f"regexp_matches(typeof(source.{{name}}), '{NUMERIC_TYPES}')"
    is_time = "regexp_matches(typeof(source.{name}), '^(DATE|TIMESTAMP)')"
    other = (
        f"CASE WHEN {is_number} THEN TRY_CAST(source.{{name}} AS DOUBLE) "
        f"WHEN {is_time} THEN epoch(TRY_CAST(source.{{name}} AS TIMESTAMP)) / 86400 END AS other_number_{{i}}, "
        f"CASE WHEN NOT ({is_number} OR {is_time}) THEN CAST(source.{{name}} AS VARCHAR) END AS other_text_{{i}}"
    )
    modelled = f"CAST({literal([column.name.lower() for column in model.modelled_outcomes])} AS VARCHAR[])"
    main = ", ".join(map(literal, model.main_estimands))
    single = f"{'false' if len(model.main_estimands) > 1 else 'true'} OR estimand <> 'main'"
    asked = f"CASE estimand WHEN 'main' THEN {literal(main)} ELSE concat('''', upper(estimand), '''') END"
    taken = literal(RESULT_NAMES + [column.name.lower() for column in model.roles.by])
    cells = model.groups * (model.method.arms + 1)
    sound_default = "'sandwich'" if model.request.parametric else "'aipw_influence'"
    resampled = (
        "'bootstrap'"
        if model.request.parametric
        else "CASE estimator WHEN 'aipw' THEN 'bootstrap' ELSE 'bootstrap_fixed' END"
    )
    return {
        "outcome_columns": _each(outcomes, number + " AS y_{i}"),
        "outcome_rows": _each(outcomes, "({i}, {text}, {coalesce(list_position(modelled, lower(item)) - 1, -1)})").replace("(modelled,", f"({modelled},"),
        "outcome": f"CASE len({outcomes}) WHEN 1 THEN 'y_1' ELSE concat('CASE outcome_id ', {_each(outcomes, 'WHEN {i} THEN y_{i}', ' ')}, ' END') END",
        "outcome_names": _each(f"list_append({outcomes}, per)", "lower({text})"),
        "other_columns": _each(others, other),
        "other_rows": _each(others, "({i}, {text})"),
        "other_number": _each(others, "WHEN {i} THEN other_number_{i}", " "),
        "other_text": _each(others, "WHEN {i} THEN other_text_{i}", " "),
        "gammas": f"array_to_string({GAMMAS}, ', ')",
        "per_column": _fill(number, "per"),
        "per_name": _fill("{text}", "per"),
        "per_model": f"coalesce(list_position({modelled}, lower(per)) - 1, -1)",
        "segment_column": _fill("source.{name}", "segment"),
        "segment_name": _fill("{name}", f"CASE WHEN list_contains({taken}, lower(segment)) THEN 'segment_' ELSE '' END || segment"),
        "estimands": asked,
        "estimand": f"CASE WHEN {flags['shares_odds']} THEN '''odds''' WHEN ({single}) AND kind <> 'store_caps' THEN {asked} ELSE 'estimand' END",
        "cell_group": "CASE across_groups WHEN 'true' THEN '0' ELSE 'group_id' END",
        "most_cells": f"{cells}::BIGINT * len({outcomes}) * CASE segment WHEN '' THEN 1 ELSE {limits.MAX_SEGMENTS} END",
        "se_method": f"CASE WHEN se = 'bootstrap' THEN {resampled} WHEN {flags['fixed']} THEN 'fixed' ELSE {sound_default} END",
        "level": "TRY_CAST(level AS DOUBLE)",
        **{name: f"TRY_CAST({name} AS BIGINT)" for name, argument in ARGUMENTS.items() if argument.whole_range},
        **{name: name for name, argument in ARGUMENTS.items() if argument.choices and name != "estimand"},
    }  # fmt: skip


def _refusals(model: Model, flags: dict[str, str]) -> list[tuple[str, str]]:
    request, roles, outcomes = model.request, model.roles, _outcomes(model)
    named = f"list_transform(list_append({outcomes}, per), lambda item: lower(item))"
    checks = []
    for name, argument in ARGUMENTS.items():
        if argument.choices:
            accepted = (*argument.choices, "main" if name == "estimand" else "")
            checks.append((f"{name} NOT IN {accepted}", f"{name} must be one of {', '.join(argument.choices)}", name))
        if argument.whole_range:
            low, high = argument.whole_range
            test = f"regexp_matches({name}, '^-?\\d+(\\.0*)?$') AND TRY_CAST({name} AS BIGINT) BETWEEN {low} AND {high}"
            checks.append((f"({test}) IS NOT TRUE", f"{name} must be a whole number from {low:,} to {high:,}", name))
    test = "(TRY_CAST(level AS DOUBLE) BETWEEN 1e-9 AND 1 - 1e-15) IS NOT TRUE"
    checks.append((test, "level must lie between 0 and 1, as 0.95 does", "level"))
    refusals = [(test, f"concat({literal(text + '; got ')}, {name}, '.')") for test, text, name in checks]

    modelled = [column.name.lower() for column in model.modelled_outcomes]
    adjusted = [column.name.lower() for column in (roles.treatment, *roles.covariates)]
    lowered = f"list_transform({outcomes}, lambda item: lower(item))"
    fixed = [
        ("kind = 'placebo' AND outcome = ''", "Name a column from before the treatment: outcome := 'a_column'."),
        ("kind = 'heterogeneity' AND segment = ''", "Name the segments to compare: segment := 'a_column'."),
        ("covariates = '[]'", "covariates is empty. Name a column, or leave it out."),
        (
            "kind = 'sensitivity' AND estimand IN ('ato', 'atm')",
            "A hidden confounder would change whom the ATO and ATM are for, so they have no bounds. Ask for the "
            "ATT, ATE or ATU.",
        ),
        (
            f"(list_bool_and(list_transform({GAMMAS}, lambda g: coalesce(g BETWEEN 1 AND 1e6, false)))) IS NOT TRUE",
            "gamma must be a number, or a list of numbers, from 1 to 1,000,000.",
        ),
        (
            f"({flags['reads_outcomes']}) AND len({outcomes}) = 0",
            "This fit names no outcome. Pass outcome := 'a_column'.",
        ),
        (f"len({outcomes}) > {limits.MAX_OUTCOMES}", f"The limit is {limits.MAX_OUTCOMES} outcomes in one call."),
        (
            f"list_has_any({lowered}, {literal(adjusted)})",
            "The outcome is the treatment or one of the covariates, so its effect means nothing. Name another "
            "outcome, or refit without that covariate.",
        ),
        (
            f"lower(segment) = {literal(adjusted[0])}",
            "segment is the treatment, so no segment would have both arms. Name another column.",
        ),
        (
            f"estimand NOT IN {('main', *map(str.lower, model.estimands))}",
            f"This fit was balanced for the {model.default_estimand} only. Refit with the estimand that you "
            "want, under another name to keep both.",
        ),
        (
            "false" if request.parametric else "se = 'sandwich'",
            f"se := 'sandwich' needs a parametric model, and these scores were "
            f"{'supplied' if request.score else 'learned'}. Leave se out.",
        ),
        (
            f"estimator = 'aipw' AND {flags['estimates']} AND NOT list_has_all({literal([*modelled, ''])}, {named})",
            f"estimator := 'aipw'{', the default for learned scores,' if request.learned else ''} needs a model "
            f"of each outcome and of per; this fit has {', '.join(modelled) or 'none'}. Refit with outcome and "
            "outcome_model, or pass estimator := 'ipw'.",
        ),
        (
            f"({flags['aipw']}) AND missing_outcome <> {literal(request.missing_outcome or '')}"
            if request.missing_outcome
            else "false",
            f"The outcome model was fitted with missing_outcome={request.missing_outcome!r}. Keep to it, or refit.",
        ),
        (
            "missing_outcome <> 'weight'" if request.censored else "missing_outcome = 'weight'",
            "This fit weights for missing outcomes. Leave missing_outcome out, or refit without it."
            if request.censored
            else "Censoring weights are set at fit time. Refit with missing_outcome='weight'.",
        ),
        (
            "kind = 'weights' AND estimand = 'att'" if model.method.arms > 2 else "false",
            "With three arms or more the ATT has one set of weights for each treated arm. Ask for another estimand.",
        ),
        (
            "false" if roles.by else "across_groups = 'true'",
            "across_groups pools the groups of a fit made with by, and this fit has none.",
        ),
    ]
    return refusals + [(test, literal(text)) for test, text in fixed if test != "false"]


def output_name(name: str) -> str:
    """A by column's name in results."""
    return identifier(f"by_{name}" if name.lower() in RESULT_NAMES else name)
