"""What the templates know of a fit: finished SQL and plain numbers."""

import math
from collections.abc import Callable
from typing import Any

from duckipw import limits
from duckipw.compile import fingerprints, flaws, transport
from duckipw.designs import study_design
from duckipw.formula import Sql, Value, call, choose, text
from duckipw.quoting import literal, where_clause
from duckipw.spec.columns import nan_as_null
from duckipw.spec.dialect import Dialect
from duckipw.spec.model import Model, level_term_sql
from duckipw.spec.nuisance import OutcomeModel
from duckipw.spec.scoring import with_scores
from duckipw.status import REASONS

DENSE_LEVELS = 6  # up to here, a category's levels are summed as 0/1 columns, which saves a scan
CERTAIN_COUNT = 12  # Poisson(1) passes this once in 10^10 draws


def facts_of(model: Model, table: str, stored: Callable[[str], str], dialect: Dialect) -> dict[str, Any]:
    """`table` is the user's as SQL, and `stored` gives that of a side table."""
    request, roles, propensity = model.request, model.roles, model.propensity
    scored = "true" if model.all_scored else f"({model.read('score')} IS NOT NULL AND {model.arms.sql} >= 0)"
    poisson = [sum(math.exp(-1) / math.factorial(k) for k in range(n + 1)) for n in range(CERTAIN_COUNT)]
    clipped = (f"{p} <> {used}" for p, used in zip(propensity.fitted, propensity.probabilities, strict=True))
    usual = {
        **_terms(model, dialect),
        **fingerprints.facts_of(model, dialect),
        **flaws.facts_of(model),
        "table": table,
        "stored": stored,
        "where": where_clause(request.where),
        "reads_once": model.reads_once,
        "with_scores": lambda rows: with_scores(rows, model.scores, model.token, stored),
        # A view may give its rows in another order at each scan. Rows that tie here are the same in every column.
        "row_id": model.row_id or "row_number() OVER (ORDER BY hash(*COLUMNS(*)) ASC)",
        "n_rows": model.arms.rows,
        "n_represented": model.represented_rows,
        "counted": bool(roles.frequency),
        "per_copy": " / frequency" if roles.frequency else "",
        "own_shapes": bool(roles.by or roles.frequency),  # else the terms have their kurtosis already
        "by": [column.name for column in roles.by],
        "by_label": literal(", ".join(column.name for column in roles.by)),
        "groups_join": model.groups_sql(stored("groups")) if roles.by else None,
        "arm": model.arms.sql,
        "arms": list(range(model.method.arms)),
        "labels": list(map(literal, model.arms.labels)),
        "scored": scored,
        "sampled": bool(roles.sample_weight),
        "sampling_weight": model.weight_sql if model.all_scored else text(choose(scored, Sql(model.weight_sql), 0)),
        "p": list(map(text, propensity.probabilities)),
        "factors": [text(nuisance.factor) for nuisance in model.nuisances if nuisance.factor != 1],
        "balancing": request.balancing,
        "auto": request.auto,
        "learned": request.learned and not request.auto,
        "offers_auto": dialect.writes_rows and not (request.censored or request.score or request.frequency),
        "changes_for_auto": literal(_changes_for_auto(model)),
        "supplied": bool(request.score) and not request.in_trial,
        "curves": model.curves,
        "first_curve": model.design.dense,
        "censored": request.censored,
        "observed": model.nuisances[1].response if request.censored else None,
        "clustered": bool(roles.cluster),
        "capped": bool(request.cap),
        "cap": literal(request.cap),
        "clipped": bool(request.clip),
        "is_clipped": " OR ".join(clipped),
        "trimmed": bool(request.trim),
        "trim_range": literal(request.trim and "{:g} to {:g}".format(*request.trim)),
        "ks_bins": min(max(round(3 * (model.arms.rows / model.groups) ** 0.5), 4), 20_000),  # on each side
        "poisson_cuts": [int(share * 2**32) for share in poisson],
    }
    return study_design(request.design).facts(model, usual | transport.facts(model))


def _changes_for_auto(model: Model) -> str:
    """What else a refit by method='auto' needs, so that following the advice meets no refusal."""
    request = model.request
    refused = [name for name in ("outcome_model", "cap", "clip") if getattr(request, name) is not None]
    refused += ["write_scores=False"] * (request.write_scores is False)
    needed = ["auto_outcome"] * (not request.outcome) + ["auto_copy"] * bool(model.scores)
    changes = [REASONS[code].message for code in needed]
    return "".join(changes + [REASONS["auto_without"].explained(argument=name) for name in refused])


