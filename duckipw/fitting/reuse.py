"""Carry a grouped fit's unchanged groups over from the last fit, so that only the others are refitted."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from duckipw.engines.base import Engine
from duckipw.quoting import literal
from duckipw.spec.design import Design, Term
from duckipw.spec.model import Model


@dataclass(frozen=True)
class Earlier:
    token: str
    record: Mapping[str, Any]  # see `record_of`


def record_of(model: Model) -> dict[str, Any]:
    """What must be the same for a group's model to be kept, as JSON would hold it."""
    return {
        "request": model.request.described(),
        "arms": list(model.arms.labels),
        "inputs": [[column.name, column.type] for column in model.roles.inputs],
        "terms": [_stored(term) for term in model.design.terms] if model.roles.by else [],
    }


def _stored(term: Term) -> dict[str, Any]:
    """Without the reach, which only steers the solver."""
    return {name: value for name, value in asdict(term).items() if name != "reach"}


def aligned(model: Model, earlier: Earlier) -> Model | None:
    """The model with the earlier fit's centres, if the earlier groups' coefficients then mean the same."""
    request = model.request
    named = isinstance(request.method, str) and isinstance(request.outcome_model, str | None)
    if not model.roles.by or not named:
        return None
    now = record_of(model)
    if any(now[part] != earlier.record[part] for part in ("request", "arms", "inputs")):
        return None
    old = [Term(**term) for term in earlier.record["terms"] if term["kind"] != "level"]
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
    return replace(model, design=Design((*centred, *model.design.terms[len(new) :]), model.design.categories))


def unchanged_groups(engine: Engine, model: Model, earlier: Earlier) -> set[int]:
    """Also saves the side table `kept`, which pairs their new ids with the old."""
    engine.save_query("fingerprints", engine.install(model)["changes"])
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


def carry_over(engine: Engine, model: Model, earlier: Earlier) -> None:
    """Add the kept groups' rows to the new side tables, renumbering groups, and terms where levels came or went."""

    def identity(term: Term) -> tuple[object, ...]:
        return term.covariate, term.level, term.kind

    places = {identity(term): j for j, term in enumerate(model.design.terms)}
    moves = [(j, places.get(identity(Term(**term)), -1)) for j, term in enumerate(earlier.record["terms"])]
    old_term, new_term = np.array([move for move in moves if move[1] >= 0], np.int32).T
    engine.save_columns("moves", {"old_term": old_term, "new_term": new_term})
    sources = np.full(len(model.design.terms), len(moves) + 1)  # past the end of the list, for a new level
    sources[new_term] = old_term + 1
    for name, term_column in (("failures", None), ("coefficients", "term_id"), ("inverse", "row_term")):
        renamed = {
            "group_id": "new_id",
            term_column: "new_term",
            "entries": f"list_select(list_append(entries, 0), {literal(sources.tolist())})",
        }
        listed = ", ".join(renamed.get(column, column) for column in engine.columns(f"FROM {engine.side(name)}"))
        moved = f" JOIN {engine.side('moves')} ON old_term = {term_column}" if term_column else ""
        engine.save_query(
            name,
            f"""SELECT * FROM {engine.side(name)} UNION ALL SELECT {listed}
            FROM {engine.side(name, earlier.token)} JOIN {engine.side("kept")} ON old_id = group_id{moved}""",
        )
