"""A dose as data: the terms of a curve in it, and the model of its weights."""

from __future__ import annotations

from dataclasses import dataclass

from duckipw.formula import Sql, Value, Values, call, indicator, text
from duckipw.methods.dose import Balancing, Density
from duckipw.spec.design import Design
from duckipw.spec.model import Model
from duckipw.spec.nuisance import Propensity, Reader


@dataclass(frozen=True)
class Dose(Propensity):
    """Its score is f(dose | x) / f(dose), and the weight is one over that. The response is the dose."""

    common: tuple[float, float] = (-1.0, 1.0)  # nine doses in ten lie between these
    knots: tuple[float, ...] = ()
    zero_apart: bool = False  # whether so many doses are 0 that they have a term of their own
    usual: tuple[float, ...] = ()  # the doses at which a curve is read by default

    @property
    def response_name(self) -> str:
        return "dose"

    @property
    def stems(self) -> list[str]:
        return ["score"]

    @property
    def factor(self) -> Value:
        return 1 / Sql("score")

    def columns(self, read: Reader) -> dict[str, str]:
        return {"score": f"CAST({read('score')} AS DOUBLE)", "dose": self.response}

    def scaled(self, dose: Value) -> Value:
        """From -1 to 1 over the common doses."""
        return (dose - sum(self.common) / 2) * self.unit

    @property
    def unit(self) -> float:
        """What one unit of the dose is on that scale."""
        return 2 / (self.common[1] - self.common[0])

    def terms(self, dose: Sql, degree: int | None = None, slope: bool = False) -> Values:
        """Those of a polynomial or else of a natural cubic spline, without the constant; or their derivatives."""

        def power(base: Value, k: int) -> Value:
            factors = [base] * (k - slope) + [k * self.unit] * slope
            return Sql(f"({' * '.join(f'({text(factor)})' for factor in factors)})")

        u = self.scaled(dose)
        if degree:
            return [power(u, k) for k in range(1, degree + 1)]
        *knots, last = [self.scaled(knot) for knot in self.knots]
        end = power(call("greatest", u - last, 0), 3)
        cubics = [(power(call("greatest", u - knot, 0), 3) - end) * (1 / (last - knot)) for knot in knots]
        zero = [Sql("0e0") if slope else indicator(f"{dose} = 0")] * self.zero_apart
        return [power(u, 1), *(cubic - cubics[-1] for cubic in cubics[:-1]), *zero]


def dose_of(model: Model) -> Dose:
    assert isinstance(model.propensity, Dose)
    return model.propensity


def covariate_terms(design: Design) -> list[int]:
    """Those that the weights depend on: all but the intercept and each category's first level."""
    firsts = {category.first for category in design.categories}
    return [j for j in range(1, len(design.terms)) if j not in firsts]


def weighting_of(model: Model) -> Balancing | Density:
    request, design, places = model.request, model.design, covariate_terms(model.design)
    terms, spline = [design.terms[j] for j in places], len(dose_of(model).terms(Sql("dose")))
    scales = tuple(1 / term.spread for term in terms)
    if request.method == "normal":
        return Density(scales)
    continuous = tuple(k for k, term in enumerate(terms) if term.kind == "continuous")
    if request.moments:
        return Balancing(scales, request.moments, continuous)
    # A level of a large category has too few rows to be balanced along a curve.
    bent = tuple(k for k, j in enumerate(places) if j < design.dense)
    return Balancing(scales, 2, tuple(k for k in continuous if not terms[k].derived), spline - 1, bent)
