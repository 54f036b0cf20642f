"""What sql/diagnostics/flaws.sql knows of the table's flaws."""

from typing import Any

from duckipw.quoting import literal
from duckipw.spec.design import Term
from duckipw.spec.flaws import FarValues, LaterCovariate, NumericCode, RepeatedRows
from duckipw.spec.model import Model


def facts_of(model: Model) -> dict[str, Any]:
    def listed(kind: type) -> list[Any]:
        return [flaw for flaw in model.flaws if isinstance(flaw, kind)]

    def later(is_blank: bool) -> str | None:
        names = " and ".join(flaw.covariate for flaw in listed(LaterCovariate) if flaw.is_blank == is_blank)
        return literal(names) if names else None

    request = model.request
    return {
        "has_flaws": bool(model.flaws),
        "far_values": [_far_values(flaw, model.design.terms[flaw.term]) for flaw in listed(FarValues)],
        "numeric_codes": [{"covariate": literal(flaw.covariate), "term": flaw.term} for flaw in listed(NumericCode)],
        "repeated_rows": [{"covariate": literal(f.covariate), "groups": list(f.groups)} for f in listed(RepeatedRows)],
        "recorded_after": later(True),
        "named_later": later(False),
        "unadjusted": request.design == "point" and not (request.covariates or request.score),
        "counts_zeros": request.design == "point",
        "has_baseline": bool(request.baseline),
    }


def _far_values(flaw: FarValues, term: Term) -> dict[str, Any]:
    low, high = ((bound - term.centre) * term.factor for bound in (flaw.low, flaw.high))
    near = f"x_{flaw.term} BETWEEN {literal(low)} AND {literal(high)}"
    return {
        **{name: literal(getattr(flaw, name)) for name in ("covariate", "shown", "replacement")},
        "term": flaw.term,
        "is_rare": flaw.is_rare,
        # A centre that far away leaves the other values no digits in which to differ.
        "is_swamped": abs(flaw.middle - term.centre) > 1e12 * (flaw.high - flaw.low),
        "near": near,
        "middle": literal((flaw.middle - term.centre) * term.factor),
        "present": "true" if term.missing_term is None else f"x_{term.missing_term} = 0",
    }
