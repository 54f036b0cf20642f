"""Render the templates in sql/ for one fit. They receive finished SQL, never a raw name."""

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from minijinja import Environment

from duckipw import limits
from duckipw.compile import marks, slots
from duckipw.compile.weighting import ESTIMAND_IDS, Weighting
from duckipw.engines.base import Dialect
from duckipw.formula import Sql, normal_tail, text, total
from duckipw.quoting import literal
from duckipw.spec.calls import kinds
from duckipw.spec.columns import Column, nan_as_null
from duckipw.spec.model import Model, level_term_sql, outcome_stem

# The wheel has sql/ inside the package, and a checkout has it beside.
FOLDER = next(path for path in (parent / "sql" for parent in Path(__file__).parents[1:3]) if path.is_dir())
SIDE_TABLES = ("groups", "terms", "failures", "coefficients", "inverse", "fingerprints", "caps", "arm_sums", "verdicts")
FIT_QUERIES = ("changes", "caps", "arm_sums", "fingerprints", "verdicts")
CERTAIN_COUNT = 12  # Poisson(1) passes this once in 10^10 draws


@cache
def _environment() -> Environment:
    return Environment(
        loader=lambda name: marks.mark_source((FOLDER / name).read_text(encoding="utf-8")),
        globals={
            "limits": {name: value for name, value in vars(limits).items() if name.isupper()},
            "normal_tail": lambda x: text(normal_tail(Sql(x))),
        },
        undefined_behavior="strict",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(model: Model, table: str, side: Callable[[str], str], dialect: Dialect) -> str:
    """All of a fit's queries as one text, with the marks of marks.py still in it."""
    tables = {name: side(name) for name in SIDE_TABLES}
    context = _source(model, tables["groups"], dialect) | _statistics(model) | _fingerprint(model, dialect)
    return _environment().render_template(
        "query.sql",
        replicate_lanes=dialect.replicate_lanes,
        table=table,
        stored=tables,
        finals=[kind for kind in kinds() if kind != "placebo"],
        **context,
    )


def _source(model: Model, groups: str, dialect: Dialect) -> dict[str, Any]:
    request, roles, design = model.request, model.roles, model.design
    arms = range(model.method.arms)
    score = Sql(f"CAST({model.read('score')} AS DOUBLE)")
    written = [Column(model.written(stem), model.read(stem), "DOUBLE", ()) for stem in model.owned_stems]
    probabilities = [1 - score, score] if model.score_says_all else [Sql(model.read(f"arm_{a}")) for a in arms]
    censoring = request.censored and {"observed": model.observed_sql, "probability": model.read("observed")}
    return {
        "fit_label": literal(f"The fit on {model.table_name}" + (f" named {request.name}" if request.name else "")),
        "stand_ins": _stand_ins(roles.inputs + written + list(roles.outcomes[:1] if request.censored else ())),
        "row_id": model.row_id or "row_number() OVER ()",
        "unit": model.unit_sql("_ipw_row"),
        "needs_row": not roles.unit,
        "groups_join": model.groups_sql(groups) if roles.by else None,
        "by": [_by_name(column.name) for column in roles.by],
        "by_label": literal(", ".join(column.name for column in roles.by)),
        "n_terms": len(design.terms),
        "n_rows": model.arms.rows,
        "arm": model.arms.sql,
        "arms": list(arms),
        "labels": [literal(label) for label in model.arms.labels],
        "sample_weight": model.weight_sql,
        "score": text(score),
        "all_scored": model.all_scored,
        "probabilities": list(map(text, probabilities)),
        "link": model.read("link") if model.method.needs_eta else None,
        "censoring": censoring,
        "predictions": [[model.read(outcome_stem(k, a)) for a in arms] for k in range(len(model.modelled_outcomes))],
        "numeric": [
            {
                "j": j,
                "sql": term.offset_sql,
                "offset": term.offset and literal(term.offset),
                "continuous": term.kind == "continuous",
                "missing": term.missing_term,
                "spread": literal(term.spread),
            }
            for j, term in enumerate(design.terms[1 : design.numeric.stop], 1)
        ],
        "offsets": literal([term.offset for term in design.terms[: design.numeric.stop]]),
        "categories": [level_term_sql(category, dialect) for category in design.categories],
    }


def _by_name(name: str) -> str:
    """A by column's name in whichever template is called."""
    names = {kind: slots.output_name(name, kind) for kind in kinds()}
    if len(set(names.values())) == 1:
        return names["effect"]
    return "".join(marks.when(f"is_{kind}", renamed) for kind, renamed in names.items())


def _stand_ins(columns: list[Column]) -> list[str]:
    """A NULL for each column, so that a table that has lost one is found stale and not just unreadable."""
    nulls = {c.sql: "NULL" if c.type.startswith("ENUM") else f"CAST(NULL AS {c.type})" for c in columns}
    return [f"{null} AS {name}" for name, null in nulls.items()]


def _statistics(model: Model) -> dict[str, Any]:
    request, weighting = model.request, Weighting(model)
    arms = range(model.method.arms)
    weightings = [(name, focal) for name in model.estimands for focal in (arms[1:] if name == "ATT" else [0])]
    poisson = [sum(math.exp(-1) / math.factorial(k) for k in range(n + 1)) for n in range(CERTAIN_COUNT)]
    ks_bins = min(max(round(3 * (model.arms.rows / model.groups) ** 0.5), 4), 20_000)  # on each side of the centre
    units = model.clusters or model.arms.rows
    return weighting.facts() | {
        "weights": [text(weighting.weight(arm)) for arm in arms],
        "pairs": [asdict(pair) for pair in weighting.pairs()],
        "weightings": [f"({k}, '{name}', {ESTIMAND_IDS[name]}, {focal})" for k, (name, focal) in enumerate(weightings)],
        "capped": request.cap and literal(request.cap),
        "clipped": bool(request.clip),
        "trimmed": request.trim and literal("{:g} to {:g}".format(*request.trim)),
        "clustered": bool(model.roles.cluster),
        "balancing": request.balancing,
        "ks_bins": ks_bins,
        "bucketed": units > limits.BOOTSTRAP_BUCKETS,
        "poisson_cuts": [int(share * 2**32) for share in poisson],
    }


def _fingerprint(model: Model, dialect: Dialect) -> dict[str, Any]:
    """A hash catches any change. A weighted sum catches most, and means the same in every version."""
    design, roles = model.design, model.roles
    hashed = [column.as_text if column.type.startswith("ENUM") else column.sql for column in roles.inputs]
    written = [f"CAST({model.read(stem)} AS DOUBLE)" for stem in model.owned_stems]
    observed = [f"CAST({model.observed_sql} AS DOUBLE)"] if model.request.censored else []
    numeric = [design.terms[j] for j in design.numeric]
    parts = [(term.offset_sql, term.spread) for term in numeric]
    parts += [(level_term_sql(category, dialect), 3.0) for category in design.categories]
    parts += [(value, 1.0) for value in [model.arms.sql, *observed, f"coalesce({model.read('score')}, 2)"]]
    parts += [(f"sqrt(abs(coalesce({model.weight_sql}, 0)))", 1.0)] * bool(roles.sample_weight)
    parts += [("sqrt(_ipw_group)", 1.0)] * bool(roles.by)
    scales = [math.sqrt(k + 2) / 8 / spread for k, (_, spread) in enumerate(parts)]
    mixed = total(Sql(f"({value})") * scale for (value, _), scale in zip(parts, scales, strict=True))
    # Far from 0 the checksum would be linear, and blind to values that swap rows.
    mixed -= sum(term.offset * scale for term, scale in zip(numeric, scales, strict=False))
    return {
        "hashed": hashed + written + observed,
        "prints_with_sums": dialect.prints_with_sums,
        "mixed": text(0.0 if model.canary is None else mixed),
        "print_suffixes": ["", *(f"_{k}" for k in range(len(model.modelled_outcomes)))],
        "modelled": [{"name": literal(c.name), "value": nan_as_null(c.as_number)} for c in model.modelled_outcomes],
        "modelled_stand_ins": _stand_ins(list(model.modelled_outcomes[model.request.censored :])),
    }
