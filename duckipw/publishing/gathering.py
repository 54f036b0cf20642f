"""One fit's results, as rows of the published tables."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from duckipw import inventory, sections
from duckipw.disclosure import Disclosed, Row
from duckipw.errors import InputError, did_you_mean
from duckipw.results import Fit
from duckipw.spec.calls import ARGUMENTS, MACROS, entries

Rows = dict[str, list[dict[str, Any]]]  # by table

ACCEPTED = (*MACROS["effects"].options, *sections.options())


def gather(fit: Fit, estimand: str | None, arguments: Mapping[str, Any]) -> Rows:
    for name in arguments.keys() - ACCEPTED:
        raise InputError(f"publish has no argument {name!r}. {did_you_mean(name, [*ACCEPTED, 'keep', 'note'])}")

    if len(segments := entries(arguments, "segment")) == 1 and not arguments.get("segment_sql"):
        arguments = {**arguments, "segment": segments[0]}  # so that runs compare, whether or not it came as a list
    disclosed = Disclosed(fit)

    def rows(macro: str, **more: Any) -> list[dict[str, Any]]:
        return [_placed(row, fit, arguments) for row in disclosed.rows(macro, {**arguments, **more})]

    further = sections.applying(fit.request, arguments)
    gathered = {section.macro: rows(section.macro, estimand=estimand) for section in further}
    if leading := sections.leading(fit.request):
        own = gathered[leading.macro][0].get("estimand")
    elif any(section.replaces_audits for section in further):
        gathered["effects"] = _with_settings(rows("effects"), arguments)
        own = gathered["effects"][0]["estimand"]
    else:
        gathered |= _effects(fit, rows, estimand, arguments)
        own = gathered["diagnostics"][0]["estimand"]
    described = {
        "table_name": fit.table,
        "fit": fit.name or "",
        "treatment": fit.request["treatment"],
        "method": "supplied" if fit.request["score"] else fit.request["method"],
        "estimand": own,
        "description": _json({key: value for key, value in fit.request.items() if value not in (None, [])}),
        # Which rows were asked for does not move any one of them.
        "arguments": _json({key: value for key, value in arguments.items() if key != "outcome"}),
    }
    return {"fits": [described], **gathered}


def _effects(fit: Fit, rows: Callable[..., list[Row]], estimand: str | None, arguments: Mapping[str, Any]) -> Rows:
    diagnostics = rows("diagnostics", estimand=estimand)
    own = diagnostics[0]["estimand"]
    effects = []
    if fit.request["outcome"] or entries(arguments, "outcome"):
        effects = [] if estimand else rows("effects")
        if not any(row["estimand"] == own for row in effects):
            effects += rows(inventory.effect_macro(own))
    balance = rows("balance", estimand=own)
    for other in dict.fromkeys(row["estimand"] for row in effects if row["estimand"] != own):
        diagnostics += rows("diagnostics", estimand=other)
        balance += rows("balance", estimand=other)
    return {"effects": _with_settings(effects, arguments), "balance": balance, "diagnostics": diagnostics}


def _with_settings(effects: list[Row], arguments: Mapping[str, Any]) -> list[Row]:
    level, scale = (arguments.get(name, ARGUMENTS[name].default) for name in ("level", "scale"))
    for row in effects:
        row |= {"confidence_level": level, "scale": scale.lower(), "per": next(iter(entries(arguments, "per")), None)}
    return effects


def _placed(row: dict[str, Any], fit: Fit, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The row with its `by` and `segment` columns folded into two, so that every fit has the same columns."""
    group = inventory.group_of(row, fit, arguments)
    return dict(list(row.items())[len(group) :]) | {
        "table_name": fit.table,
        "fit": fit.name or "",
        "group_label": inventory.group_label(group) or "all",
        "group_json": _json(group),
        "reasons": None if row.get("reasons") is None else ",".join(row["reasons"]),
    }


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