def _terms(model: Model, dialect: Dialect) -> dict[str, Any]:
    design, terms = model.design, model.design.terms
    levels = {f"level_{c}": category for c, category in enumerate(design.categories)}
    small = {name: category for name, category in levels.items() if len(category.levels) <= DENSE_LEVELS}
    flags = [f"CAST({name} = {term} AS DOUBLE)" for name, category in small.items() for term in category.terms]
    continuous = [j for j in design.numeric if terms[j].kind == "continuous"]

    columns = {name: sql for nuisance in model.nuisances for name, sql in nuisance.columns(model.read).items()}
    if predictions := [model.read(nuisance.stems[0]) for nuisance in model.outcome_models]:
        columns["predictions"] = f"[{', '.join(predictions)}]"
    if model.roles.frequency:
        columns["frequency"] = model.roles.frequency.as_number
    if model.method.arms > 2:
        columns["control_arm"] = "0"
    if model.roles.unit:
        columns["cluster" if model.roles.cluster else "row_key"] = model.unit_sql("")
    columns |= {f"x_{j}": terms[j].sql for j in design.numeric}
    columns |= {name: level_term_sql(category, dialect) for name, category in levels.items()}
    return {
        "unit_columns": [f"{sql} AS {name}" for name, sql in columns.items()],
        "n_terms": len(terms),
        "dense_terms": [f"x_{j}" for j in design.numeric] + flags,  # after the intercept
        "large_categories": [name for name in levels if name not in small],
        "continuous_terms": [f"x_{j}" for j in continuous],
        "continuous": [
            {"j": j, "missing": terms[j].missing_term, "spread": literal(terms[j].spread)} for j in continuous
        ],
        "kurtoses": literal([term.kurtosis for term in terms[: design.numeric.stop + len(flags)]]),
    }


def unit_of(model: Model) -> str:
    """What the bootstrap resamples, as SQL over `units`: the independent unit, or past a few thousand its bucket."""
    roles = model.roles
    unit = "cluster" if roles.cluster else "row_key" if roles.key else "hash(hash(row_id))"
    if roles.frequency and not roles.cluster:
        unit = f"hash(hash({unit}, copy_id))"
    return bucketed(unit, model.clusters or model.represented_rows)


def bucketed(unit: str, count: float) -> str:
    return f"{unit} % {limits.BOOTSTRAP_BUCKETS}" if count > limits.BOOTSTRAP_BUCKETS else unit


def weight_blocks(model: Model) -> list[dict[str, Any]]:
    """The blocks of coefficients on which the weights depend, for sql/weights/derivatives.sql."""
    found = []
    for nuisance, first in zip(model.nuisances, model.first_blocks, strict=True):
        for b, block in enumerate(nuisance.blocks() if nuisance.parametric else [], first):
            residual = choose("arm >= 0", block.residual, 0) if nuisance.within_trial else block.residual
            if nuisance is model.propensity:
                found.append(_block(b, residual, 0) | {"log_slopes": list(map(text, block.log_slope))})
            else:
                found.append(_block(b, residual, Sql("phi_weight") * block.log_slope))
    return found


def outcome_blocks(model: Model, of_per: bool = False) -> list[dict[str, Any]]:
    """Those of each arm's model of the row's outcome, or of its denominator, for the doubly robust estimator."""
    value, index, sign = ("per", "per_model", -Sql("estimate")) if of_per else ("y", "outcome_model", 1)
    arms, found = model.method.arms, []
    for nuisance, first in zip(model.nuisances, model.first_blocks, strict=True):
        if isinstance(nuisance, OutcomeModel) and nuisance.parametric and nuisance.outcome == 0:
            predicted = Sql(f"predictions[{index} * {arms} + {nuisance.arm + 1}]")
            known = Sql(value if model.request.missing_outcome == "zero" else nan_as_null(f"raw_{value}"))
            residual = choose(f"arm = {nuisance.arm}", call("coalesce", known - predicted, 0), 0)
            own = str(nuisance.arm)
            if arms > 2:  # see sql/weights/other_control.sql
                own = f"CASE {own} WHEN 0 THEN control_arm WHEN control_arm THEN 0 ELSE {own} END"
            slope = choose(f"estimate_arm = {own}", sign * Sql("lever") * nuisance.mean_slope(predicted), 0)
            found.append(_block(Sql(index) * arms + first, residual, slope))
    return found


def _block(number: Value, residual: Value, slope: Value) -> dict[str, Any]:
    return {"id": text(number), "residual": text(residual), "slope": text(slope), "log_slopes": None}


def has_long_terms(model: Model) -> bool:
    return any(len(category.levels) > DENSE_LEVELS for category in model.design.categories)
