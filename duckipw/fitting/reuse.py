"""Carry a grouped fit's unchanged groups over from the last fit, so that only the others are refitted."""

from dataclasses import replace

import numpy as np

from duckipw.engines.base import Engine
from duckipw.quoting import literal
from duckipw.spec.design import Term
from duckipw.spec.model import Model


def aligned(model: Model, earlier: Model) -> Model | None:
    """The model with the earlier fit's centres, if the earlier groups' coefficients then mean the same."""
    request = model.request
    named = isinstance(request.method, str) and isinstance(request.outcome_model, str | None)
    if not model.roles.by or not named or request.auto:
        return None
    if (request.described(), model.arms.labels) != (earlier.request.described(), earlier.arms.labels):
        return None
    old = earlier.design.terms[: earlier.design.numeric.stop]
    new = model.design.terms[: model.design.numeric.stop]

    def meaning(term: Term) -> tuple[object, ...]:
        return term.value, term.kind, term.missing_term, term.factor, term.kind == "binary" and (term.centre, term.high)

    if list(map(meaning, old)) != list(map(meaning, new)):
        return None
    # A centre far from the new rows would cost accuracy.
    if any(
        abs(one.centre - other.centre) * other.factor > 10 * other.spread for one, other in zip(old, new, strict=True)
    ):
        return None
    centred = [replace(term, centre=before.centre) for term, before in zip(new, old, strict=True)]
    return replace(model, design=replace(model.design, terms=(*centred, *model.design.terms[len(new) :])))


def unchanged_groups(engine: Engine, model: Model, earlier: Model) -> set[int]:
    """By the fingerprints of both fits. Also saves the side table `kept`, which pairs their new ids with the old."""
    hashes = ["n_rows", "hashed", *(f"hashed_{k}" for k in range(len(model.modelled_outcomes)))]
    keys = [f"by_{k}" for k in range(len(model.roles.by))]

    def described(token: str) -> str:
        groups = f"(SELECT group_id, {', '.join(keys)} FROM {engine.side('groups', token)})"
        return f"(SELECT * FROM {groups} JOIN {engine.side('fingerprints', token)} USING (group_id))"

    engine.save_query(
        "kept",
        f"""SELECT fresh.group_id AS new_id, old.group_id AS old_id
        FROM {described(engine.token)} AS fresh JOIN {described(earlier.token)} AS old
        ON {" AND ".join(f"fresh.{name} IS NOT DISTINCT FROM old.{name}" for name in keys + hashes)}""",
    )
    return {group for (group,) in engine.rows(f"SELECT new_id FROM {engine.side('kept')}")}


def carry_over(engine: Engine, model: Model, earlier: Model) -> None:
    """Add the kept groups' rows to the new side tables, renumbering groups, and terms where levels came or went."""

    def identity(term: Term) -> tuple[object, ...]:
        return term.covariate, term.level, term.kind

    places = {identity(term): j for j, term in enumerate(model.design.terms)}
    moves = [(j, places.get(identity(term), -1)) for j, term in enumerate(earlier.design.terms)]
    sources = dict.fromkeys(range(len(model.design.terms)), len(moves))  # past the end of the list, for a new level
    sources |= {new: old for old, new in moves if new >= 0}
    new_term, old_term = np.array(list(sources.items()), np.int32).T
    engine.save_columns("moves", {"old_term": old_term, "new_term": new_term})
    kept, moved = engine.side("kept"), engine.side("moves")

    def earlier_rows(name: str) -> str:
        return f"{engine.side(name, earlier.token)} JOIN {kept} ON old_id = group_id"

    lists = ", ".join(
        f"list_transform(list_select({name}, {literal((old_term + 1).tolist())}), "
        f"lambda entry: coalesce(entry, 0) * (old_term < {len(moves)})::INTEGER) AS {name}"
        for name in ("inverse_hessian", "covariance")
    )
    # A new level has no row to come from, so it takes the intercept's, with zeros.
    carried = {
        "failures": f"(new_id AS group_id) FROM {earlier_rows('failures')}",
        "coefficients": f"(new_id AS group_id, new_term AS term_id) "
        f"FROM {earlier_rows('coefficients')} JOIN {moved} ON old_term = term_id",
        "covariance": f"(new_id AS group_id, new_term AS row_term, {lists}) "
        f"FROM {earlier_rows('covariance')} JOIN {moved} ON old_term % {len(moves)} = row_term",
    }
    for name, rows in carried.items():
        columns = ", ".join(engine.columns(f"FROM {engine.side(name)}"))
        engine.save_query(name, f"FROM {engine.side(name)} UNION ALL SELECT {columns} FROM (SELECT * REPLACE {rows})")
