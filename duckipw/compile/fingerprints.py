"""What sql/rows/fingerprints.sql sums: the values that a model reads, whatever their columns' types."""

import math
import re
from itertools import zip_longest
from typing import Any

from duckipw.compile.arguments import OUTCOMES, READS_OUTCOMES
from duckipw.formula import Sql, text, total
from duckipw.quoting import literal
from duckipw.spec.columns import Column, nan_as_null
from duckipw.spec.dialect import Dialect
from duckipw.spec.model import Model, level_term_sql

# One value of each kind that is hashed: where a version of DuckDB hashes these as before, it hashes rows as before.
CANARY = "hash(hash(-2.5e0, -7::BIGINT, NULL, 'short'::BLOB, 'a text too long to be inlined'::BLOB))"
# Functions whose last digit depends on the machine's mathematics library.
INEXACT = re.compile(
    r"\b(ln|log(2|10)?|exp|pow(er)?|cbrt|l?gamma|a?(sin|cos|tan|cot)[h2]?)\s*\(|\^|\*\*", re.IGNORECASE
)


def facts_of(model: Model, dialect: Dialect) -> dict[str, Any]:
    request = model.request
    stored = [] if model.scores else model.owned_stems  # computed ones follow from the rest
    written = [Column(model.written(stem), model.read(stem), "DOUBLE", ()) for stem in stored]
    roles = model.roles
    watched = roles.outcomes + roles.baselines if model.modelled_outcomes else roles.outcomes[: request.censored]
    computed = (roles.treatment, *roles.by, *roles.cluster, roles.sample_weight, roles.frequency)
    computed += (*roles.computed_outcomes,)
    return {
        "fit_label": literal(f"The fit on {model.table_name}" + (f" named {request.name}" if request.name else "")),
        "fingerprint": {name: literal(value) for name, value in model.fingerprint.items()},
        "fingerprinted": _values(model, written),
        "looks_up": model.design.looks_up or any(column and column.looks_up for column in computed),
        "shadow_check": "",
        "row_sum": _row_sum(model, dialect),
        "stand_ins": _stand_ins([*model.roles.inputs, *written, *roles.stored(watched)]),
    }


def of_columns(columns: list[Column]) -> dict[str, Any]:
    """The same facts from columns and expressions, for a table that the terms cannot be read from."""

    def compact(column: Column) -> str:
        if not (column.is_number or column.is_temporal):
            return _scattered(column)
        x = column.as_number if column.is_stored else _portable(column.as_number)
        return f"CASE WHEN isfinite({x}) THEN {x} / sqrt(1e0 + abs({x})) ELSE 0.7e0 END"

    values = [part for c in columns for part in ([c.as_number] if c.is_temporal else _identity(c))]
    return {
        "fingerprinted": list(map(_portable, values)),
        "row_sum": text(total(Sql(f"({compact(c)})") * (math.sqrt(k + 2) / 8) for k, c in enumerate(columns))),
        "stand_ins": _stand_ins([column for column in columns if column.is_stored]),
    }


def outcomes(model: Model) -> list[dict[str, Any]]:
    """Those with digests of their own: the outcomes that have models, and then those that are expressions."""
    settings = literal("; ".join(f"SET {name} = {literal(value)}" for name, value in model.settings.items()))
    listed = [(column, "") for column in model.modelled_outcomes]
    listed += [(column, settings) for column in model.roles.computed_outcomes if model.settings]
    return [
        {"k": k, "name": literal(column.name), "value": nan_as_null(column.as_number), "settings": made_under}
        for k, (column, made_under) in enumerate(listed)
    ]


def may_be_misread(model: Model) -> str:
    """Whether the call's outcomes include an expression, and the reader has other settings than the fit had."""
    if not model.settings:
        return ""
    pairs = zip_longest(model.roles.outcomes, model.roles.baselines)
    names = [y.name for y, baseline in pairs if not y.is_stored or (baseline and not baseline.is_stored)]
    differs = (f"current_setting('{name}')::VARCHAR <> {literal(value)}" for name, value in model.settings.items())
    return f"{READS_OUTCOMES} AND list_has_any({OUTCOMES}, {literal(names)}) AND ({' OR '.join(differs)})"


def _values(model: Model, written: list[Column]) -> list[str]:
    """None depends on a centre or on a level's number, so a group's sum stays when other groups change."""
    roles, design = model.roles, model.design
    numeric = (design.terms[j] for j in design.numeric)
    values = [_portable(term.value) for term in numeric if term.is_covariate]
    values += [f"encode({category.value})" for category in design.categories]
    values += [part for c in (roles.treatment, *roles.by, *roles.key, *roles.cluster) for part in _identity(c)]
    values += [column.as_number for column in (roles.sample_weight, roles.frequency, roles.score, *written) if column]
    return values + [nuisance.response for nuisance in model.nuisances if nuisance.factor != 1]


def _portable(value: str) -> str:
    """To seven digits where the sixteenth could differ on a reader's machine."""
    return f"TRY_CAST({value} AS FLOAT)" if INEXACT.search(re.sub(r'"[^"]*"', "", value)) else value


def _identity(column: Column) -> list[str]:
    """A double cannot tell large whole numbers apart."""
    if not column.is_number:
        return [f"encode({column.as_text})"]
    is_wide = "BIG" in column.type or "HUGE" in column.type or "DECIMAL" in column.type
    return [column.as_number, *[f"TRY_CAST({column.sql} AS BIGINT)"] * is_wide]


def _row_sum(model: Model, dialect: Dialect) -> str:
    """The terms and the score as one number, each at a scale of its own."""
    design, roles = model.design, model.roles
    parts = [(design.terms[j].sql, design.terms[j].spread) for j in design.numeric]
    parts += [(level_term_sql(category, dialect), 3.0) for category in design.categories]
    others = [model.arms.sql]
    if not model.scores or roles.score:
        others.append(f"coalesce({roles.score.as_number if model.scores and roles.score else model.read('score')}, 2)")
    others += [nuisance.response for nuisance in model.nuisances if nuisance.factor != 1]
    others += [f"sqrt(abs(coalesce({model.weight_sql}, 0)))"] * bool(roles.sample_weight or roles.frequency)
    others += ["sqrt(_ipw_group)"] * bool(roles.by)
    others += map(_scattered, (*roles.key, *roles.cluster))
    parts += [(value, 1.0) for value in others]
    return text(total(Sql(f"({value})") * (math.sqrt(k + 2) / 8 / spread) for k, (value, spread) in enumerate(parts)))


def _scattered(column: Column) -> str:
    """An identifier as a number from -1 to 1."""
    whole = f"TRY_CAST({column.sql} AS BIGINT)" if column.is_integer else f"md5_number_lower({column.as_text})"
    return f"coalesce({whole} % 1009, 0) / 1009e0"


def _stand_ins(columns: list[Column]) -> list[str]:
    """A NULL for each column, so that a table that has lost one is found stale and not just unreadable."""
    plain = {c.sql: "NULL" if c.is_number or c.type.startswith("ENUM") else f"CAST(NULL AS {c.type})" for c in columns}
    return [f"{null} AS {name}" for name, null in plain.items()]
